"""Splits a table's text into rows of cells. Every line ends up in a row, be it only as an error."""

import csv
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from yobu.errors import RequestError

ONE_COLUMN = "\0"  # as a separator: no text holds it
_SEPARATORS = ",;\t|"
_SAMPLE = 20_000  # characters that tell the separator
_REREADS = 10  # times that broken quotes may have a table read over, beside a sample's worth
_HINT = re.compile(r'\s*"?sep=(.)"?[,;\t|]*$', re.IGNORECASE | re.MULTILINE)  # Excel's, above the table


@dataclass(frozen=True)
class Row:
    line: int
    cells: list[str] = field(default_factory=list)
    error: str = ""
    after_blank: bool = False

    @property
    def filled(self) -> list[str]:
        return [cell for cell in self.cells if cell]

    def has(self, name: str | None) -> bool:
        return bool(name and name.casefold() in map(str.casefold, self.cells))


def split_hint(text: str) -> tuple[str | None, str]:
    """The separator that the text names, and the text with that line blank."""
    if hint := _HINT.match(text):
        return hint[1], "\n" * hint[0].count("\n") + text[hint.end() :]
    return None, text


def detect_separator(text: str) -> str:
    from clevercsv import Detector

    sample = text if len(text) <= _SAMPLE else text[:_SAMPLE].rsplit("\n", 1)[0]
    sample = re.sub(r'"\t+(?=[,;\n]|$)', '"', sample)  # such tabs are padding
    dialect = Detector().detect(sample.strip("\n"), delimiters=list(_SEPARATORS))
    if dialect:
        return dialect.delimiter or ","
    # Several fit equally well, as all do in a single column.
    first_line = sample.strip().partition("\n")[0]
    found = [each for each in _SEPARATORS if each in first_line]
    if len(found) > 1:
        raise RequestError(f"The separator may be {' or '.join(map(repr, found))}. Name it with --separator.")
    return found[0] if found else ","


def read_rows(text: str, separator: str) -> list[Row]:
    """Those that are not blank."""
    rows, after_blank = [], False
    for row in _all_rows(text, separator):
        is_blank = not (row.filled or row.error)
        if not is_blank:
            rows.append(replace(row, after_blank=True) if after_blank else row)
        after_blank = is_blank
    return rows


def _all_rows(text: str, separator: str) -> Iterator[Row]:
    csv.field_size_limit(max(len(text), csv.field_size_limit()))
    lines = [line + "\n" for line in _without_padding(text, separator).split("\n")]
    at, allowance = 0, _REREADS * (len(text) + _SAMPLE)
    while at < len(lines):
        rest = (lines[index] for index in range(at, len(lines)))
        reader = csv.reader(rest, delimiter=separator, strict=True, skipinitialspace=True)
        try:
            cells = [cell.strip() for cell in next(reader)]
        except csv.Error as error:  # the quote may have swallowed later rows, so reading goes on at the next line
            row, length = _as_written(at + 1, lines[at], separator, str(error)), 1
        else:
            row, length = Row(at + 1, cells), reader.line_num
            if separator == "\t" and _are_rows(lines[at : at + length], len(cells)):
                row, length = _as_written(at + 1, lines[at], separator, ""), 1
        allowance -= sum(map(len, lines[at + length : at + reader.line_num]))
        if allowance < 0:
            raise RequestError(f"Too many quotes are out of place or never closed, up to line {at + 1}.")
        yield row
        at += length


def _without_padding(text: str, separator: str) -> str:
    """Banks put a tab after a closing quote, so that a spreadsheet leaves the cell as it is."""
    edge = re.escape(separator)
    padding = " " if separator == "\t" else "[ \t]"
    return re.sub(rf'(?<![^{edge}\n]){padding}*+("(?:[^"]|"")*+"){padding}*+(?![^{edge}\n])', r"\1", text)


def _are_rows(lines: list[str], width: int) -> bool:
    """Most TSV has no quoting. Where each line is a whole row, quotes that happen to pair up are only text."""
    return len(lines) > 1 and width > 1 and all(line.count("\t") + 1 >= width for line in lines)


def _as_written(number: int, line: str, separator: str, fault: str) -> Row:
    """A line whose quotes are text, as in `"Dune" is long`. In CSV, an odd one leaves the cell's end unknown."""
    cells = [cell.strip() for cell in line.split(separator)]
    if separator in ("\t", ONE_COLUMN) or not any(cell.count('"') % 2 for cell in cells):
        return Row(number, cells)
    return Row(number, error=f"Not valid CSV: a quote is out of place or never closed ({fault}).")
