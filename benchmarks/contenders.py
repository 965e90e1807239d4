"""Starts the servers that race, on loopback."""

import os
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import httpx

YOBU = str(Path(sys.executable).with_name("yobu"))
THREADS = str(os.cpu_count())


@contextmanager
def serving(*command):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    url = f"http://127.0.0.1:{port}"
    command = [*map(str, command), "--host", "127.0.0.1", "--port", str(port)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            while not _is_ready(url):
                if process.poll() is not None:
                    raise SystemExit(f"This did not start: {' '.join(command)}")
                time.sleep(0.02)
            yield url
        finally:
            process.terminate()


def yobu_server(model):
    return serving(YOBU, "serve", model, "--no-disk-cache")


def peer_server(options, flash, slots=1, weights=None, context=None, more=()):
    context = context or (8192 if slots == 1 else 3072 * slots)
    return serving(
        *(options.peer, "-m", weights or options.q4, "-t", THREADS, "-c", context, "-np", slots),
        *("-fa", flash, "--chat-template-file", options.template, *more),
    )


def _is_ready(url):
    try:
        return httpx.get(f"{url}/health", verify=False).status_code == 200  # plain HTTP: skip loading certificates
    except httpx.TransportError:
        return False
