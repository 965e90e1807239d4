"""Follows `$ref` within one schema, and never outside it."""

from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

from yobu import limits

_IN_PLACE = ("allOf", "anyOf", "oneOf", "not", "if", "then", "else")


def follow(root: Any, reference: Any) -> Any:
    """What a JSON pointer refers to. None for an anchor or an `$id`, which only the validator follows."""
    if not isinstance(reference, str) or not (reference == "#" or reference.startswith("#/")):
        return None
    target = root
    try:
        for step in unquote(reference).split("/")[1:]:
            target = target[int(step) if isinstance(target, list) else step.replace("~1", "/").replace("~0", "~")]
    except (LookupError, ValueError, TypeError):
        return None
    return target


def check_unfolding(root: Any) -> None:
    """Forty definitions that each use the next one twice would keep the validator busy for days."""
    counts: dict[int, int] = {}

    def count(schema: Any, level: int) -> int:
        if isinstance(schema, dict) and id(schema) not in counts:
            limits.check("levels in a schema", level)
            counts[id(schema)] = 1  # in case it refers to itself
            listed = [follow(root, schema.get("$ref")), *(schema.get(keyword) for keyword in _IN_PLACE)]
            inner = (one for item in listed for one in (item if isinstance(item, list) else [item]) if one)
            counts[id(schema)] = 1 + sum(count(one, level + 1) for one in inner)
            limits.check("subschemas that apply to one value", counts[id(schema)])
        return counts.get(id(schema), 0)

    for schema in _objects(root):
        count(schema, 1)


def _objects(value: Any) -> Iterator[dict[str, Any]]:
    if isinstance(value, dict):
        yield value
    for child in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from _objects(child)
