"""A function's signature and docstring as a tool's description, and JSON arguments as its Python arguments."""

import functools
import inspect
import json
from collections.abc import Callable
from dataclasses import is_dataclass
from datetime import date, time, timedelta
from enum import Enum
from inspect import Parameter
from pathlib import PurePath
from types import SimpleNamespace
from typing import Annotated, Any, get_type_hints

import docstring_parser
from pydantic import BaseModel, ConfigDict, Field, WithJsonSchema, create_model
from pydantic.fields import FieldInfo

from yobu.errors import RequestError
from yobu.tools.types import TypedSchema, admit_typed_dicts, typed_schema

_Number = Annotated[int | float, WithJsonSchema({"type": "number"})]


class Signature:
    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        # What a partial has bound, a key for instance, is neither shown to the model nor left for it to change.
        bound = function.keywords if isinstance(function, functools.partial) else {}
        self._source = inspect.unwrap(function.func if isinstance(function, functools.partial) else function)
        self.name: str = getattr(self._source, "__name__", type(self._source).__name__)
        try:
            self._signature = inspect.signature(function)
        except ValueError as error:
            raise RequestError(f"Tool {self.name!r} has no signature. Wrap it in a function of your own.") from error
        self._parameters = [
            each
            for each in self._signature.parameters.values()
            if each.kind != each.VAR_KEYWORD and each.name not in bound
        ]
        docstring = docstring_parser.parse(inspect.getdoc(self._source) or "")
        self.description = (docstring.description or "").strip()
        self._notes = {each.arg_name.lstrip("*"): each.description for each in docstring.params}
        self._typed = self._build_schema()
        self.schema = self._typed.schema
        for name, note in self._notes.items():
            if note and name in self.schema["properties"]:
                self.schema["properties"][name]["description"] = " ".join(note.split())

    def call(self, arguments: dict[str, Any]) -> Any:
        values = self._typed.read(json.dumps(arguments))
        bound = self._signature.bind_partial()
        for parameter in self._parameters:
            if parameter.name in arguments or isinstance(parameter.default, FieldInfo):
                bound.arguments[parameter.name] = getattr(values, _field_name(parameter))
        bound.apply_defaults()  # the function's own objects, where Pydantic would hand it copies
        return self._function(*bound.args, **bound.kwargs)

    def _build_schema(self) -> TypedSchema:
        try:
            return self._typed_schema(self._parameters)
        except Exception:
            for parameter in self._parameters:
                try:
                    self._typed_schema([parameter])
                except Exception as error:
                    reason = error if isinstance(error, NameError) else "it has no JSON form"
                    raise RequestError(
                        f"Tool {self.name!r} cannot take the parameter `{parameter}`: {reason}. Use a JSON type, "
                        "Literal, Enum, date, dataclass, TypedDict or Pydantic model."
                    ) from error
            raise

    def _typed_schema(self, parameters: list[Parameter]) -> TypedSchema:
        fields: dict[str, Any] = {_field_name(parameter): self._field(parameter) for parameter in parameters}
        return typed_schema(create_model(self.name, __config__=ConfigDict(extra="forbid"), **fields))

    def _field(self, parameter: Parameter) -> tuple[Any, Any]:
        kind = _loose_type(parameter.default) if parameter.annotation is parameter.empty else self._resolve(parameter)
        default = ... if parameter.default is parameter.empty else parameter.default
        if parameter.kind == parameter.VAR_POSITIONAL:
            kind, default = tuple[kind, ...], ()  # type: ignore[valid-type]
        admit_typed_dicts(kind)
        return Annotated[kind, Field(alias=parameter.name)], default

    def _resolve(self, parameter: Parameter) -> Any:
        """One annotation at a time, so that a return type imported only for type checkers does no harm."""
        code = self._source if inspect.isroutine(self._source) else type(self._source).__call__
        holder = SimpleNamespace(__annotations__={"hint": parameter.annotation})
        return get_type_hints(holder, getattr(code, "__globals__", {}), include_extras=True)["hint"]


def _field_name(parameter: Parameter) -> str:
    """Pydantic keeps names such as `schema`, `model_id` and `_x` for itself."""
    return f"argument_{parameter.name}"


def _loose_type(default: Any) -> Any:
    """What a default says of its parameter. `size=1` says "a number", not "a whole number"."""
    if isinstance(default, bool | Enum | date | time | timedelta | PurePath | BaseModel) or is_dataclass(default):
        return type(default)
    if isinstance(default, int | float):
        return _Number
    if isinstance(default, list | tuple):
        kinds = {_loose_type(item) for item in default}
        item: Any = kinds.pop() if len(kinds) == 1 else Any
        return list[item] if isinstance(default, list) else tuple[item, ...]
    return type(default) if type(default) in (str, dict) else Any
