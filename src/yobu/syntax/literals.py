"""Reads a value in any dialect, and passes it on as JSON while it arrives. Nothing is ever evaluated."""

import json
import math
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from yobu import limits
from yobu.grammar.lark import WORD
from yobu.syntax.cursor import Cursor, Emit, MalformedError, Reading
from yobu.syntax.dialect import JSON, Dialect

_WORD = re.compile(rf"(?:{WORD}|\+)*")
_NUMBER = re.compile(r"-?[0-9]+(\.[0-9]*)?([eE][+-]?[0-9]+)?")
_UNESCAPED = {'"': re.compile(r'[^"\\]*'), "'": re.compile(r"[^'\\]*")}
_CONSTANTS = {"true": True, "false": False, "null": None, "True": True, "False": False, "None": None}
_ESCAPES = {"b": "\b", "f": "\f", "n": "\n", "r": "\r", "t": "\t", "\\": "\\", "/": "/", '"': '"', "'": "'"}
_HEX_DIGITS = {"x": 2, "u": 4, "U": 8}
_CLOSERS = {"[": "]", "(": ")"}


@dataclass
class Literals:
    """It accepts more than any grammar allows, for servers that apply none."""

    cursor: Cursor
    dialect: Dialect = JSON
    emit: Emit = len
    inner_call: Callable[[str], Reading[Any]] | None = None  # reads the rest of a call, given its name
    _depth: int = field(default=0, init=False)

    def value(self) -> Reading[Any]:
        self._depth += 1
        if self._depth > limits.LIMITS["levels in a value"]:
            raise MalformedError
        yield from self.cursor.spaces()
        value: Any
        if (value := (yield from self._string())) is None:
            first = yield from self.cursor.peek()
            if first == "{":
                yield from self.cursor.next()
                value = yield from self.members(":", "}")
                yield from self.cursor.expect("}")
            else:
                value = yield from (self._array() if first in _CLOSERS else self._word())
        self._depth -= 1
        return value

    def members(self, assign: str, closer: str) -> Reading[dict[str, Any]]:
        """Keys and values, up to `closer`."""
        members: dict[str, Any] = {}
        self.emit("{")
        while (yield from self._has_more(closer, bool(members))):
            if (key := (yield from self._string())) is None:
                if not (key := (yield from self.cursor.span(_WORD))):
                    raise MalformedError
                self.emit(JSON.write(key))
            yield from self.cursor.expect(assign)
            self.emit(": ")
            members[key] = yield from self.value()
        self.emit("}")
        return members

    def raw_string(self, *closers: str) -> Reading[str]:
        pieces: list[str] = []
        self.emit('"')
        if not (yield from self.cursor.until(closers, lambda piece: self._keep(pieces, piece))):
            raise MalformedError
        self.emit('"')
        return "".join(pieces)

    def _array(self) -> Reading[list[Any]]:
        closer = _CLOSERS[(yield from self.cursor.next())]
        items: list[Any] = []
        self.emit("[")
        while (yield from self._has_more(closer, bool(items))):
            items.append((yield from self.value()))
        yield from self.cursor.expect(closer)
        self.emit("]")
        return items

    def _has_more(self, closer: str, after_first: bool) -> Reading[bool]:
        yield from self.cursor.spaces()
        if after_first and not (yield from self.cursor.take(",")):
            return False
        yield from self.cursor.spaces()
        if (yield from self.cursor.peek()) == closer:
            return False
        if after_first:
            self.emit(", ")
        return True

    def _word(self) -> Reading[Any]:
        word = yield from self.cursor.span(_WORD)
        if self.inner_call and (yield from self.cursor.peek()) == "(":
            return (yield from self.inner_call(word))
        value = _CONSTANTS[word] if word in _CONSTANTS else _number(word)
        self.emit(json.dumps(value))
        return value

    def _string(self) -> Reading[str | None]:
        """None if no string comes next."""
        if self.dialect.delimiter and (yield from self.cursor.take(self.dialect.delimiter)):
            return (yield from self.raw_string(self.dialect.delimiter))
        if (mark := (yield from self.cursor.peek())) not in _UNESCAPED:
            return None
        yield from self.cursor.next()
        pieces: list[str] = []
        self.emit('"')
        while True:
            yield from self.cursor.stream(_UNESCAPED[mark], lambda piece: self._keep(pieces, piece))
            if (yield from self.cursor.next()) == mark:
                self.emit('"')
                return "".join(pieces)
            self._keep(pieces, (yield from self._escape()))

    def _escape(self) -> Reading[str]:
        letter = yield from self.cursor.next()
        if letter not in _HEX_DIGITS:
            return _ESCAPES.get(letter, "\\" + letter)
        code = yield from self._hex(_HEX_DIGITS[letter])
        if 0xD800 <= code < 0xDC00 and (yield from self.cursor.take("\\u")):
            if not 0xDC00 <= (low := (yield from self._hex(4))) < 0xE000:
                raise MalformedError
            code = 0x10000 + ((code - 0xD800) << 10) + low - 0xDC00
        if 0xD800 <= code < 0xE000 or code > 0x10FFFF:
            raise MalformedError
        return chr(code)

    def _hex(self, count: int) -> Reading[int]:
        digits = ""
        for _ in range(count):
            digits += yield from self.cursor.next()
        if not re.fullmatch("[0-9a-fA-F]+", digits):
            raise MalformedError
        return int(digits, 16)

    def _keep(self, pieces: list[str], piece: str) -> None:
        pieces.append(piece)
        self.emit(json.dumps(piece, ensure_ascii=False)[1:-1])


def _number(word: str) -> int | float:
    if not (match := _NUMBER.fullmatch(word)) or not math.isfinite(float(word)):
        raise MalformedError
    try:
        return float(word) if match[1] or match[2] else int(word)
    except ValueError:  # thousands of leading zeros
        raise MalformedError from None
