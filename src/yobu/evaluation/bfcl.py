"""The Berkeley Function Calling Leaderboard's schemas, and its rules for when a value is right."""

import re
from typing import Any

from yobu.request import Schema
from yobu.schema.walking import rewrite

_JSON_TYPES = {"dict": "object", "float": "number", "tuple": "array"}
_PYTHON_TYPES = {"integer": int, "float": float, "boolean": bool, "array": list, "tuple": list, "dict": dict}


def json_schema(declared: Schema) -> Schema:
    return rewrite(declared, _with_json_type)


def _with_json_type(declared: Schema) -> Schema:
    schema = {key: value for key, value in declared.items() if (key, value) != ("type", "any")}
    return schema | {"type": _JSON_TYPES.get(schema["type"], schema["type"])} if "type" in schema else schema


def accepts(declared: Schema, allowed: list[Any], value: Any) -> bool:
    """Whether `value` is one of the `allowed` answers, among which "" means that it may be left out."""
    kind = _PYTHON_TYPES.get(declared["type"], str)
    if kind is float and type(value) is int:
        value = float(value)
    if not _has_type(value, kind, allowed):
        return False
    item_kind = _PYTHON_TYPES.get(declared.get("items", {}).get("type"), str)
    if type(value) is kind is list and _answer_type(allowed) in (list, None):
        typed = (type(one) is not list or all(_has_type(item, item_kind, one) for item in value) for one in allowed)
        return any(typed) and any(_same_list(value, one, item_kind) for one in allowed)
    if _answer_type(allowed) not in (kind, None):  # the answer names a variable, and is compared as it stands
        return value in allowed
    if kind is dict:
        return any(_same_dict(value, one) for one in allowed)
    return _plain(value) in map(_plain, allowed)


def _answer_type(allowed: list[Any]) -> type | None:
    return next((type(one) for one in allowed if one != ""), None)


def _has_type(value: Any, kind: type, allowed: list[Any]) -> bool:
    return type(value) in (kind, _answer_type(allowed))


def _same_list(value: list[Any], answer: Any, item_kind: type) -> bool:
    if not isinstance(answer, list | str) or len(value) != len(answer):
        return False
    same = _same_dict if item_kind is dict else lambda item, other: _plain(item) == _plain(other)
    return all(map(same, value, answer))


def _same_dict(value: Any, answer: Any) -> bool:
    if not isinstance(value, dict) or not isinstance(answer, dict) or not value.keys() <= answer.keys():
        return False
    return all(_plain(value[key]) in map(_plain, ones) if key in value else "" in ones for key, ones in answer.items())


def _plain(value: Any) -> Any:
    """Text is compared without regard to case, spaces and some punctuation."""
    return re.sub(r"[ ,./_*^-]", "", value).lower().replace("'", '"') if isinstance(value, str) else value
