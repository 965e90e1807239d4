"""Which keywords hold schemas, for all code that visits or rewrites one."""

from collections.abc import Callable, Iterator
from typing import Any

from yobu.request import Schema

_HOLD_BY_NAME = {"properties", "patternProperties", "dependentSchemas", "$defs", "definitions"}
_HOLD_ONE_OR_A_LIST = {
    *("allOf", "anyOf", "oneOf", "not", "if", "then", "else"),
    *("items", "prefixItems", "additionalItems", "unevaluatedItems", "contains"),
    *("additionalProperties", "unevaluatedProperties", "propertyNames"),
}


def map_children(schema: Schema, change: Callable[[Schema], Any]) -> Schema:
    """A copy with `change` applied to each schema directly inside. Data, such as a default, is left alone."""

    def changed(child: Any) -> Any:
        return change(child) if isinstance(child, dict) else child

    copy = dict(schema)
    for keyword, held in schema.items():
        if keyword in _HOLD_BY_NAME and isinstance(held, dict):
            copy[keyword] = {name: changed(child) for name, child in held.items()}
        elif keyword in _HOLD_ONE_OR_A_LIST:
            copy[keyword] = list(map(changed, held)) if isinstance(held, list) else changed(held)
    return copy


def rewrite(schema: Schema, change: Callable[[Schema], Schema]) -> Schema:
    """A copy with `change` applied at every level, outermost first."""
    return map_children(change(schema), lambda child: rewrite(child, change))


def subschemas(schema: Schema) -> Iterator[Schema]:
    """The schema and every one inside it."""
    waiting = [schema]
    while waiting:
        yield (current := waiting.pop())
        map_children(current, waiting.append)


def words_in(schema: Schema) -> Iterator[str]:
    """The texts that say what a schema is about: its keys, descriptions and choices."""
    for part in subschemas(schema):
        if isinstance(properties := part.get("properties"), dict):
            yield from map(str, properties)
        yield from (str(part[keyword]) for keyword in ("description", "enum") if keyword in part)
