"""Writing to the terminal. Results go to standard output and everything else to standard error."""

import json
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from typing import Any, TextIO

# Controls could repaint the screen or fake an approval prompt; bidirectional overrides could reorder one.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """Text that a terminal shows and does not obey. The escapes are JSON's, so JSON keeps its meaning."""
    return _UNSAFE.sub(lambda match: f"\\u{ord(match[0]):04x}", text)


def json_line(value: Any) -> str:
    line = printable(json.dumps(value, ensure_ascii=False))
    return line.replace("\u2028", "\\u2028").replace("\u2029", "\\u2029")  # some readers split lines at these


def note(text: str, style: str = "dim", end: str = "\n") -> None:
    if sys.stderr.isatty():
        from rich.console import Console

        Console(stderr=True).out(printable(text), style=style, highlight=False, end=end)
    else:
        print(printable(text), file=sys.stderr, end=end, flush=True)


@contextmanager
def reserved_stdout() -> Iterator[TextIO]:
    """Standard output for the command alone: what tools and their child processes print goes to standard error."""
    sys.stdout.flush()
    with open(os.dup(1), "w", encoding="utf-8", buffering=1) as output, redirect_stdout(sys.stderr):
        os.dup2(2, 1)
        try:
            yield output
        finally:
            os.dup2(output.fileno(), 1)
