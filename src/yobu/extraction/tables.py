"""A CSV or TSV file as records, each with its cells by the header's names."""

from collections.abc import Iterator
from dataclasses import dataclass

from yobu.errors import RequestError
from yobu.extraction.headers import find_header, has_values, is_one_column
from yobu.extraction.rows import ONE_COLUMN, Row, detect_separator, read_rows, split_hint


@dataclass(frozen=True)
class Table:
    header: Row
    rows: list[Row]
    remark: str = ""  # on a guess that leaves rows out, for the user to check

    def records(self) -> Iterator[tuple[int, dict[str, str] | RequestError]]:
        """Each row's line, and its cells or what is wrong with it."""
        names = self.header.cells
        keys = [
            name if name and names.count(name) == 1 else f"{name} (column {place})".strip()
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
        text = "\n" * (header_line - 1) + "".join(text.split("\n", header_line - 1)[header_line - 1 :])
    known = separator or hinted
    separator = known or detect_separator(text)
    rows = _filled_rows(text, separator)
    if header_line and (not rows or rows[0].line != header_line):
        raise RequestError(f"--header-line is {header_line}, but there is nothing on that line.")
    if header_line == 0 or not rows:
        return Table(Row(0, [""] * max((len(row.cells) for row in rows), default=0)), rows)
    header = rows[0] if header_line else find_header(rows, column)
    if not known and is_one_column(rows, header, text, separator):
        rows = _filled_rows(text, ONE_COLUMN)
        header = rows[0] if header_line else find_header(rows, column)
    if header.error:
        raise RequestError(f"Line {header.line}, the header: {header.error}")
    below = [row for row in rows if row.line > header.line]
    return Table(header, below, "" if header_line else _remark(header, len(rows) - len(below) - 1))


def _filled_rows(text: str, separator: str) -> list[Row]:
    return [row for row in read_rows(text, separator) if row.filled or row.error]


def _remark(header: Row, above: int) -> str:
    taken = f"Line {header.line} is taken for the header ({', '.join(header.filled)})"
    if above:
        rows = "the row above it is" if above == 1 else f"the {above} rows above it are"
        return f"{taken}, and {rows} left out. --header-line names another."
    return f"{taken}. If there is none, give --header-line 0." if has_values(header) else ""
