"""Refuse a model that does not fit, before the system starts to swap or kills the process."""

from contextlib import suppress
from pathlib import Path

import psutil

from yobu.errors import LoadError

CGROUP = Path("/sys/fs/cgroup")
DEFAULT_CONTEXT = 32_768  # many models allow several times this, at gigabytes of KV that few requests use
SPARE_KV_BYTES = 2 << 30  # KV grows past one context, for other requests and cached prefixes, up to this size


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


def fit_context(asked: int | None, trained: int, token_bytes: int, in_host_memory: bool = True) -> tuple[int, int]:
    """The longest sequence, and how many tokens of KV to hold over all sequences."""
    if asked and asked > trained:
        raise LoadError(f"context is {asked:,}, but this model was trained for at most {trained:,} tokens.")
    room = available_memory() // 2 // max(1, token_bytes)
    context = asked or min(trained, DEFAULT_CONTEXT, max(4096, room // 1024 * 1024))
    if in_host_memory:
        require_memory(context * token_bytes, f"A context of {context:,} tokens")
    return context, max(context, min(4 * context, DEFAULT_CONTEXT, room, SPARE_KV_BYTES // max(1, token_bytes)))
