"""Refuse a model that does not fit, before the system starts to swap or kills the process."""

from contextlib import suppress
from pathlib import Path

import psutil

from yobu.errors import LoadError

CGROUP = Path("/sys/fs/cgroup")


def available_memory() -> int:
    """Bytes that this process can still take, a container's limit included."""
    available = int(psutil.virtual_memory().available)
    with suppress(OSError, ValueError, KeyError):  # no cgroup, or its limit is "max"
        held = dict(line.split() for line in (CGROUP / "memory.stat").read_text().splitlines())["anon"]
        available = min(available, int((CGROUP / "memory.max").read_text()) - int(held))
    return available


def require_memory(n_bytes: int, what: str) -> None:
    """`what` opens the message, as in "Converting this model"."""
    if n_bytes > (available := available_memory()):
        raise LoadError(
            f"{what} needs about {n_bytes / 1e9:.1f} GB of memory, but only {available / 1e9:.1f} GB is free. "
            "Close other programs, or choose a smaller model, quantisation or context."
        )
