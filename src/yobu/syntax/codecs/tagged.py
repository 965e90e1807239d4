"""Arguments in a tag each: `<parameter=city>Osaka</parameter>`. Strings are raw, and other values literals."""

import re
from dataclasses import dataclass
from typing import Any

from yobu.grammar.lark import plain, quote
from yobu.grammar.values import Values, any_of
from yobu.request import Schema
from yobu.schema.validation import validator
from yobu.schema.variants import Resolver, Variant
from yobu.syntax.cursor import Cursor, MalformedError, Reading, read_all
from yobu.syntax.dialect import JSON, LOOSE_JSON, Dialect
from yobu.syntax.literals import Literals

_CDATA, _CDATA_END = "<![CDATA[", "]]>"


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

    def rule(self, values: Values) -> str:
        lark = values.lark

        def pair(key: str | list[str], schemas: list[Any]) -> str | None:
            variants = values.variants(schemas)
            string = any_of(self._string_rule(values, variant) for variant in variants if "string" in variant.types())
            other = any_of(rule for s in variants for kind, rule in values.choices(s).items() if kind != "string")
            # llguidance panics if nothing but a control token can follow a number that has `multipleOf`.
            gap = '" "?' if any(variant.all("multipleOf") for variant in variants) else ""
            value = any_of(
                [
                    string and f"{lark.markup(self.before_string or self.before_value)} {string}",
                    other and f"{lark.markup(self.before_value)} {other} {gap} {lark.markup(self._closer)}",
                ]
            )
            name = values.bare_key(key) if isinstance(key, list) else plain(key)
            spacing = plain(self.after_value[len(self._closer) :])
            return value and f"{lark.markup(self.before_key)} {name} {value} {spacing}"

        return values.arguments(pair, "")

    def read(self, literals: Literals, schema: Schema) -> Reading[dict[str, Any]]:
        cursor, resolver = literals.cursor, Resolver(schema)
        roots = resolver.variants([schema])
        arguments: dict[str, Any] = {}
        literals.emit("{")
        while (yield from cursor.accept(self.before_key)):
            key = yield from cursor.before(self.before_value.split()[0])
            literals.emit(f"{', ' if arguments else ''}{JSON.write(key)}: ")
            if self.before_string and (yield from self._pass_rest(cursor, self.before_string)):
                kinds = {"string"}
            elif not (yield from self._pass_rest(cursor, self.before_value)):
                raise MalformedError
            elif self.before_string:
                kinds = set()
            else:
                kinds = _kinds([variant for root in roots for variant in resolver.variants(root.member(key))])
            arguments[key] = yield from self._read_value(literals, kinds, schema, key)
        literals.emit("}")
        return arguments

    @property
    def _closer(self) -> str:
        return self.after_value.rstrip()

    def _value(self, value: Any) -> str:
        if not isinstance(value, str):
            return self.before_value + self.dialect.write(value)
        wrapped = self.cdata and re.search("[<&\n]", value) and _CDATA_END + self._closer not in value
        return (self.before_string or self.before_value) + (f"{_CDATA}{value}{_CDATA_END}" if wrapped else value)

    def _string_rule(self, values: Values, variant: Variant) -> str | None:
        tag = self._closer.strip()
        if not self.cdata:
            return values.raw_string(variant, self._closer, [tag])
        wrapped = values.raw_string(variant, _CDATA_END + tag, [_CDATA_END[1:] + tag])
        opener = values.lark.named("CDATA", quote(_CDATA)) if values.lark.is_spelled(_CDATA) else None
        return any_of(
            [
                values.raw_string(variant, tag, [tag, _CDATA]),
                wrapped and f"{opener or values.lark.markup(_CDATA)} {wrapped}",
            ]
        )

    def _pass_rest(self, cursor: Cursor, opener: str) -> Reading[bool]:
        """Pass what follows the key's own closing mark, but no white space that belongs to the value."""
        if not (yield from cursor.accept("".join(opener.split()[1:]))):
            return False
        yield from cursor.take(opener[len(opener.rstrip()) :])
        return True

    def _read_value(self, literals: Literals, kinds: set[str], schema: Schema, key: str) -> Reading[Any]:
        """The schema decides whether `123` is a string, never the look of the text."""
        cursor, closers = literals.cursor, (self._closer, self._closer.strip())
        if "string" not in kinds:
            value = yield from literals.value()
            yield from cursor.expect(self._closer)
            return value
        if self.cdata and (yield from cursor.take(_CDATA)):
            return (yield from literals.raw_string(_CDATA_END + self._closer))
        if kinds == {"string"}:
            return (yield from literals.raw_string(*closers))
        value = _string_or_other((yield from cursor.before(*closers)), schema, key)
        literals.emit(JSON.write(value))
        return value


def _kinds(variants: list[Variant]) -> set[str]:
    kinds: set[str] = set()
    for variant in variants:
        constants = variant.constants()
        kinds.update(variant.types() if constants is None else ("string" if type(c) is str else "" for c in constants))
    return kinds or {"string"}  # no value fits, and validation will say so


def _string_or_other(text: str, schema: Schema, key: str) -> Any:
    """Where the schema allows both, text that spells a valid value of another type is that value."""
    cursor = Cursor(text, ended=True)
    try:
        value = read_all(Literals(cursor).value())
    except MalformedError:
        return text
    if isinstance(value, str) or not cursor.exhausted or text[0].isspace():
        return text
    return text if any(e.instance_path[:1] == [key] for e in validator(schema).iter_errors({key: value})) else value
