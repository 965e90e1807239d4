"""Validates in a process of its own. The validator cannot be interrupted and holds Python's lock; a process can end."""

import atexit
import faulthandler
import json
import os
import signal
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import astuple
from typing import Any

from yobu import limits
from yobu.errors import GenerationError, LimitError
from yobu.schema.problems import Problem, compiled, diagnose, is_valid

_TIME, _MEMORY = "milliseconds to validate a value", "megabytes to validate a value"
_EXPLAINING = 0.2  # of the time. The verdict stands without its reasons, which can cost exponentially more
_MOST_IDLE = 2
_idle: dict[int, list["_ValidatorProcess"]] = defaultdict(
    list
)  # by process, as a forked child cannot share its parent's


def problems_apart(schema: str, value: str, within: str | None) -> list[Problem]:
    worker = _take()
    try:
        worker.send([schema, value, within, limits.LIMITS[_TIME] / 1000])
        valid = worker.receive()
        found = worker.receive() if valid is False else []
    except BaseException:
        worker.close()
        raise
    if valid is None or found is None or len(_idle[os.getpid()]) >= _MOST_IDLE:
        worker.close()
    else:
        _idle[os.getpid()].append(worker)
    if valid is None:
        raise LimitError(
            f"Past the limit on {_TIME}, {limits.LIMITS[_TIME]:,}, or on {_MEMORY}, {limits.LIMITS[_MEMORY]:,}. "
            "Simplify the schema's patterns and references."
        )
    if found is None:
        return [Problem("The value does not fit the schema.")]
    return [Problem(sentence, tuple(path), keyword) for sentence, path, keyword in found]


class _ValidatorProcess:
    """It reads and writes lines of JSON, and ends when its input does."""

    def __init__(self) -> None:
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
            start_new_session=True,  # Ctrl-C is for the parent to deal with
        )
        if self.receive() is None:
            self.close()
            raise GenerationError(f"The process that validates values did not start: {sys.executable} -m {__name__}")

    def send(self, message: Any) -> None:
        assert self.process.stdin
        self.process.stdin.write(json.dumps(message).encode() + b"\n")
        self.process.stdin.flush()

    def receive(self) -> Any:
        """None if the process has ended."""
        assert self.process.stdout
        line = self.process.stdout.readline()
        return json.loads(line) if line.endswith(b"\n") else None

    def close(self) -> None:
        with suppress(OSError), self.process:
            self.process.kill()


def _take() -> _ValidatorProcess:
    with suppress(IndexError):
        while (worker := _idle[os.getpid()].pop()).process.poll() is not None:
            worker.close()
        return worker
    return _ValidatorProcess()


@atexit.register
def _close_idle() -> None:
    for worker in _idle.pop(os.getpid(), ()):
        worker.close()


def _serve() -> None:
    if sys.platform == "linux":  # elsewhere the system holds no process to this, and the time bounds the memory
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        with suppress(ValueError):  # a lower limit is in force
            resource.setrlimit(resource.RLIMIT_DATA, (limits.LIMITS[_MEMORY] << 20,) * 2)
    print("true", flush=True)
    for line in sys.stdin:
        schema, value, within, seconds = json.loads(line)
        compiled(schema)  # the parent has held this to its own limit
        with _ending_after(seconds):
            valid = is_valid(schema, value)
        print(json.dumps(valid), flush=True)
        if not valid:
            with _ending_after(seconds * _EXPLAINING):
                found = diagnose(schema, value, within)
            print(json.dumps(list(map(astuple, found))), flush=True)


@contextmanager
def _ending_after(seconds: float) -> Iterator[None]:
    """Neither way needs Python's lock. Processor time counts where it can, so that a busy machine refuses no more."""
    if sys.platform == "win32":
        faulthandler.dump_traceback_later(seconds, exit=True)
        yield
        faulthandler.cancel_dump_traceback_later()
    else:
        signal.signal(signal.SIGPROF, signal.SIG_DFL)  # the parent may have been ignoring it
        signal.setitimer(signal.ITIMER_PROF, seconds)
        yield
        signal.setitimer(signal.ITIMER_PROF, 0)


if __name__ == "__main__":
    _serve()
