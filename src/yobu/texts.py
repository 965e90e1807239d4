"""Files, standard input and arguments as text. Every reader decodes here, once for a whole file. Nothing is guessed."""

import codecs
import re
import sys
from collections.abc import Iterator
from pathlib import Path

import webencodings

from yobu.errors import RequestError

SAVE_AS_UTF8 = "Save it as UTF-8."
NAME_THE_ENCODING = "Name its encoding with --encoding, such as cp1252, shift_jis, gbk or cp949, or save it as UTF-8."
_BOM = "\ufeff"
# By their first bytes. No encoding would help with these.
_OTHER_FORMATS = {
    b"%PDF-": "a PDF",
    b"PK\x03\x04": "a workbook, a Word document or another ZIP archive",
    b"\xd0\xcf\x11\xe0": "an Office file",
    b"{\\rtf": "an RTF document",
}


def read_text(path: Path, encoding: str = "utf-8", remedy: str = SAVE_AS_UTF8) -> str:
    try:
        return decode(path.read_bytes(), str(path), encoding, remedy)
    except OSError as error:
        raise RequestError(f"Cannot read {path}: {error.strerror}.") from error


def read_stdin(encoding: str = "utf-8", remedy: str = SAVE_AS_UTF8) -> str:
    return decode(sys.stdin.buffer.read(), "Standard input", encoding, remedy)


def stdin_lines() -> Iterator[str]:
    """Each as it comes, for a program that waits for an answer before it writes the next."""
    unfinished = ""
    try:
        for piece in webencodings.iter_decode(sys.stdin.buffer, "utf-8", errors="strict")[0]:
            *lines, unfinished = _as_text(unfinished + piece, "Standard input", SAVE_AS_UTF8).split("\n")
            yield from lines
    except UnicodeError:
        raise RequestError(f"Standard input is not UTF-8 text. {SAVE_AS_UTF8}") from None
    yield unfinished


def read_argument(text: str, name: str) -> str:
    """`"$(cat FILE)"` brings along the file's byte-order mark, its carriage returns, and its bytes as they are."""
    try:
        text.encode()
    except UnicodeError:
        raise RequestError(f"{name} is not UTF-8 text. If it comes from a file, save that as UTF-8.") from None
    return _as_text(text.removeprefix(_BOM), name, SAVE_AS_UTF8).rstrip("\n")


def decode(content: bytes, name: str, encoding: str = "utf-8", remedy: str = SAVE_AS_UTF8) -> str:
    """A byte-order mark overrules `encoding`. Every line ends in a line feed, however it was saved."""
    for signature, kind in _OTHER_FORMATS.items():
        if content.startswith(signature):
            raise RequestError(f"{name} is {kind}. Export it as plain text or CSV.")
    try:
        text = webencodings.decode(content, find_encoding(encoding), errors="strict")[0]
    except UnicodeError as error:
        line = 1 + content[: getattr(error, "start", 0)].count(b"\n")
        raise RequestError(f"{name} is not {encoding.upper()} text (line {line}). {remedy}") from None
    return _as_text(text, name, remedy)


def find_encoding(name: str) -> webencodings.Encoding:
    """The web's names come first, as they mean what Windows writes: its shift_jis has ① and ㈱."""
    if known := webencodings.lookup(name):
        return known
    try:
        "a".encode(name)  # also refuses the codecs that are not for text
    except (LookupError, UnicodeError):
        raise RequestError(f"--encoding is {name!r}, which is no known encoding.") from None
    return webencodings.Encoding(name, codecs.lookup(name))


def filled_lines(text: str) -> list[tuple[int, str]]:
    """Each line that is not blank, with its number. Files that were joined keep their byte-order marks."""
    lines = (line.removeprefix(_BOM) for line in text.split("\n"))
    return [(number, line) for number, line in enumerate(lines, 1) if line.strip()]


def _as_text(decoded: str, name: str, remedy: str) -> str:
    if "\0" in decoded:
        line = 1 + decoded.count("\n", 0, decoded.index("\0"))
        causes = "It is damaged, or not text, or UTF-32, or UTF-16 with no byte-order mark"
        raise RequestError(f"{name} has a null character in line {line}. {causes}. {remedy}")
    return re.sub(r"\r\n?", "\n", decoded)
