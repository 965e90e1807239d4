"""Lexemes for numbers in all their usual spellings. llguidance's own have no exponents, and hold bounds in floats."""

import math
import re
from decimal import Decimal

from yobu.grammar.lark import either
from yobu.schema.variants import Variant

# No number is cut short. One that never ends meets the parser's limit, which is an error.
_WHOLE = "(0|[1-9][0-9]*)"
_FRACTION = r"(\.[0-9]+)?"
_NUMBER = f"{_WHOLE}{_FRACTION}([eE][+-]?0?[0-9]{{1,3}})?"
_ZERO, _NOT_ZERO = "/[0.]+([eE].*)?/", "/[0.]*[1-9].*/"

# What stands before an exponent, by its power of ten: as in 0.5e3, 2.5e-4, 47e-6 and 100e6.
_MANTISSAS = {-1: r"0\.[1-9][0-9]*", **{power: f"[1-9][0-9]{{{power}}}{_FRACTION}" for power in range(3)}}
_BOUNDED_NUMBER = rf"{_WHOLE}{_FRACTION}|({'|'.join(_MANTISSAS.values())})[eE][+-]?0?[0-9]{{1,3}}"
# An integer may have as many decimals as its exponent takes back, as 2.5e6 has.
_DECIMALS = {0: r"(\.0+)?", **{size: rf"\.[0-9]{{{size}}}0*" for size in range(1, 10)}}
_SCALED = "|".join(rf"{decimals}[eE]\+?(0?[{size}-9]|[1-9][0-9]{{1,2}})" for size, decimals in _DECIMALS.items())
_INTEGER = rf"{_WHOLE}(\.0+)?|[1-9][0-9]*({_SCALED})"
_BOUNDED_INTEGER = rf"{_WHOLE}(\.0+)?|[1-9][0-9]{{0,2}}({_SCALED})"

BOUNDS = ("minimum", "exclusiveMinimum", "maximum", "exclusiveMaximum")
_LONGEST_BOUND = 400  # digits, when written out; the largest float has 309


def number(kind: str, variant: Variant, relaxed: dict[str, None]) -> str | None:
    """The body of a lexeme for a "number" or an "integer", or None if there is none within the bounds."""
    if any(kind == "number" or step != 1 for step in variant.all("multipleOf")):
        relaxed["multipleOf"] = None  # enforcing a multiple of 5 would turn 17 into 170
    low, above = _bound(kind, variant, "minimum", 1, relaxed)
    high, below = _bound(kind, variant, "maximum", -1, relaxed)
    spelled = _INTEGER if kind == "integer" else _NUMBER
    if low.is_infinite() and high.is_infinite():
        return f"/-?({spelled})/"
    if kind == "integer" and low == 1:
        low, above = Decimal(0), True
    if any(bound and bound.is_finite() for bound in (low, high)):  # a mere sign can be told in any spelling
        spelled = _BOUNDED_INTEGER if kind == "integer" else _BOUNDED_NUMBER
    positive = _magnitudes(spelled, (low, above), (high, below))
    negative = _magnitudes(spelled, max((high.copy_negate(), below), (Decimal(0), True)), (low.copy_negate(), above))
    signed = [rule for rule in (positive, negative and f'"-" {negative}') if rule]
    return either(signed) if signed else None


def spellings_of(value: int | float) -> str:
    """A part of a lexeme that matches one number, with or without an exponent or last zeros."""
    exact = Decimal(repr(value))
    size, power = exact.copy_abs(), exact.adjusted()
    forms = [_same_digits(size)]
    if size and (power < -2 or _digits(size).endswith("000")):
        forms.append(f"{_same_digits(_shifted(size, -power))}[eE]{_same_exponent(power)}")
    return f"/{'-' if exact < 0 else ''}({'|'.join(forms)})/"


