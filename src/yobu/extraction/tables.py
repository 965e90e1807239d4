"""A CSV or TSV file as records, each with its cells by the header's names."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from yobu.errors import RequestError
from yobu.extraction.headers import check_header, find_header, find_lone_header, is_one_column
from yobu.extraction.rows import ONE_COLUMN, Row, detect_separator, read_rows, split_hint


@dataclass(frozen=True)
class Table:
    header: Row
    rows: list[Row]
    left_out: int = 0  # rows above the header

    def records(self) -> Iterator[tuple[int, dict[str, str] | RequestError]]:
        """Each row's line, and its cells or what is wrong with it."""
        names = self.header.cells
        counts = Counter(names)
        keys = [
            name if name and counts[name] == 1 else f"{name} (column {place})".strip()
            for place, name in enumerate(names, 1)
        ]
        for row in self.rows:
            if row.error:
                yield row.line, RequestError(row.error)
            elif any(row.cells[len(keys) :]):
                misfit = f"The row has {len(row.cells)} cells, but the header has {len(keys)}: {', '.join(keys)}."
                yield row.line, RequestError(f"{misfit} If that is misread, give --header-line or --separator.")
            else:
                cells = zip(names, keys, row.cells, strict=False)
                yield row.line, {key: cell for name, key, cell in cells if name or cell}


def read_table(text: str, separator: str | None, header_line: int | None, column: str | None) -> Table:
    """What is not given is detected. A `header_line` of 0 means that there is none."""
    hinted, text = split_hint(text)
    if header_line:
        text = _blanked_above(text, header_line)
    known = separator or hinted
    separator = known or detect_separator(text)
    rows = read_rows(text, separator)
    if header_line and (not rows or rows[0].line != header_line):
        raise RequestError(f"--header-line is {header_line}, but there is nothing on that line.")
    if header_line == 0 or not rows:
        return Table(Row(0, [""] * max((len(row.cells) for row in rows), default=0)), rows)
    header = rows[0] if header_line else find_header(rows, column)
    is_named = bool(header_line or header.has(column))
    if known:
        one_column = False
    elif is_named:
        one_column = len(header.cells) == 1
    else:
        one_column = is_one_column(rows, header, text.split("\n", header.line)[header.line - 1], separator)
    if one_column:
        rows = read_rows(text, ONE_COLUMN)
        header = rows[0] if header_line else find_lone_header(rows, column)
    if header.error:
        raise RequestError(f"Line {header.line}, the header: {header.error}")
    above = [row for row in rows if row.line < header.line]
    below = [row for row in rows if row.line > header.line]
    if not is_named:
        check_header(above, header, below)
    return Table(header, below, left_out=len(above))


def _blanked_above(text: str, line: int) -> str:
    """Lines keep their numbers."""
    lines = text.split("\n")
    return "\n".join("" if number < line else each for number, each in enumerate(lines, 1))
