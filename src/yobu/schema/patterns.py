r"""Two dialects of patterns. JSON Schema's `\w` and `\d` are ASCII, and Pydantic's take in every script.

A pattern that starts with the flag `(?u)` is one of Pydantic's. Python and Rust read that flag the same way.
"""

import re

UNICODE = "(?u)"
_CLASSES = {rf"\{letter}" for letter in "wWdDsS"}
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


def with_literal_hyphens(pattern: str) -> str:
    r"""Browsers read the hyphen in `[\w-.]` as itself. To the validator it would start a range, which is illegal."""
    pieces = re.findall(r"\\.|.", pattern, re.DOTALL)
    in_class = False
    for at, piece in enumerate(pieces[:-1]):
        in_class = piece == "[" or (in_class and piece != "]")
        if in_class and piece == "-" and pieces[at - 1] in _CLASSES and pieces[at + 1] != "]":
            pieces[at] = r"\-"
    return "".join(pieces)
