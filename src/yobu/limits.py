"""The stated limits, in one table. Each is set well above what real users bring."""

from yobu.errors import LimitError

LIMITS = {
    "messages": 10_000,
    "tools": 2_000,
    "request body bytes": 16 * 2**20,
    "request body nesting": 200,  # that of the JSON reader
}


def check(name: str, size: float) -> None:
    """Refuse `size` if it is past the limit called `name`."""
    if size > LIMITS[name]:
        raise LimitError(f"Past the limit on {name}: {size:,} is more than {LIMITS[name]:,}.")
