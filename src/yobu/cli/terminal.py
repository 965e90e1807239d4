"""Writing to the terminal. Results go to standard output and everything else to standard error."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from typing import TextIO

from yobu.printable import printable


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
