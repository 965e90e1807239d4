"""Limits on processor time, for work whose cost cannot be told from the size of its input."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from yobu import limits

COMPILING = "milliseconds to compile schemas"

_running: ContextVar[tuple[str, float, float] | None] = ContextVar("running", default=None)


@contextmanager
def timed(limit: str) -> Iterator[None]:
    """Inside, `check` holds the work to `limit`. A clock that is already running keeps running."""
    earliest = time.monotonic() + limits.LIMITS[limit] / 1000
    token = _running.set(_running.get() or (limit, earliest, time.thread_time()))
    try:
        yield
    finally:
        _running.reset(token)


def check() -> None:
    # Processor time counts, so that a busy machine refuses nothing more. The wall clock is much quicker to read.
    if (running := _running.get()) and time.monotonic() > running[1]:
        limits.check(running[0], int(1000 * (time.thread_time() - running[2])))
