"""A function's signature and docstring as a tool's description, and JSON arguments as its Python arguments."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import is_dataclass
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from inspect import Parameter
from pathlib import PurePath
from types import SimpleNamespace
from typing import Annotated, Any, get_type_hints

from pydantic import BaseModel, ConfigDict, Field, WithJsonSchema, create_model
from pydantic.fields import FieldInfo

from yobu import exact
from yobu.errors import RequestError
from yobu.schema.tidying import described
from yobu.tools.docstrings import read_docstring
from yobu.tools.scopes import names_around
from yobu.tools.types import TypedSchema, admit_typed_dicts, typed_schema

_TYPED_DEFAULTS = (bool, Enum, Decimal, date, time, timedelta, PurePath, BaseModel)
_Number = Annotated[int | float, WithJsonSchema({"type": "number"})]
_NO_JSON_FORM = "it has no JSON form. Use a JSON type, Literal, Enum, date, dataclass, TypedDict or Pydantic model."
_NAME_IT = "Import or define it in the module, or call yobu.tool inside the function that defines it."


class Signature:
    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        # What a partial has bound, a key for instance, is neither shown to the model nor left for it to change.
        bound = function.keywords if isinstance(function, functools.partial) else {}
        given = function.func if isinstance(function, functools.partial) else function
        self.source = inspect.unwrap(given)
        self._names = names_around(given if inspect.isroutine(self.source) else self.source.__call__)
        self.name: str = getattr(self.source, "__name__", type(self.source).__name__)
        try:
            self._signature = inspect.signature(function)
        except ValueError as error:
            raise RequestError(f"Tool {self.name!r} has no signature. Wrap it in a function of your own.") from error
        self._parameters = [
            each
            for each in self._signature.parameters.values()
            if each.kind != each.VAR_KEYWORD and each.name not in bound
        ]
        self.description, notes = read_docstring(inspect.getdoc(self.source) or "", self._signature.parameters)
        self._typed = self._build_schema()
        self.schema = self._typed.schema
        properties = self.schema["properties"]
        for name in notes.keys() & properties.keys():
            properties[name] = described(properties[name], notes[name])

    @property
    def model(self) -> type[BaseModel]:
        """The parameters, as its fields."""
        return self._model(self._parameters)

    def call(self, arguments: dict[str, Any]) -> Any:
        values = self._typed.read(exact.dumps(arguments))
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
                    reason = f"{error}. {_NAME_IT}" if isinstance(error, NameError) else _NO_JSON_FORM
                    raise RequestError(
                        f"Tool {self.name!r} cannot take the parameter `{parameter}`: {reason}"
                    ) from error
            raise

    def _typed_schema(self, parameters: list[Parameter]) -> TypedSchema:
        return typed_schema(self._model(parameters), self._names)

    def _model(self, parameters: list[Parameter]) -> type[BaseModel]:
        fields: dict[str, Any] = {_field_name(parameter): self._field(parameter) for parameter in parameters}
        return create_model(self.name, __config__=ConfigDict(extra="forbid"), **fields)

    def _field(self, parameter: Parameter) -> tuple[Any, Any]:
        kind = _loose_type(parameter.default) if parameter.annotation is parameter.empty else self._resolve(parameter)
        default = ... if parameter.default is parameter.empty else parameter.default
        if parameter.kind == parameter.VAR_POSITIONAL:
            kind, default = tuple[kind, ...], ()  # type: ignore[valid-type]
        admit_typed_dicts(kind)
        return Annotated[kind, Field(alias=parameter.name)], default

    def _resolve(self, parameter: Parameter) -> Any:
        """One annotation at a time, so that a return type imported only for type checkers does no harm."""
        code = self.source if inspect.isroutine(self.source) else type(self.source).__call__
        holder = SimpleNamespace(__annotations__={"hint": parameter.annotation})
        own = type(parameter.default)  # which outlives the function that defined it
        names = {own.__name__: own} | getattr(code, "__globals__", {})
        return get_type_hints(holder, names, self._names, include_extras=True)["hint"]


def _field_name(parameter: Parameter) -> str:
    """Pydantic keeps names such as `schema`, `model_id` and `_x` for itself."""
    return f"argument_{parameter.name}"


def _loose_type(default: Any) -> Any:
    """What a default says of its parameter. `size=1` says "a number", not "a whole number"."""
    if isinstance(default, _TYPED_DEFAULTS) or is_dataclass(default):
        return type(default)
    if isinstance(default, int | float):
        return _Number
    if isinstance(default, list | tuple):
        kinds = {_loose_type(item) for item in default}
        item: Any = kinds.pop() if len(kinds) == 1 else Any
        return list[item] if isinstance(default, list) else tuple[item, ...]
    return type(default) if type(default) in (str, dict) else Any
