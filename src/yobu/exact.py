"""JSON whose numbers keep their digits. A float holds 17 of them, and forgets the last zero of 19.90."""

import json
import re
import secrets
from collections.abc import Callable
from decimal import Decimal, InvalidOperation
from functools import partial
from typing import Any, Self

# Serialisers have no hook for numbers, so each goes through as a string that no one else can have written.
_MARK = secrets.token_hex(16)
_MARKED = re.compile(f'"{_MARK}([^"]*)"')


class ExactFloat(float):
    """A float that remembers how it was written, so that `Decimal(str(number))` is exact."""

    __slots__ = ("_text",)
    _text: str

    def __new__(cls, text: str) -> Self:
        number = super().__new__(cls, text)
        number._text = str(text)
        return number

    def __repr__(self) -> str:
        return self._text

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._text,)


def read_float(text: str) -> float:
    """A plain float wherever that loses nothing."""
    try:
        whole = repr(number := float(text)) == text or Decimal(text).as_tuple() == Decimal(repr(number)).as_tuple()
    except InvalidOperation:
        raise ValueError(f"The exponent of {text[:40]} is too large") from None
    return number if whole else ExactFloat(text)


def as_integer(number: float) -> int | float:
    """2.0 and 1e30 as ints, exactly. Any other number is left as it is."""
    value = Decimal(repr(number))
    return int(value) if value == value.to_integral_value() else number


def loads(text: str | bytes, **options: Any) -> Any:
    return json.loads(text, parse_float=read_float, **options)


def dumps(value: Any, **options: Any) -> str:
    return with_digits(partial(json.dumps, ensure_ascii=False, **options), value)


def with_digits(serialise: Callable[[Any], str], value: Any) -> str:
    """What `serialise` makes of `value`, but with each number as it was written."""
    return _MARKED.sub(r"\1", serialise(_marked(value))) if holds_exact(value) else serialise(value)


def holds_exact(value: Any) -> bool:
    if isinstance(value, dict):
        return any(map(holds_exact, value.values()))
    return any(map(holds_exact, value)) if isinstance(value, list | tuple) else isinstance(value, ExactFloat)


def _marked(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _marked(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_marked, value))
    return f"{_MARK}{value!r}" if isinstance(value, ExactFloat) else value
