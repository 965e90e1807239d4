"""The documents in files, folders, JSON Lines, CSV and standard input. A bad one is an error in its place."""

import csv
import io
import json
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any, Literal, TextIO, TypeAlias

from yobu.errors import RequestError

Kind: TypeAlias = Literal["text", "lines", "jsonl", "csv"]
_KINDS: dict[str, Kind] = {".jsonl": "jsonl", ".ndjson": "jsonl", ".csv": "csv", ".tsv": "csv"}
_SEPARATORS = ",;\t|"
_TOP_ROWS = 50
Row: TypeAlias = tuple[int, list[str] | str]  # its line, and its cells or what is wrong with it


@dataclass(frozen=True)
class Document:
    source: str  # the file, with `:LINE` where it holds many
    text: str = ""
    error: str = ""


def find_files(inputs: Iterable[Path], skip: Path | None) -> list[Path]:
    """The inputs with each folder's files in its place, by name, and hidden ones left out."""
    files: list[Path] = []
    for path in inputs:
        if path.is_dir():
            shown = (each for each in path.rglob("*") if not any(p[0] == "." for p in each.relative_to(path).parts))
            files += sorted(each for each in shown if each.is_file() and each.resolve() != skip)
        elif str(path) != "-" and not path.exists():
            raise RequestError(f"Cannot read {path}: there is no such file or folder.")
        elif path.resolve() == skip:
            raise RequestError(f"{path} cannot be both an input and the output.")
        else:
            files.append(path)
    return files


def read_documents(files: Iterable[Path], kind: Kind | None, field: str | None) -> Iterator[Document]:
    for path in files:
        try:
            # Bytes that are not UTF-8 are kept as surrogates, so that they spoil only their own document.
            with open(
                sys.stdin.fileno() if str(path) == "-" else path,
                encoding="utf-8-sig",
                errors="surrogateescape",
                closefd=str(path) != "-",
            ) as file:
                yield from _split(str(path), file, kind or _KINDS.get(path.suffix.lower(), "text"), field)
        except OSError as error:
            yield Document(str(path), error=f"Cannot be read: {error.strerror}.")


def _split(name: str, file: TextIO, kind: Kind, field: str | None) -> Iterator[Document]:
    if kind == "text":
        yield _document(name, file.read(), None)
    elif kind == "csv":
        yield from _table(name, file.read(), field)
    else:
        for number, line in enumerate(file, 1):
            if not line.strip():
                continue
            try:
                record = json.loads(line) if kind == "jsonl" else line
            except (ValueError, RecursionError) as error:
                yield Document(f"{name}:{number}", error=f"Not valid JSON: {error}")
            else:
                yield _document(f"{name}:{number}", record, field)


def _table(name: str, text: str, field: str | None) -> Iterator[Document]:
    csv.field_size_limit(max(len(text), csv.field_size_limit()))
    tables = (_from_header(_rows(text, separator)) for separator in _SEPARATORS)
    header, rows = max(tables, key=lambda table: len(table[0]))
    keys = [
        cell if cell and header.count(cell) == 1 else f"{cell} (column {n})".strip() for n, cell in enumerate(header, 1)
    ]
    for line, row in rows:
        source = f"{name}:{line}"
        if isinstance(row, str):
            yield Document(source, error=row)
        elif any(row[len(keys) :]):
            yield Document(
                source, error=f"The row has {len(row)} cells, but the header has {len(keys)}: {', '.join(keys)}."
            )
        elif any(row):
            cells = zip(header, keys, row, strict=False)
            yield _document(source, {key: cell for heading, key, cell in cells if heading or cell}, field)


def _rows(text: str, separator: str) -> Iterator[Row]:
    reader = csv.reader(io.StringIO(text), delimiter=separator, strict=True, skipinitialspace=True)
    while True:
        line = reader.line_num + 1
        try:
            yield line, [cell.strip() for cell in next(reader)]
        except StopIteration:
            return
        except csv.Error as error:
            yield line, f"Not valid CSV, through line {reader.line_num}: {error}."


def _from_header(rows: Iterator[Row]) -> tuple[list[str], Iterator[Row]]:
    """The header and the rows below. Above may be Excel's `sep=`, comments, and titles set off by an empty row."""
    top = list(islice(rows, _TOP_ROWS))
    filled = [sum(map(bool, row)) if isinstance(row, list) else 0 for _, row in top]
    first = next((at for at, (_, row) in enumerate(top) if filled[at] and not row[0].lower().startswith("sep=")), None)
    if first is None:
        return [], chain(top, rows)
    wide = next((at for at in range(first, len(top)) if filled[at] > 1), first)
    # A lone cell is otherwise the header of a single column. Spreadsheets pad a title to the table's width.
    if wide > first and (not filled[wide - 1] or len(top[first][1]) > 1 or top[first][1][0].startswith("#")):
        first = wide
    return list(top[first][1]), chain(top[first + 1 :], rows)


def _document(source: str, record: Any, field: str | None) -> Document:
    if field is not None and isinstance(record, dict):
        keys = [field] if field in record else [key for key in record if key.casefold() == field.casefold()]
        if not keys:
            return Document(source, error=f"There is no {field!r} here, only: {', '.join(record)}.")
        record = record[keys[0]]
    text = (
        record if isinstance(record, str) else "" if record is None else json.dumps(record, ensure_ascii=False)
    ).strip()
    if "\0" in text or text != text.encode(errors="replace").decode():
        return Document(source, error="Not UTF-8 text. Save it as UTF-8.")
    return Document(source, text) if text else Document(source, error="The document is empty.")