def _bound(kind: str, variant: Variant, keyword: str, inward: int, relaxed: dict[str, None]) -> tuple[Decimal, bool]:
    """The tightest bound on one side, and whether it is itself left out."""
    exclusive = f"exclusive{keyword.title()}"
    bounds = [(Decimal(-inward * math.inf), False)]
    for part in variant.parts:
        for key in (keyword, exclusive):
            if type(stated := part.get(key)) is bool or not isinstance(stated, int | float):
                continue
            bound, left_out = Decimal(repr(stated)), key == exclusive or part.get(exclusive) is True  # as in draft 4
            if kind == "integer":
                nearest = math.ceil(bound) if inward > 0 else math.floor(bound)
                bound, left_out = Decimal(nearest + inward * (left_out and nearest == bound)), False
            if len(_digits(bound)) > _LONGEST_BOUND:
                relaxed[key] = None
            else:
                bounds.append((bound, left_out))
    return max(bounds, key=lambda each: (each[0] if inward > 0 else each[0].copy_negate(), each[1]))


def _magnitudes(spelled: str, lower: tuple[Decimal, bool], upper: tuple[Decimal, bool]) -> str | None:
    """Numbers without a sign, between two bounds."""
    (low, above), (high, below) = max(lower, (Decimal(0), False)), upper
    if low > high or (low == high and (above or below)):
        return None
    clauses = [f"/{spelled}/"]
    if low or above:
        clauses.append(_from(low, inclusive=not above))
    if high.is_finite():
        clauses.append(f"~{_from(high, inclusive=below)}" if high else _ZERO)
    return f"({' & '.join(clauses)})"


def _from(bound: Decimal, inclusive: bool) -> str:
    """Among well-spelled numbers without a sign, those from `bound` up."""
    if not bound:
        return _NOT_ZERO
    forms = [_digits_from(bound, inclusive)]
    for power, mantissa in _MANTISSAS.items():
        exponent = bound.adjusted() - power
        forms.append(f"{mantissa}[eE]{_exponents_above(exponent)}")
        forms.append(f"{_digits_from(_shifted(bound, -exponent), inclusive)}[eE]{_same_exponent(exponent)}")
    return f"/{'|'.join(forms)}/"


def _digits_from(bound: Decimal, inclusive: bool) -> str:
    """Numbers with no exponent, from `bound` up: longer, or higher at the first digit that differs, or going on."""
    text = _digits(bound)
    whole = len(text.partition(".")[0])
    forms = [f"[1-9][0-9]{{{whole},}}{_FRACTION}"]
    for at, digit in enumerate(text):
        if digit not in ".9":
            rest = f"[0-9]{{{whole - at - 1}}}{_FRACTION}" if at < whole else "[0-9]*"
            forms.append(f"{_literal(text[:at])}[{int(digit) + 1}-9]{rest}")
    forms.append(_literal(text if "." in text else f"{text}.") + "0*[1-9][0-9]*")
    return f"({'|'.join([*forms, _same_digits(bound)] if inclusive else forms)})"


def _exponents_above(exponent: int) -> str:
    if exponent >= 0:
        return rf"\+?0*{_digits_from(Decimal(exponent), inclusive=False)}"
    return rf"(\+?[0-9]+|-0*({'|'.join(map(str, range(-exponent)))}))"


def _same_exponent(exponent: int) -> str:
    sign = "-" if exponent < 0 else r"\+?" if exponent else "[+-]?"
    return f"{sign}0{{0,3}}{abs(exponent)}"


def _same_digits(size: Decimal) -> str:
    text = _digits(size)
    return _literal(text) + ("0*" if "." in text else r"(\.0+)?")


def _digits(value: Decimal) -> str:
    text = f"{value:f}"
    return text.rstrip("0").rstrip(".") if "." in text else text


def _literal(digits: str) -> str:
    return re.sub("0{6,}", lambda zeros: f"0{{{len(zeros[0])}}}", digits).replace(".", r"\.")


def _shifted(value: Decimal, places: int) -> Decimal:
    """Decimal's own arithmetic rounds to 28 digits."""
    sign, digits, exponent = value.as_tuple()
    return Decimal((sign, digits, int(exponent) + places))
