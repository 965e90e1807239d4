"""Python types as JSON Schemas, and JSON as Python values."""

import math
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, is_dataclass
from decimal import Decimal
from typing import Any, get_args, get_type_hints, is_typeddict

import typing_extensions
from pydantic import PydanticUndefinedAnnotation, PydanticUserError, TypeAdapter, ValidationError

from yobu import exact
from yobu.errors import RequestError
from yobu.request import Schema
from yobu.schema.mending import mended
from yobu.schema.places import Place
from yobu.schema.tidying import described, tidied
from yobu.schema.validation import validator
from yobu.tools.scopes import names_around
from yobu.tools.type_schemas import FaithfulSchemas, notes_in


@dataclass(frozen=True)
class TypedSchema:
    schema: Schema
    read: Callable[[str], Any]  # JSON text to a value; raises ValueError where a type's own checks refuse it


def typed_schema(source: Any, names: Mapping[str, Any] | None = None) -> TypedSchema:
    """From a JSON Schema, or from any type that Pydantic knows. `names` are for its postponed annotations."""
    if isinstance(source, Mapping):
        validator(schema := mended(dict(source)))
        return TypedSchema(schema, exact.loads)
    if isinstance(source, str):
        raise RequestError("A schema must be a type or a dict. Read JSON text with json.loads first.")
    try:
        admit_typed_dicts(source)
        adapter: TypeAdapter[Any] = TypeAdapter(source)
        if not adapter.pydantic_complete:
            adapter.rebuild(_types_namespace={**_names_for(source), **(names or {})})
        schema = described(tidied(adapter.json_schema(schema_generator=FaithfulSchemas)), *notes_in(source))
    except (PydanticUserError, PydanticUndefinedAnnotation) as error:
        reason = error.message.split(". ")[0].splitlines()[0]
        raise RequestError(f"{getattr(source, '__name__', source)} has no JSON form: {reason}") from error

    def read(text: str) -> Any:
        decimals: list[Decimal] = []
        value = _for_pydantic(exact.loads(text), Place.root(schema), decimals)
        # JSON cannot carry a Decimal. The schema has held the value to its types, so nothing needs to be strict.
        return adapter.validate_python(value, strict=False) if decimals else adapter.validate_json(exact.dumps(value))

    return TypedSchema(schema, read)


def _for_pydantic(value: Any, place: Place, decimals: list[Decimal]) -> Any:
    """Pydantic reads a JSON number into a Decimal by way of a float, but reads a string exactly.

    In a union with `str`, a string would stay one. There the number becomes a Decimal, and is noted in `decimals`.
    """
    if isinstance(value, dict):
        return {key: _for_pydantic(item, place.member(key), decimals) for key, item in value.items()}
    if isinstance(value, list):
        return [_for_pydantic(item, place.item(index), decimals) for index, item in enumerate(value)]
    if not isinstance(value, float):
        return value
    formats = [variant.all("format") for variant in place.variants if "string" in variant.types()]
    are_numbers = [each in (["python-decimal"], ["fraction"]) for each in formats]
    if formats and all(are_numbers):
        return repr(value)
    if any(are_numbers) and isinstance(value, exact.ExactFloat):
        decimals.append(Decimal(repr(value)))
        return decimals[-1]
    if place.wants_integers:
        return exact.as_integer(value)
    if math.isinf(value):
        raise ValueError(f"{value!r} is too large for a float.")
    return value


def _names_for(kind: Any) -> dict[str, Any]:
    inner = {name: value for each in get_args(kind) for name, value in _names_for(each).items()}
    return inner | names_around(kind) if isinstance(kind, type) else inner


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
            hints = get_type_hints(kind, localns=names_around(kind), include_extras=True)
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
