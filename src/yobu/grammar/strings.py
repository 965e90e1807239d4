"""Lexemes for strings. Any rule that llguidance refuses is relaxed alone."""

from functools import cache

from llguidance import LLMatcher, LLTokenizer

from yobu import clock
from yobu.cache import Cache
from yobu.grammar.lark import ANY, either, without
from yobu.grammar.patterns import ESCAPED_WIDE, translate
from yobu.schema.formats import FORMATS
from yobu.schema.variants import Variant

_LONGEST_COUNTED = 2**31 - 1
_refusals: Cache[bool] = Cache(2 << 20, bytes_per_character=0)


def quoted(variant: Variant, marks: str, relaxed: dict[str, None]) -> str:
    """A string between any of `marks`, with JSON's escapes."""
    return either(_quoted(variant, mark, relaxed) for mark in marks)


def raw(variant: Variant, banned: list[str], relaxed: dict[str, None]) -> str:
    """The body of a string that is written as it is, without quotes or escapes, and so cannot contain `banned`."""
    low, high = variant.bounds("minLength", "maxLength")
    rules = [("maxLength", f"/(?s:.{_times(0, high)})/")] if high is not None else []
    rules += [("minLength", f"/(?s:.{_times(low, None)})/")] if low else []
    if any(name in FORMATS for name in variant.all("format")):
        relaxed["format"] = None
    return " & ".join(_usable([without(ANY, banned)], rules + _patterns(variant, "", relaxed), relaxed))


def _quoted(variant: Variant, mark: str, relaxed: dict[str, None]) -> str:
    low, high = variant.bounds("minLength", "maxLength")
    character = rf"[^{mark}\\\x00-\x1F]|\\[{mark}\\\/bfnrt]|\\u00[0-7][0-9a-fA-F]|{ESCAPED_WIDE}"
    counted = f"/{mark}({character}){_times(low, high)}{mark}/"
    rules = _patterns(variant, mark, relaxed)
    for name in filter(FORMATS.__contains__, variant.all("format")):
        if name != "uuid":  # no other shape is the whole rule: a date's allows 30 February
            relaxed["format"] = None
        if FORMATS[name].shape and (shape := translate(f"^({FORMATS[name].shape})$", mark)):
            rules.append(("format", shape.expression))
    clauses = _usable([counted] if low or high is not None else [], rules, relaxed)
    return f"({' & '.join(clauses or [counted])})"


def _patterns(variant: Variant, mark: str, relaxed: dict[str, None]) -> list[tuple[str, str]]:
    translations = [translate(pattern, mark) for pattern in variant.all("pattern")]
    if not all(each and each.exact for each in translations):
        relaxed["pattern"] = None
    return [("pattern", each.expression) for each in translations if each]


def _usable(clauses: list[str], rules: list[tuple[str, str]], relaxed: dict[str, None]) -> list[str]:
    """`clauses`, and each rule that llguidance can join to them."""
    for keyword, rule in rules:
        clock.check()
        if _refused(" & ".join([*clauses, rule])):
            relaxed[keyword] = None
        else:
            clauses = [*clauses, rule]
    return clauses


def _refused(body: str) -> bool:
    return _refusals.get(body, lambda: _fails(body))


def _fails(body: str) -> bool:
    """Some lexemes compile, and only prove empty or too costly once they are used."""
    matcher = LLMatcher(_bytes_only(), f"start: TEXT\nTEXT: {body}", log_level=0)
    matcher.compute_bitmask()
    return matcher.is_error()


@cache
def _bytes_only() -> LLTokenizer:
    return LLTokenizer("byte")


def _times(low: int, high: int | None) -> str:
    if high is None or high > _LONGEST_COUNTED:
        return f"{{{min(low, _LONGEST_COUNTED)},}}" if low else "*"
    return f"{{{low},{high}}}"
