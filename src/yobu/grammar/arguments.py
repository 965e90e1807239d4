"""The rule for a call's arguments, in each codec."""

import re
from typing import Any

from yobu.grammar.lark import but_not, plain, quote, without
from yobu.grammar.numbers import BOUNDS
from yobu.grammar.values import Values, any_of
from yobu.schema.variants import Variant
from yobu.syntax.codecs import Codec, JsonObject, Keywords, Tagged
from yobu.syntax.codecs.tagged import CDATA, CDATA_END

_ONE_LEXEME = re.compile(r"\(?[A-Z_]+[0-9]+\)?")
_TAGGED_KEY = r'/[^<>"\x00-\x1F]+/'  # anything that cannot be taken for the markup round it


def arguments_rule(codec: Codec, values: Values) -> str:
    match codec:
        case JsonObject():
            return f'"{{" {values.arguments(values.pair, plain(codec.dialect.comma))} "}}"'
        case Keywords():
            return _keywords(codec, values)
        case Tagged():
            return _tagged(codec, values)


def _keywords(codec: Keywords, values: Values) -> str:
    def pair(key: str | list[str], schemas: list[Any]) -> str | None:
        value = values.value(schemas)
        name = values.other_key(key, bare=True) if isinstance(key, list) else plain(codec.key(key))
        return value and f'{name} "=" {any_of([value, values.inner_call])}'

    return values.arguments(pair, any_of(map(plain, codec.commas)) or "")


def _tagged(codec: Tagged, values: Values) -> str:
    lark = values.lark

    def pair(key: str | list[str], schemas: list[Any]) -> str | None:
        variants = values.variants(schemas)
        string = any_of(_tagged_string(codec, values, each) for each in variants if "string" in each.types())
        others = [rule for each in variants for kind, rule in values.choices(each).items() if kind != "string" and rule]
        # llguidance panics if nothing but a control token can follow a number that has reached its bound.
        gap = '" "?' if any(variant.all(keyword) for variant in variants for keyword in BOUNDS) else ""
        other = any_of(others) and f"{any_of(others)} {gap} {lark.markup(codec.closer)}"
        if string and other and not codec.before_string and any(map(_is_choosy, variants)):
            other = any_of([other, *(_beside_a_string(codec, values, rule) for rule in others)])
        value = any_of(
            [
                string and f"{lark.markup(codec.before_string or codec.before_value)} {string}",
                other and f"{lark.markup(codec.before_value)} {other}",
            ]
        )
        name = lark.named("KEY", but_not(_TAGGED_KEY, key)) if isinstance(key, list) else plain(key)
        spacing = plain(codec.after_value.removeprefix(codec.closer))
        return value and f"{lark.markup(codec.before_key)} {name} {value} {spacing}"

    return values.arguments(pair, "")


def _is_choosy(variant: Variant) -> bool:
    return "string" in variant.types() and bool(variant.all("minLength") or variant.all("pattern"))


def _beside_a_string(codec: Tagged, values: Values, rule: str) -> str:
    """A string's lexeme outlives `null`, and may then turn out too short. So the other value needs one as long."""
    if _ONE_LEXEME.fullmatch(rule):
        return values.lark.then(rule, codec.closer)
    values.relaxed["type"] = None
    return values.lark.then(without(r"/(?s:[\[{].*)/", [codec.closer.strip()]), codec.closer)


def _tagged_string(codec: Tagged, values: Values, variant: Variant) -> str | None:
    lark, tag = values.lark, codec.closer.strip()
    if not codec.cdata:
        return values.raw_string(variant, codec.closer, [tag])
    wrapped = values.raw_string(variant, CDATA_END + tag, [CDATA_END[1:] + tag])
    opener = lark.named("CDATA", quote(CDATA)) if lark.is_spelled(CDATA) else lark.markup(CDATA)
    return any_of([values.raw_string(variant, tag, [tag, CDATA]), wrapped and f"{opener} {wrapped}"])
