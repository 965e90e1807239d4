"""Finds a table's header below the titles and account details that exports put above it."""

import re
from collections.abc import Sequence

from yobu.extraction.rows import Row

_TOP_ROWS = 50
_WITNESSES = 5  # the rows below one that tell whether it heads them


def find_header(rows: Sequence[Row], column: str | None) -> Row:
    """Of rows that are not blank. `column` is a name that the header should have."""
    top = rows[:_TOP_ROWS]
    at = next((index for index, row in enumerate(top) if not _is_caption(row)), 0)
    for later in range(at + 1, len(top) - 1):
        if _supersedes(top[later], top[at:later], top[later + 1 :][:_WITNESSES]):
            at = later
    named = (row for row in (top[at], *top) if column and column.casefold() in map(str.casefold, row.cells))
    return next(named, top[at])


def is_one_column(rows: Sequence[Row], header: Row, text: str, separator: str) -> bool:
    """Whether the separators are only punctuation. A lone first cell is otherwise a title above a wider table."""
    if len(rows[0].cells) != 1:
        return False
    below = [row for row in rows if row.line > header.line]
    mostly_split = 2 * sum(len(row.cells) > 1 for row in below) > len(below)
    written = text.split("\n", header.line)[header.line - 1]
    is_prose = separator in ",;" and written.count(separator) == written.count(f"{separator} ")
    return header is rows[0] or not mostly_split or (is_prose and not _heads(header, below[:_WITNESSES]))


def has_values(row: Row) -> bool:
    return any(map(_is_value, row.cells))


def _is_value(cell: str) -> bool:
    """A number, an amount or a date, as no column is likely to be called."""
    return bool(re.search(r"\d", cell)) and not any(map(str.isalpha, cell))


def _is_caption(row: Row) -> bool:
    """A title, or a label and its value, like `Account:,00-1234`."""
    labels = [cell.endswith((":", "：")) for cell in row.filled]
    return len(labels) < 2 or (labels[0] and not all(labels))


def _supersedes(row: Row, above: Sequence[Row], below: Sequence[Row]) -> bool:
    """Whether `row` is a better header than the first row of `above`."""
    current, *between = above
    width = len(row.filled)
    if _is_caption(row) or width < len(current.filled) or any(len(each.filled) >= width for each in between):
        return False
    set_off = row.line > above[-1].line + 1 or current.cells[0].startswith("# ")
    if width == len(current.filled):
        return (set_off or has_values(current)) and _heads(row, below)
    outgrown = all(len(each.cells) >= width and any(each.cells[_extent(current) :]) for each in below)
    return _heads(row, below) or (outgrown and (set_off or has_values(current)))


def _heads(row: Row, below: Sequence[Row]) -> bool:
    """It has only names, and most rows below are as wide and have values."""
    fitting = sum(len(each.cells) >= _extent(row) and has_values(each) for each in below)
    return not has_values(row) and 2 * fitting > len(below)


def _extent(row: Row) -> int:
    return max((place for place, cell in enumerate(row.cells, 1) if cell), default=0)
