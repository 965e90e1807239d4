"""The stated limits, in one table. Each is set well above what real users bring."""

from yobu.errors import LimitError

LIMITS = {
    "messages": 10_000,
    "tools": 2_000,
    "calls in a turn": 64,
    "characters in a schema": 1_000_000,
    "levels in a schema": 64,
    "subschemas that apply to one value": 100_000,
    "levels in a value": 100,
    "characters in a number": 3_000,
    "milliseconds to validate a value": 1_000,
    "megabytes to validate a value": 512,
    "characters in a regular expression": 20_000,
    "characters in a grammar": 200_000,
    "rules and groups in a grammar": 1_500,
    "tools in a grammar": 1_500,
    "milliseconds to compile schemas": 1_500,
    "characters in a compiled grammar": 4_000_000,
    "characters in a template": 200_000,
    "characters that a template makes": 32_000_000,
    "milliseconds to render a template": 1_500,
    "megabytes to render a template": 256,
    "tool namespace characters": 256,
    "request body bytes": 16 * 2**20,
    "request body commas and brackets": 500_000,
    "characters in a conversation": 1_000_000,  # or 16 for each token of the context, if that is more
    "request body nesting": 200,  # that of the JSON reader
}


def check(name: str, size: float) -> None:
    """Refuse `size` if it is past the limit called `name`."""
    if size > LIMITS[name]:
        raise LimitError(f"Past the limit on {name}: {size:,} is more than {LIMITS[name]:,}.")
