"""Runs the validator and puts what it finds into words. Nothing here bounds its time: `validation` does."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from decimal import Decimal
from itertools import islice
from typing import Any

import jsonschema_rs

from yobu.cache import Cache
from yobu.errors import RequestError
from yobu.schema.formats import FORMATS, python_checks
from yobu.schema.patterns import UNICODE

_MOST_PROBLEMS = 8
_LONGEST_PROBLEM = 300
_validators: Cache[jsonschema_rs.Validator] = Cache(16 << 20, bytes_per_character=16)


@dataclass(frozen=True)
class Problem:
    sentence: str  # fit to tell the model
    path: tuple[str | int, ...] = ()  # of the part of the value that is at fault
    keyword: str = ""  # that it breaks


def compiled(schema: str) -> jsonschema_rs.Validator:
    return _validators.get(schema, lambda: _compile(schema))


def is_valid(schema: str, value: str) -> bool:
    """Both are JSON text."""
    return compiled(schema).is_valid(json.loads(value, parse_float=Decimal))


def diagnose(schema: str, value: str, within: str | None) -> list[Problem]:
    """What is wrong with a value, or only with its member `within`."""
    errors = _causes(compiled(schema).iter_errors(json.loads(value, parse_float=Decimal)))
    wanted = (error for error in errors if within is None or error.instance_path[:1] == [within])
    return [_problem(error) for error in islice(wanted, _MOST_PROBLEMS)]


def _compile(text: str) -> jsonschema_rs.Validator:
    schema, errors = json.loads(text, parse_float=Decimal), []
    patterns = jsonschema_rs.FancyRegexOptions(syntax="engine" if f'"pattern": "{UNICODE}' in text else "ecma262")
    options = {"validate_formats": True, "offline": True, "formats": python_checks(), "pattern_options": patterns}
    # Schemas that name no draft often use an old one's tuples or boolean bounds.
    drafts: tuple[Any, ...] = (
        jsonschema_rs.validator_for,
        jsonschema_rs.Draft201909Validator,
        jsonschema_rs.Draft4Validator,
    )
    for draft in drafts:
        try:
            checker: jsonschema_rs.Validator = draft(schema, **options)
        except (ValueError, jsonschema_rs.ReferencingError) as error:
            errors.append(error)
        else:
            return checker
    raise RequestError(f"This is not a valid JSON Schema. {_sentence(errors[0])}")


def _causes(errors: Iterable[jsonschema_rs.ValidationError]) -> Iterator[jsonschema_rs.ValidationError]:
    """The validator blames a whole union. Where only one branch can have been meant, its errors say more."""
    for error in errors:
        branches = getattr(error.kind, "context", ())
        meant = [branch for branch in branches if not any(_is_another_kind(each, error) for each in branch)]
        yield from _causes(meant[0]) if len(meant) == 1 and meant[0] else [error]


def _is_another_kind(error: jsonschema_rs.ValidationError, union: jsonschema_rs.ValidationError) -> bool:
    levels = len(error.instance_path) - len(union.instance_path)
    return (error.kind.name, levels) in (("type", 0), ("const", 0), ("const", 1))


def _problem(error: jsonschema_rs.ValidationError) -> Problem:
    path, keyword = tuple(error.instance_path), str(error.schema_path[-1]) if error.schema_path else ""
    if keyword == "uniqueItems" and isinstance(error.instance, list):  # the validator blames the whole array
        path += tuple(islice(_repeated(error.instance), 1))
    sentence = _sentence(error).replace(f'"{UNICODE}', '"')
    if (name := getattr(error.kind, "format", None)) in FORMATS:
        known = FORMATS[name]
        sentence = sentence.replace(f'a "{name}"', known.phrase or f"a {known.standard or name}")
    return Problem(sentence, path, keyword)


def _repeated(items: list[Any]) -> Iterator[int]:
    seen = set()
    for index, item in enumerate(items):
        if (text := json.dumps(item, sort_keys=True, default=float)) in seen:
            yield index
        seen.add(text)


def _sentence(error: Exception) -> str:
    message = getattr(error, "message", str(error))
    if len(message) > _LONGEST_PROBLEM:  # the value comes first and may be huge; the rule that it broke comes last
        message = f"{message[: _LONGEST_PROBLEM // 3]}…{message[-_LONGEST_PROBLEM * 2 // 3 :]}"
    path = ".".join(map(str, getattr(error, "instance_path", ())))
    return f"{path}: {message}." if path else f"{message}."
