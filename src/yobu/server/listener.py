"""The socket, and the process's life around it."""

import ipaddress
import logging
import os
import socket
import ssl
from dataclasses import replace
from pathlib import Path
from typing import Self

import uvicorn

from yobu.errors import RequestError
from yobu.model import Model
from yobu.server.app import create_app
from yobu.server.settings import Settings


class Listener:
    """Takes the port at once, so that a mistake is reported before a model is loaded. It accepts only in `serve`."""

    def __init__(
        self, host: str, port: int, settings: Settings, certfile: Path | None = None, keyfile: Path | None = None
    ) -> None:
        self._tls = _load_certificate(certfile, keyfile) if certfile or keyfile else None
        if not all(key and key == key.strip() and key.isprintable() for key in settings.keys):
            raise RequestError("An API key cannot be empty, or have spaces at its ends or control characters.")
        if not 0 <= port <= 65535:
            raise RequestError(f"The port must be between 0 and 65535, not {port}.")
        try:
            found = socket.getaddrinfo(host or "0.0.0.0", port, type=socket.SOCK_STREAM)
            family, kind, protocol, _, address = min(found, key=lambda entry: entry[0] != socket.AF_INET)
            private = ipaddress.ip_address(address[0]).is_loopback
            if not private and not settings.keys:
                raise RequestError(f"Other machines can reach {host or address[0]}, so it needs a key: give --api-key.")
            self._socket = socket.socket(family, kind, protocol)
            if os.name == "posix":  # on Windows it would let another process take the port
                self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            if hasattr(socket, "TCP_USER_TIMEOUT"):  # the kernel drops a client that has stopped reading, or vanished
                self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, int(settings.patience * 1000))
            self._socket.bind(address)
        except (OSError, UnicodeError) as error:
            raise RequestError(f"Cannot listen on {host}, port {port}: {error}.") from None
        # A public server goes by names that it cannot know, and its key keeps rebinding pages out.
        hosts = (host, *settings.allowed_hosts) if private or settings.allowed_hosts else ("*",)
        self._settings = replace(settings, allowed_hosts=hosts)
        self._authority = (
            f"{f'[{address[0]}]' if family == socket.AF_INET6 else address[0]}:{self._socket.getsockname()[1]}"
        )

    def serve(self, model: Model, drain: int) -> None:
        """Answer until SIGTERM or Ctrl-C, then give the running requests `drain` seconds to finish."""
        tls = self._tls
        config = uvicorn.Config(
            create_app(model, self._settings),
            lifespan="off",
            ws="none",
            log_config=None,
            log_level="warning",
            access_log=False,
            server_header=False,
            timeout_keep_alive=75,  # longer than clients keep an idle connection, so that it is they who close it
            timeout_graceful_shutdown=drain,
            ssl_context_factory=(lambda *_: tls) if tls else None,
        )
        url = f"{'https' if tls else 'http'}://{self._authority}"
        logging.getLogger("yobu.server").info("Serving %s at %s (open it for the playground)", model.name, url)
        uvicorn.Server(config).run([self._socket])

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._socket.close()


def _load_certificate(certfile: Path | None, keyfile: Path | None) -> ssl.SSLContext:
    if certfile is None:
        raise RequestError("--ssl-keyfile needs --ssl-certfile.")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    try:
        context.load_cert_chain(certfile, keyfile)
    except OSError as error:
        raise RequestError(f"Cannot use the certificate {certfile} and its key: {error}") from None
    return context
