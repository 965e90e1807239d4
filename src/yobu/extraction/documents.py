"""The documents in files, folders, JSON Lines, CSV and standard input. A bad one is an error in its place."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, TypeAlias

from yobu import exact
from yobu.errors import RequestError
from yobu.extraction.tables import read_table
from yobu.texts import NAME_THE_ENCODING, filled_lines, find_encoding, read_stdin, read_text

Kind: TypeAlias = Literal["text", "lines", "jsonl", "csv", "tsv"]
_KINDS: dict[str, Kind] = {".jsonl": "jsonl", ".ndjson": "jsonl", ".csv": "csv", ".tsv": "tsv"}


@dataclass(frozen=True)
class Document:
    source: str  # the file, with `:LINE` where it holds many
    text: str = ""
    error: str = ""


@dataclass(frozen=True)
class InputForm:
    """What the user says of the inputs. None leaves it to each file."""

    kind: Kind | None
    field: str | None
    encoding: str
    separator: str | None
    header_line: int | None

    def __post_init__(self) -> None:
        find_encoding(self.encoding)
        if self.separator is not None and (len(self.separator) != 1 or self.separator in '" \r\n'):
            raise RequestError(f"--separator must be one character, such as ';', or 'tab', not {self.separator!r}.")
        if self.header_line is not None and self.header_line < 0:
            raise RequestError(f"--header-line must be a line's number, or 0 for none, not {self.header_line}.")


def find_files(inputs: Iterable[Path], skip: Path | None) -> list[Path]:
    """The inputs with each folder's files in its place, by name. Each comes once, and hidden ones are left out."""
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
    places: dict[Path, Path] = {}
    for path in files:
        places.setdefault(path.parent.resolve() / path.name, path)
    return list(places.values())


def read_documents(files: Iterable[Path], form: InputForm, tell: Callable[[str], None]) -> Iterator[Document]:
    """`tell` hears of the rows that are taken for no documents."""
    for path in files:
        try:
            yield from _split(path, form, tell)
        except RequestError as error:
            yield Document(str(path), error=str(error))


def _split(path: Path, form: InputForm, tell: Callable[[str], None]) -> Iterator[Document]:
    if str(path) == "-":
        text = read_stdin(form.encoding, NAME_THE_ENCODING)
    else:
        text = read_text(path, form.encoding, NAME_THE_ENCODING)
    kind = form.kind or _KINDS.get(path.suffix.lower(), "text")
    if kind == "text":
        yield _document(str(path), text, None)
        return
    records: list[tuple[int, Any]]
    if kind in ("csv", "tsv"):
        separator = form.separator or ("\t" if kind == "tsv" and "\t" in text else None)
        table = read_table(text, separator, form.header_line, form.field)
        if table.left_out:
            header = f"line {table.header.line} ({', '.join(table.header.filled)})"
            tell(f"{path}: the header is on {header}. What is above it is left out; --header-line names another.")
        records = list(table.records())
    else:
        records = [(number, _json(line) if kind == "jsonl" else line) for number, line in filled_lines(text)]
    if not records:
        tell(f"{path} holds no documents.")
    for number, record in records:
        yield _document(f"{path}:{number}", record, form.field)


def _json(line: str) -> Any:
    try:
        return exact.loads(line)
    except (ValueError, RecursionError) as error:
        return RequestError(f"Not valid JSON: {error}")


def _document(source: str, record: Any, field: str | None) -> Document:
    if isinstance(record, RequestError):
        return Document(source, error=str(record))
    if field is not None and isinstance(record, dict):
        keys = [field] if field in record else [key for key in record if key.casefold() == field.casefold()]
        if not keys:
            return Document(source, error=f"There is no {field!r} here, only: {', '.join(record)}.")
        record = record[keys[0]]
    if not isinstance(record, str | None):
        record = exact.dumps(record)
    text = (record or "").strip()
    if "\0" in text or text != text.encode(errors="replace").decode():
        return Document(source, error="Not text: an escape in it stands for a null or for half a character.")
    return Document(source, text) if text else Document(source, error="The document is empty.")
