"""The full check of a value against its original JSON Schema."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import jsonschema_rs

from yobu import clock, exact, limits
from yobu.cache import Cache
from yobu.errors import LimitError, RequestError
from yobu.request import Schema, ToolSpec
from yobu.schema.problems import Problem as Problem
from yobu.schema.problems import compiled, diagnose, is_valid
from yobu.schema.references import check_unfolding
from yobu.workers import WorkerPool

# Without these keywords, the work is at most the schema's size times the value's, and it is done in this process.
_MAY_BE_SLOW = re.compile(r'"(\$ref|\$\w+Ref|pattern|patternProperties|unevaluated\w+)": |regex"')
_MOST_WORK_HERE = 4_000_000
_EXPLAINING = 0.2  # of the time. The verdict stands without its reasons, which can cost exponentially more
_validators = WorkerPool("yobu.schema.problems", "validate a value")
_within_limits: Cache[None] = Cache(1 << 20, bytes_per_character=0)


def problems(schema: Schema, value: Any, within: str | None = None) -> list[Problem]:
    """What is wrong with `value`, or only with its member `within`. Raises LimitError if that costs too much."""
    source = _checked_text(schema)
    try:
        written = exact.dumps(value, allow_nan=False)
        written.encode()
    except (TypeError, ValueError) as error:
        return [Problem(f"This is not a JSON value: {error}.")]
    if _MAY_BE_SLOW.search(source) or len(source) * len(written) > _MOST_WORK_HERE:
        return _problems_apart(source, written, within)
    return [] if is_valid(source, written) else diagnose(source, written, within)


def in_words(found: Sequence[Problem]) -> str:
    return " ".join(problem.sentence for problem in found)


def validator(schema: Schema) -> jsonschema_rs.Validator:
    """Raises RequestError unless `schema` is a legal JSON Schema within the limits."""
    return compiled(_checked_text(schema))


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


def _problems_apart(schema: str, value: str, within: str | None) -> list[Problem]:
    try:
        if _validators.run("is_valid", schema, value):
            return []
    except LimitError as error:
        raise LimitError(f"{error} Simplify the schema's patterns and references.") from None
    with suppress(LimitError):
        return list(_validators.run("diagnose", schema, value, within, time_share=_EXPLAINING))
    return [Problem("The value does not fit the schema.")]


def _checked_text(schema: Schema) -> str:
    text = schema_text(schema)
    _within_limits.get(text, lambda: _check(text))
    return text


def _check(text: str) -> None:
    schema = json.loads(text)
    limits.check("levels in a schema", depth(schema))
    if '"$ref"' in text:
        check_unfolding(schema)
    _check_patterns(text)
    compiled(text)


def _check_patterns(text: str) -> None:
    """Compiling a whole schema cannot be interrupted, so its slow parts are first tried one by one."""
    with clock.timed(clock.COMPILING):
        for pattern in map(json.loads, re.findall(r'"pattern": ("(?:[^"\\]|\\.)*")', text)):
            limits.check("characters in a regular expression", len(pattern))
            with suppress(ValueError):
                jsonschema_rs.validator_for({"pattern": pattern})
            clock.check()
        clock.check()
