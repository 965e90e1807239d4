"""Progress bars on standard error."""

from collections.abc import Iterable, Iterator
from typing import TypeVar

_T = TypeVar("_T")


def track(items: Iterable[_T], description: str, total: int, shown: bool = True) -> Iterator[_T]:
    """Lines that are printed meanwhile appear above the bar. Without a terminal, only its last state is written."""
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=Console(stderr=True), redirect_stdout=False, disable=not shown) as bar:
        yield from bar.track(items, total, description=description)
