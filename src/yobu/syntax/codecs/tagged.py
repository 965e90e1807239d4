"""Arguments in a tag each: `<parameter=city>Osaka</parameter>`. Strings are raw, and other values literals."""

import re
from dataclasses import dataclass
from typing import Any

from yobu.errors import GenerationError
from yobu.request import Schema
from yobu.schema.places import Place
from yobu.schema.validation import problems
from yobu.schema.variants import Variant
from yobu.syntax.cursor import Cursor, MalformedError, Reading, read_all
from yobu.syntax.dialect import JSON, LOOSE_JSON, Dialect
from yobu.syntax.literals import Literals

CDATA, CDATA_END = "<![CDATA[", "]]>"


@dataclass(frozen=True)
class Tagged:
    before_key: str
    before_value: str
    after_value: str
    before_string: str = ""  # in place of `before_value`, for families that mark which values are strings
    dialect: Dialect = LOOSE_JSON
    cdata: bool = False  # a string with markup or a line break in it is wrapped in CDATA

    def write(self, arguments: dict[str, Any]) -> str:
        return "".join(f"{self.before_key}{k}{self._value(v)}{self.after_value}" for k, v in arguments.items())

    def read(self, literals: Literals, schema: Schema) -> Reading[dict[str, Any]]:
        cursor = literals.cursor
        arguments: dict[str, Any] = {}
        with literals.level(Place.root(schema), arguments) as level:
            while (yield from cursor.accept(self.before_key)):
                level.begun = True
                key = level.key = yield from literals.raw_text(self.before_value.split()[0])
                literals.emit(f"{', ' if arguments else ''}{JSON.write(key)}: ")
                kinds = yield from self._read_opener(cursor, level.inner)
                arguments[key] = yield from self._read_value(literals, kinds, schema, key)
                level.begun, level.key = False, None
        return arguments

    @property
    def closer(self) -> str:
        return self.after_value.rstrip()

    def _value(self, value: Any) -> str:
        if not isinstance(value, str):
            return self.before_value + self.dialect.write(value)
        wrapped = self.cdata and re.search("[<&\n]", value) and CDATA_END + self.closer not in value
        return (self.before_string or self.before_value) + (f"{CDATA}{value}{CDATA_END}" if wrapped else value)

    def _read_opener(self, cursor: Cursor, place: Place) -> Reading[set[str]]:
        """The types that the value may have, as its opening markup or else its schema says."""
        if self.before_string and (yield from self._pass_rest(cursor, self.before_string)):
            return {"string"}
        if not (yield from self._pass_rest(cursor, self.before_value)):
            raise MalformedError
        return set() if self.before_string else _kinds(place.variants)

    def _pass_rest(self, cursor: Cursor, opener: str) -> Reading[bool]:
        """Pass what follows the key's own closing mark, but no white space that belongs to the value."""
        if not (yield from cursor.accept("".join(opener.split()[1:]))):
            return False
        yield from cursor.take(opener[len(opener.rstrip()) :])
        return True

    def _read_value(self, literals: Literals, kinds: set[str], schema: Schema, key: str) -> Reading[Any]:
        """The schema decides whether `123` is a string, never the look of the text."""
        cursor, closers = literals.cursor, (self.closer, self.closer.strip())
        place = literals.position.levels[-1].inner
        if "string" not in kinds:
            value = yield from literals.value(place)
            yield from cursor.expect(self.closer)
            return value
        if self.cdata and (yield from cursor.take(CDATA)):
            return (yield from literals.raw_string(CDATA_END + self.closer))
        if kinds == {"string"}:
            return (yield from literals.raw_string(*closers))
        value = _string_or_other((yield from literals.raw_text(*closers)), place, schema, key)
        literals.emit(JSON.write(value))
        return value


def _kinds(variants: list[Variant]) -> set[str]:
    kinds: set[str] = set()
    for variant in variants:
        constants = variant.constants()
        kinds.update(variant.types() if constants is None else ("string" if type(c) is str else "" for c in constants))
    return kinds or {"string"}  # no value fits, and validation will say so


def _string_or_other(text: str, place: Place, schema: Schema, key: str) -> Any:
    """Where the schema allows both, text that spells a valid value of another type is that value."""
    cursor = Cursor(text, ended=True)
    try:
        value = read_all(Literals(cursor).value(place))
    except (MalformedError, GenerationError):  # no literal, or one that is too deep
        return text
    if isinstance(value, str) or not cursor.exhausted or text[0].isspace():
        return text
    return text if problems(schema, {key: value}, within=key) else value
