r"""Two dialects of patterns. JSON Schema's `\w` and `\d` are ASCII, and Pydantic's take in every script.

A pattern that starts with the flag `(?u)` is one of Pydantic's. Python and Rust read that flag the same way.
"""

import re

UNICODE = "(?u)"
_FLAGS = {re.IGNORECASE: "i", re.DOTALL: "s", re.MULTILINE: "m", re.VERBOSE: "x"}


def from_python(pattern: str | re.Pattern[str]) -> str:
    """Pydantic's own schemas leave out a compiled pattern's flags."""
    text, flags = (pattern, re.UNICODE) if isinstance(pattern, str) else (pattern.pattern, pattern.flags)
    letters = "".join(letter for flag, letter in _FLAGS.items() if flags & flag)
    text = re.sub(r"\\.", lambda escape: r"\z" if escape[0] == r"\Z" else escape[0], text)
    depends_on_dialect = flags & re.UNICODE and re.search(r"\\[wWdDsSbB]|(?<!\\)\.", text)
    return (UNICODE if depends_on_dialect else "") + (f"(?{letters})" if letters else "") + text


def as_written(pattern: str) -> str:
    return pattern.removeprefix(UNICODE)
