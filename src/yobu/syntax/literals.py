"""Reads a value in any dialect, and passes it on as JSON while it arrives. Nothing is ever evaluated."""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Literal

from yobu import exact, limits
from yobu.errors import GenerationError
from yobu.schema.places import Place
from yobu.syntax.cursor import Cursor, Emit, MalformedError, Reading
from yobu.syntax.dialect import JSON, WORD, Dialect
from yobu.syntax.position import Level, Position

_WORD = re.compile(rf"(?:{WORD}|\+)*")
_NUMBER = re.compile(r"(-?)0*([0-9]+)(?:(\.[0-9]+)|\.)?([eE][+-]?0*[0-9]{1,3})?")
_LONGEST_NUMBER = "characters in a number"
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
    position: Position = field(default_factory=Position)

    def value(self, place: Place) -> Reading[Any]:
        yield from self.cursor.spaces()
        if (text := (yield from self._string())) is not None:
            return text
        first = yield from self.cursor.peek()
        if first == "{":
            return (yield from self.braced(place))
        return (yield from (self._array(place) if first in _CLOSERS else self._word(place)))

    def braced(self, place: Place) -> Reading[dict[str, Any]]:
        yield from self.cursor.expect("{")
        members = yield from self.members(place, ":", "}")
        yield from self.cursor.expect("}")
        return members

    def members(self, place: Place, assign: str, closer: str) -> Reading[dict[str, Any]]:
        """Keys and values, up to `closer`."""
        members: dict[str, Any] = {}
        with self.level(place, members) as level:
            while (yield from self._has_more(level, closer)):
                if (key := (yield from self._string())) is None:
                    if not (key := (yield from self._bare())):
                        raise MalformedError
                    self.emit(JSON.write(key))
                level.key = key
                yield from self.cursor.expect(assign)
                self.emit(": ")
                members[key] = yield from self.value(level.inner)
                level.begun, level.key = False, None
        return members

    @contextmanager
    def level(self, place: Place, value: dict[str, Any] | list[Any]) -> Iterator[Level]:
        """An object or array is open within this."""
        levels, most = self.position.levels, limits.LIMITS["levels in a value"]
        if len(levels) >= most:
            raise GenerationError(f"The model went past the limit on levels in a value: {most}.")
        opener, closer = "{}" if isinstance(value, dict) else "[]"
        self.emit(opener)
        levels.append(Level(place, value))
        yield levels[-1]
        levels.pop()
        self.emit(closer)

    def raw_text(self, *closers: str) -> Reading[str]:
        """Text up to a closer, which is not passed on: only the caller knows what it spells."""
        self._open("string")
        if not (yield from self.cursor.until(closers, self.position.pieces.append)):
            raise MalformedError
        return self._close()

    def raw_string(self, *closers: str) -> Reading[str]:
        self._open("string")
        self.emit('"')
        if not (yield from self.cursor.until(closers, self._keep)):
            raise MalformedError
        self.emit('"')
        return self._close()

    def _array(self, place: Place) -> Reading[list[Any]]:
        closer = _CLOSERS[(yield from self.cursor.next())]
        items: list[Any] = []
        with self.level(place, items) as level:
            while (yield from self._has_more(level, closer)):
                items.append((yield from self.value(level.inner)))
                level.begun = False
            yield from self.cursor.expect(closer)
        return items

    def _has_more(self, level: Level, closer: str) -> Reading[bool]:
        yield from self.cursor.spaces()
        if level.value:
            if not (yield from self.cursor.take(",")):
                return False
            level.begun = True
        yield from self.cursor.spaces()
        level.begun = (yield from self.cursor.peek()) != closer
        if level.begun and level.value:
            self.emit(", ")
        return level.begun

    def _word(self, place: Place) -> Reading[Any]:
        word = yield from self._bare()
        if self.inner_call and (yield from self.cursor.peek()) == "(":
            return (yield from self.inner_call(word))
        value = _CONSTANTS[word] if word in _CONSTANTS else _number(word, place)
        self.emit(JSON.write(value))
        return value

    def _bare(self) -> Reading[str]:
        self._open("word")
        size, most = 0, limits.LIMITS[_LONGEST_NUMBER]

        def keep(piece: str) -> None:
            nonlocal size
            self.position.pieces.append(piece)
            if (size := size + len(piece)) > most and self.position.pieces[0][0] in "-0123456789":
                raise GenerationError(f"The model went past the limit on {_LONGEST_NUMBER}: {most:,}.")

        yield from self.cursor.stream(_WORD, keep)
        return self._close()

    def _string(self) -> Reading[str | None]:
        """None if no string comes next."""
        if self.dialect.delimiter and (yield from self.cursor.take(self.dialect.delimiter)):
            return (yield from self.raw_string(self.dialect.delimiter))
        if (mark := (yield from self.cursor.peek())) not in _UNESCAPED:
            return None
        yield from self.cursor.next()
        self._open("string")
        self.emit('"')
        while True:
            yield from self.cursor.stream(_UNESCAPED[mark], self._keep)
            if (yield from self.cursor.next()) == mark:
                self.emit('"')
                return self._close()
            self._keep((yield from self._escape()))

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

    def _open(self, scalar: Literal["string", "word"]) -> None:
        self.position.scalar = scalar

    def _keep(self, piece: str) -> None:
        self.position.pieces.append(piece)
        self.emit(json.dumps(piece, ensure_ascii=False)[1:-1])

    def _close(self) -> str:
        text = self.position.partial
        self.position.scalar, self.position.pieces = None, []
        return text


def _number(word: str, place: Place) -> int | float:
    if not (match := _NUMBER.fullmatch(word)):
        raise MalformedError
    text = "".join(filter(None, match.groups()))
    if word.lstrip("-").isdigit():
        return int(text)
    number = exact.read_float(text if match[3] or match[4] else f"{text}.0")
    return exact.as_integer(number) if place.wants_integers else number
