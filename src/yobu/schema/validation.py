"""The full check of a value against its original JSON Schema."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import islice
from typing import Any

import jsonschema_rs

from yobu import clock, limits
from yobu.cache import Cache
from yobu.errors import LimitError, RequestError
from yobu.request import Schema, ToolSpec
from yobu.schema.references import check_unfolding

_MOST_PROBLEMS = 8
_LONGEST_PROBLEM = 300
_validators: Cache[jsonschema_rs.Validator] = Cache(16 << 20, bytes_per_character=16)


@dataclass(frozen=True)
class Problem:
    sentence: str  # fit to tell the model
    path: tuple[str | int, ...] = ()  # of the part of the value that is at fault
    keyword: str = ""  # that it breaks


def problems(schema: Schema, value: Any) -> list[Problem]:
    """What is wrong with `value`. Empty when it is valid."""
    checker = validator(schema)
    try:
        return [_problem(error) for error in islice(checker.iter_errors(value), _MOST_PROBLEMS)]
    except ValueError as error:
        return [Problem(f"This is not a JSON value: {error}.")]


def in_words(found: Sequence[Problem]) -> str:
    return " ".join(problem.sentence for problem in found)


def validator(schema: Schema) -> jsonschema_rs.Validator:
    """Raises RequestError unless `schema` is a legal JSON Schema within the limits."""
    text = schema_text(schema)
    return _validators.get(text, lambda: _compile(text))


def schema_text(schema: Any) -> str:
    """A schema as JSON, which is also its key in caches."""
    try:
        text = json.dumps(schema, allow_nan=False)
    except RecursionError:
        raise LimitError(f"Past the limit on levels in a schema: {limits.LIMITS['levels in a schema']}.") from None
    except (TypeError, ValueError) as error:
        raise RequestError(f"A schema must be plain JSON: {error}.") from None
    limits.check("characters in a schema", len(text))
    return text


def tools_text(tools: Sequence[ToolSpec]) -> str:
    """A toolset's key in caches."""
    parts = []
    for tool in tools:
        with about_tool(tool.name):
            parts += [json.dumps([tool.name, tool.description]), schema_text(tool.parameters)]
    return "".join(parts)


@contextmanager
def about_tool(name: str) -> Iterator[None]:
    """Say which tool an error is about."""
    try:
        yield
    except RequestError as error:
        raise type(error)(f"Tool {name!r}: {error}") from None


def depth(value: Any) -> int:
    """How many objects and arrays deep a JSON value goes."""
    levels, level = 0, [value]
    while level := [item for item in level if isinstance(item, dict | list | tuple)]:
        level = [child for item in level for child in (item.values() if isinstance(item, dict) else item)]
        levels += 1
    return levels


def _compile(text: str) -> jsonschema_rs.Validator:
    schema = json.loads(text)
    limits.check("levels in a schema", depth(schema))
    if '"$ref"' in text:
        check_unfolding(schema)
    _check_patterns(text)
    # Schemas that name no draft often use an old one's tuples or boolean bounds.
    drafts: tuple[Any, ...] = (
        jsonschema_rs.validator_for,
        jsonschema_rs.Draft201909Validator,
        jsonschema_rs.Draft4Validator,
    )
    errors = []
    for draft in drafts:
        try:
            checker: jsonschema_rs.Validator = draft(schema, validate_formats=True, offline=True)
        except (ValueError, jsonschema_rs.ReferencingError) as error:
            errors.append(error)
        else:
            return checker
    raise RequestError(f"This is not a valid JSON Schema. {_sentence(errors[0])}")


def _check_patterns(text: str) -> None:
    """Compiling a whole schema cannot be interrupted, so its slow parts are first tried one by one."""
    with clock.timed(clock.COMPILING):
        for pattern in map(json.loads, re.findall(r'"pattern": ("(?:[^"\\]|\\.)*")', text)):
            limits.check("characters in a regular expression", len(pattern))
            with suppress(ValueError):
                jsonschema_rs.validator_for({"pattern": pattern})
            clock.check()
        clock.check()


def _problem(error: jsonschema_rs.ValidationError) -> Problem:
    path, keyword = tuple(error.instance_path), str(error.schema_path[-1]) if error.schema_path else ""
    if keyword == "uniqueItems" and isinstance(error.instance, list):  # the validator blames the whole array
        path += tuple(islice(_repeated(error.instance), 1))
    return Problem(_sentence(error), path, keyword)


def _repeated(items: list[Any]) -> Iterator[int]:
    seen = set()
    for index, item in enumerate(items):
        if (text := json.dumps(item, sort_keys=True)) in seen:
            yield index
        seen.add(text)


def _sentence(error: Exception) -> str:
    message = getattr(error, "message", str(error))
    if len(message) > _LONGEST_PROBLEM:  # the value comes first and may be huge; the rule that it broke comes last
        message = f"{message[: _LONGEST_PROBLEM // 3]}…{message[-_LONGEST_PROBLEM * 2 // 3 :]}"
    path = ".".join(map(str, getattr(error, "instance_path", ())))
    return f"{path}: {message}." if path else f"{message}."
