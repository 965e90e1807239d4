"""A schema's pattern as part of a lexeme. It may match more than the validator's reading does, but never less.

The validator is asked which ASCII characters each class takes, so the two cannot disagree about those. The characters
are then spelled as the string has them: raw, or between quotation marks with their escapes.
"""

import json
import re
from dataclasses import dataclass
from functools import lru_cache

import jsonschema_rs

from yobu import clock
from yobu.schema.patterns import UNICODE, as_written

_HEX = "[0-9a-fA-F]"
_PAIR = rf"[dD][89abAB]{_HEX}{{2}}\\u[dD][c-fC-F]{_HEX}{{2}}"
# Any character may be escaped, or a model that starts on `\u` is pushed into nonsense. Surrogates come in pairs.
ESCAPED_WIDE = (
    rf"\\u(00[89a-fA-F]{_HEX}|0[1-9a-fA-F]{_HEX}{{2}}|[1-9a-cA-CefEF]{_HEX}{{3}}|[dD][0-7]{_HEX}{{2}}|{_PAIR})"
)
_WIDE = r"[^\x00-\x7F]"
_TOKEN = re.compile(
    r"""(?P<open>\((?!\?)|\(\?:|\(\?P?<\w+>)
      | (?P<count>[*+?]|\{\d+(,\d*)?\})\??
      | (?P<sign>[)|])
      | (?P<start>\^|\\A) | (?P<end>\$|\\z) | (?P<boundary>\\[bB])
      | (?P<beyond>\(\?|\\[1-9k<>])
      | (?P<atom>\[\^?(\\.|\[:\w+:\]|[^\]\\])+\] | \\[pPxu]\{[^}]*\} | \\(u\w{4}|x\w{2}|[pPc]\w|.) | .)""",
    re.VERBOSE | re.DOTALL,
)


@dataclass(frozen=True)
class Translation:
    expression: str
    exact: bool


def translate(pattern: str, mark: str = "") -> Translation | None:
    """Strings in which `pattern` is found, between `mark`s or raw. None for look-around, back-references and such."""
    in_unicode, text = pattern.startswith(UNICODE), as_written(pattern)
    flags = found[0] if (found := re.match(r"\(\?[is]+\)", text)) else ""
    anything = _characters(r"[\s\S]", "", False, mark)
    assert anything
    exact, parts = True, []
    for branch in _branches(list(_TOKEN.finditer(text, len(flags)))):
        kinds = [token.lastgroup for token in branch]
        starts, ends = kinds[:1] == ["start"], kinds[-1:] == ["end"]
        pieces = [] if starts else [f"{anything.expression}*"]
        for token in branch[starts : len(branch) - ends]:
            clock.check()
            if not (piece := _piece(token, flags, in_unicode, mark)):
                return None
            pieces.append(piece.expression)
            exact &= piece.exact
        parts.append("".join(pieces) + ("" if ends else f"{anything.expression}*"))
    return Translation(f"/{mark}({'|'.join(parts)}){mark}/", exact)


def _branches(tokens: list[re.Match[str]]) -> list[list[re.Match[str]]]:
    """The alternatives at the top, each of which has its own anchors."""
    branches: list[list[re.Match[str]]] = [[]]
    level = 0
    for token in tokens:
        level += (token.lastgroup in ("open", "beyond") and token[0][0] == "(") - (token[0] == ")")
        if token[0] == "|" and level == 0:
            branches.append([])
        else:
            branches[-1].append(token)
    return branches


def _piece(token: re.Match[str], flags: str, in_unicode: bool, mark: str) -> Translation | None:
    match token.lastgroup:
        case "atom":
            return _characters(token[0], flags, in_unicode, mark)
        case "open":
            return Translation("(", True)
        case "count" | "sign":
            return Translation(token["count"] or token["sign"], True)
        case "start" | "end" | "boundary":
            return Translation("()", False)
    return None


@lru_cache(maxsize=1024)
def _characters(atom: str, flags: str, in_unicode: bool, mark: str) -> Translation | None:
    """One character of a literal, an escape or a class."""
    if atom.isalnum() and atom.isascii() and not flags:
        return Translation(atom, True)
    if atom.startswith("[") and "[" in re.sub(r"\\.|\[:\w+:\]", "", atom[1:]):
        return None  # engines disagree on whether that opens an inner class
    options = jsonschema_rs.FancyRegexOptions(syntax="engine" if in_unicode else "ecma262")
    try:
        checker = jsonschema_rs.validator_for({"pattern": f"{flags}^{atom}$"}, pattern_options=options)
    except ValueError:
        return None
    narrow = [character for character in map(chr, range(128)) if checker.is_valid(character)]
    if atom == "." and "\r" not in narrow:  # most engines take it, so a text that has it is refused whole
        narrow.append("\r")
    wide, exact = _beyond_ascii(atom, flags, in_unicode)
    forms = [*_spelled(narrow, mark), *([wide] if wide else [])]
    if mark and wide and wide != r"\p{Nd}":  # no one escapes digits
        forms.append(ESCAPED_WIDE)
        exact &= wide == _WIDE
    return Translation(f"({'|'.join(forms)})", exact) if forms else None


def _beyond_ascii(atom: str, flags: str, in_unicode: bool) -> tuple[str, bool]:
    """A class of the other characters that `atom` may match, and whether it matches just those."""
    letters = set(re.findall(r"\\(.)", atom))
    if atom == r"[\s\S]" or (atom == "." and in_unicode):
        return _WIDE, True
    # JSON Schema's `\w` is ASCII, but Zoë must be refused whole, not cut to Zo.
    if atom == "." or letters & set("wWsSD"):
        return (rf"[{atom}&&{_WIDE}]" if in_unicode and not flags else _WIDE), False
    negated, has_wide_digits = atom.startswith("[^"), in_unicode and "d" in letters
    if atom.isascii() and not letters & set("pPux"):
        if negated:
            return _WIDE, not has_wide_digits and "i" not in flags
        return (r"\p{Nd}" if has_wide_digits else ""), True
    if "i" in flags or "d" in letters:
        return _WIDE, False
    return f"[{atom}&&{_WIDE}]".replace("\\/", "/").replace("/", r"\x2F"), True


def _spelled(characters: list[str], mark: str) -> list[str]:
    escaped = [each for each in characters if mark and (each < " " or each in (mark, "\\"))]
    forms = [_class([each for each in characters if each not in escaped])]
    letters = [each if each >= " " else json.dumps(each)[2] for each in escaped]
    letters = [letter for letter in letters if letter != "u"] + (["/"] if mark and "/" in characters else [])
    forms.append(_class(letters) and rf"\\{_class(letters)}")
    controls = [f"{ord(each):02x}" for each in escaped if each < " "]
    forms.append(rf"\\u00(?i:{'|'.join(controls)})" if controls else "")
    return [form for form in forms if form]


def _class(characters: list[str]) -> str:
    codes = set(map(ord, characters))
    firsts = sorted(code for code in codes if code - 1 not in codes)
    lasts = sorted(code for code in codes if code + 1 not in codes)
    ranges = "".join(rf"\x{first:02X}-\x{last:02X}" for first, last in zip(firsts, lasts, strict=True))
    return ranges and f"[{ranges}]"
