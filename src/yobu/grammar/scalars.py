"""Lexemes for strings and numbers. llguidance compiles the hard keywords; any that it refuses is relaxed alone."""

import json
import re
from functools import cache
from typing import Any

from llguidance import LLMatcher, LLTokenizer, regex_to_lark

from yobu import clock
from yobu.cache import Cache
from yobu.grammar.lark import ANY, without
from yobu.schema.variants import Variant

# Bounded, so that a number is always finite and a stuck model cannot write digits for ever.
INTEGER = "/-?(0|[1-9][0-9]{0,39})/"
NUMBER = r"/-?(0|[1-9][0-9]{0,39})(\.[0-9]{1,40})?([eE][+-]?([0-9]{1,2}|1[0-9]{2}))?/"

_HEX = "[0-9a-fA-F]"
# Any character may be escaped, or a model that starts on `\u` is pushed into nonsense. Surrogates come in pairs.
_UNICODE = rf"u([0-9a-cA-CefEF]{_HEX}{{3}}|[dD][0-7]{_HEX}{{2}}|[dD][89abAB]{_HEX}{{2}}\\u[dD][c-fC-F]{_HEX}{{2}})"
_NUMBER_KEYWORDS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf")
_CHECKED_FORMATS = re.compile(
    r"date|time|date-time|duration|(idn-)?(email|hostname)|ipv[46]|uuid|[ui]ri(-reference)?|uri-template|regex"
    r"|(relative-)?json-pointer"
)
_LONGEST_COUNTED = 2**31 - 1
_refusals: Cache[bool] = Cache(2 << 20, bytes_per_character=0)


def quoted(mark: str, low: int = 0, high: int | None = None) -> str:
    """A string between `mark`s, with JSON's escapes."""
    character = rf"[^{mark}\\\x00-\x1F]|\\([{mark}\\\/bfnrt]|{_UNICODE})"
    return f"/{mark}({character}){_times(low, high)}{mark}/"


def raw(variant: Variant, banned: list[str], relaxed: dict[str, None]) -> str:
    """The body of a string that is written as it is, without quotes or escapes, and so cannot contain `banned`."""
    low, high = variant.bounds("minLength", "maxLength")
    rules: list[tuple[str, str | None]] = [("maxLength", f"/(?s:.{_times(0, high)})/")] if high is not None else []
    rules += [("minLength", f"/(?s:.{_times(low, None)})/")] if low else []
    rules += [("pattern", _search(pattern)) for pattern in variant.all("pattern")]
    body = without(ANY, banned)
    for keyword, rule in rules:
        clock.check()
        if rule and not _refused(f"RAW\nRAW: {body} & {rule}"):
            body = f"{body} & {rule}"
        else:
            relaxed[keyword] = None
    if any(map(_reads_differently, variant.all("pattern"))):
        relaxed["pattern"] = None
    if checked_formats(variant):
        relaxed["format"] = None
    return body


def checked_formats(variant: Variant) -> list[str]:
    """Formats that validation knows. Any other is only a note."""
    return [name for name in variant.all("format") if _CHECKED_FORMATS.fullmatch(name)]


def constrained(kind: str, variant: Variant, relaxed: dict[str, None]) -> str | None:
    """A `%json` expression for a string or number that needs one."""
    if kind == "string":
        hard = [("pattern", pattern) for pattern in variant.all("pattern")]
        hard += [("format", name) for name in checked_formats(variant)]
        rules = hard and [(key, value) for key in ("minLength", "maxLength") for value in variant.all(key)] + hard
    else:
        rules = [(key, value) for key in _NUMBER_KEYWORDS for value in variant.all(key)]
    kept: list[dict[str, Any]] = []
    for keyword, value in rules:
        clock.check()
        fits = not isinstance(value, bool) and not _refused(_json(kind, [*kept, {keyword: value}]))
        if fits:
            kept.append({keyword: value})
        if not fits or _only_approximate(kind, keyword, value):
            relaxed[keyword] = None
    return _json(kind, kept) if kept else None


def _only_approximate(kind: str, keyword: str, value: Any) -> bool:
    """The grammar allows 29 February in any year, and 0.99999999999999999 rounds to 1."""
    if kind == "string":
        return (keyword == "format" and value != "uuid") or (keyword == "pattern" and _reads_differently(value))
    return kind == "number" and keyword not in ("minimum", "maximum")


def _reads_differently(pattern: str) -> bool:
    """Engines agree on literals, plain classes and counts, but not on what `.`, flags and most escapes match."""
    negates_an_escape = re.search(r"\[\^[^\]]*\\[wd]", pattern)
    escapes = set(re.findall(r"\\(.)", pattern))
    outline = _outline(pattern).replace("(?:", "(")
    return bool(negates_an_escape or any(map(str.isalpha, escapes - {"d", "w"})) or "." in outline or "(?" in outline)


def _outline(pattern: str) -> str:
    """The pattern with each escape and class as one letter."""
    return re.sub(r"\\.|\[(?:\\.|[^\]\\])*\]", "x", pattern)


def _json(kind: str, rules: list[dict[str, Any]]) -> str:
    return "%json " + json.dumps({"type": kind, "allOf": rules, "x-guidance": {"whitespace_flexible": False}})


def _refused(expression: str) -> bool:
    return _refusals.get(expression, lambda: _fails(expression))


def _fails(expression: str) -> bool:
    """Some lexemes compile, and only prove empty or too costly once they are used."""
    matcher = LLMatcher(_bytes_only(), f"start: {expression}", log_level=0)
    matcher.compute_bitmask()
    return matcher.is_error()


@cache
def _bytes_only() -> LLTokenizer:
    return LLTokenizer("byte")


def _search(pattern: str) -> str | None:
    """Texts in which `pattern` is found, unless its anchors are anywhere but round the whole."""
    outline = _outline(pattern)
    starts, ends = outline.startswith("^"), outline.endswith("$")
    if re.search(r"[$^]", outline[starts : len(outline) - ends]):
        return None
    level = 0
    for character in outline:
        level += (character == "(") - (character == ")")
        if character == "|" and level == 0 and (starts or ends):
            return None
    body = regex_to_lark(pattern[starts : len(pattern) - ends], "dw")
    return f"({'' if starts else ANY} /{body}/ {'' if ends else ANY})" if body else None


def _times(low: int, high: int | None) -> str:
    if high is None or high > _LONGEST_COUNTED:
        return f"{{{min(low, _LONGEST_COUNTED)},}}" if low else "*"
    return f"{{{low},{high}}}"
