"""The form that a value must take, in words for the model. A grammar can only forbid; it cannot say what it wants."""

import json
from collections.abc import Iterator
from typing import Any

from yobu import clock
from yobu.cache import Cache
from yobu.request import Schema
from yobu.schema.formats import FORMATS
from yobu.schema.patterns import as_written
from yobu.schema.places import Place
from yobu.schema.standard import with_usual_names
from yobu.schema.validation import schema_text
from yobu.schema.variants import Resolver, Variant
from yobu.schema.walking import map_children

MEMBER_NAMES = "x-enum-varnames"  # OpenAPI generators' keyword: a name for each value of `enum`
_NAME_KEYWORDS = (MEMBER_NAMES, "x-enumNames", "enumNames")
_BOUND_WORDS = {
    "minimum": "at least",
    "exclusiveMinimum": "above",
    "maximum": "at most",
    "exclusiveMaximum": "below",
    "multipleOf": "a multiple of",
}
_MOST_CHOICES = 20  # that are worth listing once more
_shown: Cache[Schema] = Cache(8 << 20, bytes_per_character=8)


def form_of(place: Place) -> str:
    """A short phrase such as "a number from 0 to 1", or "" if there is nothing to say."""
    if names := _named_choices(place):
        return names
    phrases = (_choices(variant) or _string(variant, True) or _number(variant, True) for variant in place.variants)
    return " or ".join(dict.fromkeys(filter(None, phrases)))


def with_forms(root: Schema, rules: bool = False) -> Schema:
    """The schema as the model is shown it. Forms go into descriptions, which are all that every template shows.

    Bounds and patterns explain themselves. `rules` puts them into words too, for a template that leaves them out.
    """
    with clock.timed(clock.COMPILING):
        return _shown.get(f"{rules}{schema_text(root)}", lambda: _with_forms(root, rules))


def _with_forms(root: Schema, rules: bool) -> Schema:
    resolver = Resolver(root)

    def show(schema: Schema, is_place: bool) -> Schema:
        # A union's branches and an array's items are told of where the value itself is described.
        tuple_items = schema.get("prefixItems") or schema.get("items")
        places = [schema.get("additionalProperties"), *(tuple_items if isinstance(tuple_items, list) else ())]
        places += schema["properties"].values() if isinstance(schema.get("properties"), dict) else ()
        inner = set(map(id, places))
        shown = with_usual_names(map_children(schema, lambda child: show(child, id(child) in inner)))
        shown = {key: value for key, value in shown.items() if key not in _NAME_KEYWORDS}
        if is_place and (note := _note(Place(resolver, [[schema]]), rules)):
            described = str(schema.get("description") or "")
            shown["description"] = f"{described} ({note})" if described else note
        return shown

    return show(root, True)


def _note(place: Place, rules: bool, levels: int = 2) -> str:
    phrases = (_string(variant, rules) or (_number(variant, False) if rules else "") for variant in place.variants)
    if note := _named_choices(place) or " or ".join(dict.fromkeys(filter(None, phrases))):
        return note
    is_list = place.kind == "array" and not any(variant.prefix_length() for variant in place.variants)
    inner = _note(place.item(0), rules, levels - 1) if is_list and levels else ""
    return inner and f"each {inner.removeprefix('each ')}"


def _named_choices(place: Place) -> str:
    return ", ".join(dict.fromkeys(f"{name} = {_json(value)}" for value, name in _names(place)))


def _names(place: Place) -> Iterator[tuple[Any, Any]]:
    for part in (part for variant in place.variants for part in variant.parts):
        for names in map(part.get, _NAME_KEYWORDS):
            if isinstance(names, list):
                yield from zip(part.get("enum", ()), names, strict=False)
        if type(part.get("const")) is int and "title" in part and len(place.variants) > 1:
            yield part["const"], part["title"]


def _choices(variant: Variant) -> str:
    listed = variant.constants()
    return f"one of {', '.join(map(_json, listed))}" if listed and len(listed) <= _MOST_CHOICES else ""


def _string(variant: Variant, rules: bool) -> str:
    if "string" not in variant.types() or variant.all("enum") or variant.all("const"):
        return ""
    phrases = [FORMATS[name].phrase for name in variant.all("format") if name in FORMATS and FORMATS[name].phrase]
    if phrases or not rules:
        return ", ".join(phrases)
    demands = [f"matching {as_written(pattern)}" for pattern in variant.all("pattern")]
    low, high = variant.bounds("minLength", "maxLength")
    if high is not None:
        lengths = str(high) if low == high else f"{low} to {high}" if low else f"at most {high}"
        demands.append(f"of {lengths} characters")
    elif low > 1:
        demands.append(f"of at least {low} characters")
    return f"text {', '.join(demands)}" if demands else ""


def _number(variant: Variant, even_unbounded: bool) -> str:
    kinds = [kind for kind in variant.types() if kind in ("number", "integer")]
    if not kinds or not variant.all("type"):
        return ""
    noun = "a whole number" if kinds == ["integer"] else "a number"
    bounds = {key: value for key in _BOUND_WORDS for value in variant.all(key) if not isinstance(value, bool)}
    if bounds.keys() == {"minimum", "maximum"}:
        return f"{noun} from {bounds['minimum']} to {bounds['maximum']}"
    if bounds:
        return f"{noun} that is {' and '.join(f'{_BOUND_WORDS[key]} {value}' for key, value in bounds.items())}"
    return f"{noun} in digits" if even_unbounded else ""


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)
