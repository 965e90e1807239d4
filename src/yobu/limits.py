"""The stated limits, in one table. Each is set well above what real users bring."""

from yobu.errors import LimitError

LIMITS = {
    "messages": 10_000,
    "tools": 2_000,
}


def check(name: str, size: float) -> None:
    """Refuse `size` if it is past the limit called `name`."""
    if size > LIMITS[name]:
        raise LimitError(f"Past the limit on {name}: {size:,} is more than {LIMITS[name]:,}.")
