"""Runs `sandbox.py`, and holds each render to the limits on time and memory. All templates share one process."""

import atexit
import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import psutil

from yobu.errors import LimitError
from yobu.limits import LIMITS

# By the outcome that stands for each, in the order in which the sandbox takes them.
_LIMIT_NAMES = {
    "characters": "characters that a template makes",
    "megabytes": "megabytes to render a template",
    "milliseconds": "milliseconds to render a template",
}
_WATCH_SECONDS = 0.02


class RenderError(Exception):
    """The template refused this conversation, or crashed on it."""


class _SandboxProcess:
    def __init__(self) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-P", str(Path(__file__).with_name("sandbox.py"))],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, map(str, sys.path)))},
            start_new_session=True,  # Ctrl-C stops a reply, not this
        )
        self._passed = ""  # the limit for which it was killed

    @property
    def is_alive(self) -> bool:
        return not self._passed and self._process.poll() is None

    def ask(self, job: bytes) -> tuple[str, str]:
        """The outcome and its text."""
        jobs, replies = self._process.stdin, self._process.stdout
        assert jobs and replies
        with self._watched(), suppress(OSError, ValueError):  # the pipes end when the process does
            jobs.write(b"%d\n%b" % (len(job), job))
            jobs.flush()
            outcome, size = replies.readline().split()
            if len(body := replies.read(int(size))) == int(size):
                return outcome.decode(), body.decode(errors="surrogatepass")
        self.stop()
        return self._passed or "failed", f"the process that renders it ended with status {self._process.returncode}"

    def stop(self) -> None:
        with suppress(OSError), self._process:  # leaving closes the pipes and waits
            self._kill()

    def _kill(self) -> None:
        with suppress(psutil.Error):
            for member in self._members():
                member.kill()

    def _members(self) -> list[psutil.Process]:
        """On Windows, a virtual environment's Python only launches the real one."""
        if self._process.poll() is not None:
            return []
        launched = psutil.Process(self._process.pid)
        return [*(launched.children() if sys.platform == "win32" else ()), launched]

    @contextmanager
    def _watched(self) -> Iterator[None]:
        answered = threading.Event()
        watcher = threading.Thread(target=self._watch, args=(answered,), daemon=True)
        watcher.start()
        try:
            yield
        finally:
            answered.set()
            watcher.join()

    def _watch(self, answered: threading.Event) -> None:
        """Processor time counts, so that a busy machine refuses nothing more. A quick render is never looked at."""
        first = None
        with suppress(psutil.Error):
            while not self._passed and not answered.wait(_WATCH_SECONDS):
                members = self._members()
                seconds = sum(sum(member.cpu_times()[:2]) for member in members)
                first = seconds if first is None else first
                used = {
                    "milliseconds": 1000 * (seconds - first),
                    "megabytes": sum(member.memory_info().rss for member in members) >> 20,
                }
                self._passed = next((unit for unit in used if used[unit] > LIMITS[_LIMIT_NAMES[unit]]), "")
        if self._passed:
            self._kill()


class _Worker:
    """Starts the process when it is first needed, and again after it has ended."""

    def __init__(self) -> None:
        self.forget()

    def forget(self) -> None:
        self._lock = threading.RLock()
        self._sandbox: _SandboxProcess | None = None

    def start(self) -> _SandboxProcess:
        with self._lock:
            if not (self._sandbox and self._sandbox.is_alive):
                self.stop()
                self._sandbox = _SandboxProcess()
            return self._sandbox

    def ask(self, job: bytes) -> tuple[str, str]:
        with self._lock:
            outcome = ""
            try:
                outcome, text = self.start().ask(job)
            finally:
                # After Ctrl-C the next job would get this one's reply, and after a shortage little memory.
                if outcome in ("", "megabytes"):
                    self.stop()
            return outcome, text

    def stop(self) -> None:
        if self._sandbox:
            self._sandbox.stop()
            self._sandbox = None


_WORKER = _Worker()
atexit.register(_WORKER.stop)
if sys.platform != "win32":
    os.register_at_fork(after_in_child=_WORKER.forget)


def start_sandbox() -> None:
    """Returns at once, so that the process can get ready while a model loads."""
    _WORKER.start()


def render(source: str, variables: Mapping[str, Any] | None) -> str:
    """Without variables, the template is only compiled."""
    try:
        job = pickle.dumps((source, variables, *(LIMITS[name] for name in _LIMIT_NAMES.values())))
    except (pickle.PicklingError, TypeError, AttributeError) as error:
        raise RenderError(f"its variables must be plain data: {error}") from error
    outcome, text = _WORKER.ask(job)
    if name := _LIMIT_NAMES.get(outcome):
        raise LimitError(f"Past the limit on {name}: {LIMITS[name]:,}.")
    if outcome == "failed":
        raise RenderError(text)
    return text
