"""Python types as JSON Schemas, and JSON as Python values."""

import json
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, is_dataclass
from typing import Any, get_args, get_type_hints, is_typeddict

import typing_extensions
from pydantic import PydanticUndefinedAnnotation, PydanticUserError, TypeAdapter, ValidationError
from pydantic.json_schema import GenerateJsonSchema

from yobu.errors import RequestError
from yobu.request import Schema
from yobu.schema.tidying import tidied
from yobu.schema.validation import validator


@dataclass(frozen=True)
class TypedSchema:
    schema: Schema
    read: Callable[[str], Any]  # JSON text to a value; raises ValueError where a type's own checks refuse it


def typed_schema(source: Any) -> TypedSchema:
    """From a JSON Schema, or from any type that Pydantic knows."""
    if isinstance(source, Mapping):
        validator(dict(source))
        return TypedSchema(dict(source), json.loads)
    if isinstance(source, str):
        raise RequestError("A schema must be a type or a dict. Read JSON text with json.loads first.")
    try:
        admit_typed_dicts(source)
        adapter: TypeAdapter[Any] = TypeAdapter(source)
        return TypedSchema(tidied(adapter.json_schema(schema_generator=_QuietSchemas)), adapter.validate_json)
    except (PydanticUserError, PydanticUndefinedAnnotation) as error:
        reason = error.message.split(". ")[0].splitlines()[0]
        raise RequestError(f"{getattr(source, '__name__', source)} has no JSON form: {reason}") from error


def explain(error: BaseException) -> str:
    """One line on what went wrong, for a model or a user."""
    if isinstance(error, ValidationError):
        return "; ".join(f"{'.'.join(map(str, each['loc'])) or 'value'}: {each['msg']}" for each in error.errors())
    return f"{type(error).__name__}: {error}".removesuffix(": ")


def admit_typed_dicts(kind: Any, within: tuple[type, ...] = ()) -> None:
    """Python 3.11's own TypedDict is refused by Pydantic, so each one in `kind` is pointed at a twin that is not."""
    if sys.version_info >= (3, 12):
        return
    inner = get_args(kind)
    if isinstance(kind, type) and kind not in within and (is_typeddict(kind) or is_dataclass(kind)):
        with suppress(NameError):  # Pydantic reports it
            hints = get_type_hints(kind, localns={kind.__name__: kind}, include_extras=True)
            inner = tuple(hints.values())
            if is_typeddict(kind):
                _point_at_twin(kind, hints)
    for each in inner:
        admit_typed_dicts(each, (*within, kind))


def _point_at_twin(kind: Any, hints: dict[str, Any]) -> None:
    later: Any = typing_extensions
    keys = {name: later.NotRequired[hint] if name in kind.__optional_keys__ else hint for name, hint in hints.items()}
    twin = later.TypedDict(kind.__name__, keys)
    twin.__doc__ = kind.__doc__
    kind.__get_pydantic_core_schema__ = lambda source, handler: handler.generate_schema(twin)


class _QuietSchemas(GenerateJsonSchema):
    ignored_warning_kinds = {"skipped-choice", "non-serializable-default"}  # noqa: RUF012
