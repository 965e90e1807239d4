"""A request's own regular expression or grammar, checked and turned into an expression in Lark."""

import re

from llguidance import regex_to_lark

from yobu import limits
from yobu.errors import RequestError
from yobu.grammar import gbnf
from yobu.grammar.lark import NOTHING, compile_error
from yobu.vocabulary import Vocabulary

_LARK = re.compile(r"^[ \t]*(%llguidance\b|start[ \t]*:(?!:=))", re.MULTILINE)


def regex(pattern: str, vocabulary: Vocabulary) -> str:
    limits.check("characters in a regular expression", len(pattern))
    if (len(pattern) - len(pattern.rstrip("\\"))) % 2:
        raise RequestError("The regular expression ends with a backslash that escapes nothing.")
    body = regex_to_lark(_whole(pattern), "d")
    expression = f"/{body}/" if body else NOTHING
    _check("regular expression", f"start: {expression}", vocabulary)
    return expression


def grammar(source: str, vocabulary: Vocabulary) -> str:
    limits.check("characters in a grammar", len(source))
    source = _whole(source).removeprefix("\ufeff").replace("\r\n", "\n")
    try:
        source = source if _LARK.search(source) else gbnf.to_lark(source)
    except Exception as error:  # llguidance's reader of GBNF has no one class of errors
        raise RequestError(f"The grammar is neither Lark (with a `start` rule) nor GBNF: {error}") from None
    # llguidance compiles recursively, and a long enough chain of these overflows its stack and ends the process.
    limits.check("rules and groups in a grammar", sum(map(source.count, (":", "(", "[", "$ref"))))
    _check("grammar", source, vocabulary)
    return f"%lark {{\n{source}\n}}"


def _whole(text: str) -> str:
    if re.search("[\ud800-\udfff]", text):
        raise RequestError("A grammar or regular expression has half of a surrogate pair in it, which is not text.")
    return text


def _check(what: str, source: str, vocabulary: Vocabulary) -> None:
    if error := compile_error(source, vocabulary.guidance):
        raise RequestError(f"The {what} cannot be compiled: {error[:500].strip()}")
