"""Finds a table's header below the titles and account details that exports put above it.

Where the evidence is weak, a wrong guess would leave rows out, so the user is asked to name the line.
"""

import re
from collections.abc import Sequence
from itertools import dropwhile

from yobu.errors import RequestError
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
    others = (row for row in top if not _has_values(row))
    return next((row for row in (top[at], *others) if row.has(column)), top[at])


def find_lone_header(rows: Sequence[Row], column: str | None) -> Row:
    """In a single column a title looks much like any other row. One sign of it is a doubt, and two settle it."""
    if named := [row for row in rows[:_TOP_ROWS] if row.has(column)]:
        return named[0]
    first, *rest = list(dropwhile(_is_comment, rows))[: 2 + _WITNESSES] or rows[:1]
    signs = _signs_of_title(first, rest[0], rest[1:]) if len(rest) > 1 else 0
    if signs == 1:
        raise _either(first, rest[0])
    return rest[0] if signs else first


def check_header(above: Sequence[Row], header: Row, below: Sequence[Row]) -> None:
    """Refuse a guess that may be a row of data, or the header of a summary above the real table."""
    if _has_values(header):
        raise RequestError(
            f"Line {header.line} ({', '.join(header.filled)}) looks like data, not like a header. "
            "Give the header's line with --header-line, or --header-line 0 if there is none."
        )
    if above and 1 < len(header.filled) == len(above[-1].filled):
        stands_out = _is_set_off(header, below) or _is_comment(above[-1]) or _heads(header, below[:_WITNESSES])
        if not stands_out:
            raise _either(above[-1], header)
    if len(below) > 1 and _is_second_header(header, below[0], below[1:][:_WITNESSES]):
        raise _either(header, below[0])
    for at, row in enumerate(below[:_WITNESSES]):
        witnesses = below[at + 1 :][:_WITNESSES]
        is_rival = len(row.filled) >= max(2, len(header.filled)) and row.cells != header.cells
        if is_rival and _is_set_off(row, witnesses) and _heads(row, witnesses):
            raise _either(header, row)


def is_one_column(rows: Sequence[Row], header: Row, header_text: str, separator: str) -> bool:
    """Whether the separators are only punctuation. A lone first cell is otherwise a title above a wider table."""
    first = rows[0]
    if len(header.cells) == 1:
        return True
    if len(first.cells) != 1:
        return False
    below = [row for row in rows if row.line > header.line]
    if not _most([_extent(header) <= len(row.cells) and _extent(row) <= len(header.cells) for row in below]):
        return True
    if _heads(header, below[:_WITNESSES]):
        return False
    is_prose = separator in ",;" and header_text.count(separator) == header_text.count(f"{separator} ")
    is_title = _is_comment(first) or (header is rows[1] and _is_set_off(header, below))
    if not (is_prose or is_title or separator == "\t"):
        raise _either(first, header)
    return is_prose


def _is_second_header(header: Row, row: Row, below: Sequence[Row]) -> bool:
    """It names columns that `header` leaves bare, or has words at the top of two columns of figures."""
    if _has_digits(row) or len(row.filled) < len(header.filled) or row.cells == header.cells:
        return False
    if len(row.cells) == len(header.cells) and all(_extent(each) > _extent(header) for each in (row, *below)):
        return True
    columns = zip(*(each.cells for each in (row, *below)), strict=False)
    return sum(bool(name) and all(map(_is_figure, cells)) for name, *cells in columns) > 1


def _signs_of_title(first: Row, second: Row, below: Sequence[Row]) -> int:
    """That `first` is a title and `second` the header. A title is the longer, and is more than a plain word."""
    title, name = ("".join(row.cells).casefold() for row in (first, second))
    if not name or len(title) <= len(name) or _has_values(second) or (title.isascii() and title.isidentifier()):
        return 0
    lists_choices = any(cell.casefold() in title for row in below for cell in row.filled)  # as "Paid (yes/no)" does
    names_it = name in title and not lists_choices
    return sum((_is_set_off(second, below), _heads(second, below), names_it))


def _supersedes(row: Row, above: Sequence[Row], below: Sequence[Row]) -> bool:
    """Whether `row` is a better header than the first row of `above`."""
    current, *between = above
    width = len(row.filled)
    if _is_caption(row) or _has_values(row) or any(len(each.filled) >= width for each in between):
        return False
    set_off = _is_set_off(row, below) or (_is_caption(above[-1]) and _is_set_off(above[-1], below))
    is_unfit = _has_values(current) or _is_comment(current)
    if width <= len(current.filled):
        return is_unfit and (set_off or _heads(row, below))
    outgrown = all(_extent(each) > _extent(current) for each in below)
    is_unlike_below = not _has_digits(row) and all(map(_has_digits, below))
    return _heads(row, below) or (outgrown and (set_off or is_unfit or is_unlike_below))


def _heads(row: Row, below: Sequence[Row]) -> bool:
    """It has only names, and most rows below are as wide and have values."""
    return not _has_values(row) and _most([len(each.cells) >= _extent(row) and _has_values(each) for each in below])


def _has_values(row: Row) -> bool:
    """A number, an amount or a date. Columns are often called after years, but seldom after these."""
    return any(_is_figure(cell) and not re.fullmatch(r"(19|20)\d\d", cell) for cell in row.cells)


def _is_figure(cell: str) -> bool:
    return bool(re.search(r"\d", cell)) and not any(map(str.isalpha, cell))


def _has_digits(row: Row) -> bool:
    return any(map(str.isdigit, "".join(row.cells)))


def _is_caption(row: Row) -> bool:
    """A title, or a label and its value, like `Account:,00-1234`."""
    if len(row.cells) == 2 and not row.cells[0] and row.cells[1].isidentifier():
        return False  # pandas leaves the column of row numbers unnamed
    labels = [cell.endswith((":", "：")) for cell in row.filled]
    return len(labels) < 2 or (labels[0] and not all(labels))


def _is_comment(row: Row) -> bool:
    return "".join(row.cells[:1]).startswith("# ")


def _is_set_off(row: Row, below: Sequence[Row]) -> bool:
    """By a blank row, in a table that does not have one after every row."""
    return row.after_blank and not all(each.after_blank for each in below)


def _extent(row: Row) -> int:
    return max((place for place, cell in enumerate(row.cells, 1) if cell), default=0)


def _most(truths: list[bool]) -> bool:
    return 2 * sum(truths) > len(truths)


def _either(one: Row, other: Row) -> RequestError:
    lines = (f"line {row.line} ({', '.join(row.filled)})" for row in (one, other))
    return RequestError(f"The header may be {' or '.join(lines)}. Name its line with --header-line.")
