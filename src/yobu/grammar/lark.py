"""Writes grammars in llguidance's Lark.

Its lexer is greedy and never backtracks, so of two lexemes that may start at one place, the one that lives longer
wins. Hence fixed text is always cut into the same small lexemes, and free text shares a lexeme with its closer.
"""

import json
import re
from collections.abc import Iterable

from llguidance import LLMatcher, LLParserLimits, LLTokenizer

from yobu import clock, limits
from yobu.syntax.dialect import WORD
from yobu.vocabulary import Vocabulary

ANY = "/(?s:.*)/"
NOTHING = '""'
_ROOM_FOR_COSTLY = 400_000  # characters; llguidance refuses a grammar with about three times as many
_ATOM = re.compile(rf'"(?:[^"\\]|\\.)*"|{WORD}+|.', re.DOTALL)


class Lark:
    """A grammar under construction. Methods take and return expressions; equal definitions share a name."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self._vocabulary = vocabulary
        self._lines: list[str] = []
        self._names: dict[tuple[str, str], str] = {}
        self._count = 0
        self._size = 0
        self._costly: set[str] = set()
        self._room = _ROOM_FOR_COSTLY

    def source(self, start: str) -> str:
        return "\n".join([f"start: {start}", *self._lines, ""])

    def new_name(self, stem: str) -> str:
        self._count += 1
        return f"{stem}_{self._count}"

    def define(self, name: str, body: str) -> None:
        clock.check()
        self._size += len(body)
        limits.check("characters in a compiled grammar", self._size)
        self._lines.append(f"{name}: {body}")

    def named(self, stem: str, body: str) -> str:
        """A rule or, when `stem` is in capitals, a lexeme."""
        if (stem, body) not in self._names:
            self._names[stem, body] = self.new_name(stem)
            self.define(self._names[stem, body], body)
        return self._names[stem, body]

    def affords(self, body: str) -> bool:
        """Whether there is room for one more large lexeme that could be done without. If so, the room is taken."""
        if body not in self._costly and len(body) <= self._room:
            self._costly.add(body)
            self._room -= len(body)
        return body in self._costly

    def markup(self, text: str) -> str:
        """A family's own text, in which control tokens count. It stops short of a token that ends the turn."""
        parts = []
        for index, piece in enumerate(self._vocabulary.control_pattern.split(text)):
            if index % 2 and self._vocabulary.controls[piece] in self._vocabulary.ends:
                break
            if piece:
                parts.append(f"<[{self._vocabulary.controls[piece]}]>" if index % 2 else plain(piece))
        return " ".join(parts) or NOTHING

    def then(self, body: str, closer: str) -> str:
        """Text that fits `body`, a lexeme's expression which cannot contain `closer`, and then `closer`."""
        spelled = self._vocabulary.control_pattern.split(closer)[0]
        lexeme = self.named("TEXT", f"({body}) {quote(spelled)}" if spelled else body)
        return f"{lexeme} {self.markup(closer[len(spelled) :])}"

    def is_spelled(self, marker: str) -> bool:
        """Whether the model writes `marker` in ordinary tokens."""
        return not self._vocabulary.control_pattern.search(marker)


def quote(text: str) -> str:
    return json.dumps(text)


def plain(text: str) -> str:
    """Fixed text, in which nothing is a control token."""
    return " ".join(map(quote, _ATOM.findall(text))) or NOTHING


def either(choices: Iterable[str]) -> str:
    return f"({' | '.join(dict.fromkeys(choices))})"


def but_not(body: str, texts: list[str]) -> str:
    return f"({body}) & ~{either(map(quote, texts))}" if texts else body


def without(body: str, anywhere: Iterable[str] = (), first: Iterable[str] = ()) -> str:
    """The texts of `body` that contain none of `anywhere` and, white space aside, start with none of `first`."""
    clauses = [f"({body})", *(_lacking(text) for text in anywhere if text)]
    clauses += [rf"~(/\s*/ {quote(text)} {ANY})" for text in first if text]
    return " & ".join(clauses)


def _lacking(text: str) -> str:
    """Texts that do not contain `text`. Beside a bound on length, a complement would use up the lexer's fuel."""
    if text[0] in text[1:]:
        return f"~({ANY} {quote(text)} {ANY})"
    first, *rest = (f"\\x{{{ord(character):x}}}" for character in text)
    # After each `first` comes a part of the rest, and then something that breaks it off.
    parts = [f"{''.join(rest[:size])}([^{first}{rest[size]}][^{first}]*)?" for size in range(len(rest))]
    return f"/[^{first}]*({first}({'|'.join(parts)}))*/" if parts else f"/[^{first}]*/"


def compile_error(source: str, tokenizer: LLTokenizer) -> str:
    """Why llguidance refuses a grammar, or "" if it does not."""
    refused, messages = LLMatcher.validate_grammar_with_warnings(
        source, tokenizer, limits=LLParserLimits(verbose_errors=False)
    )
    return messages[0] if refused else ""
