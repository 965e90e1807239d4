"""Soft grounding: at each fork in a call, lean towards what the conversation supports. Nothing legal is forbidden."""

import functools
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from yobu.request import Request, Schema, ToolSpec
from yobu.turn.steering.position import Level, Position
from yobu.turn.terms import terms
from yobu.vocabulary import Vocabulary

Leaning = tuple[Sequence[int], float]

_FIGURE = re.compile(r"""(?<![\w.])\d+(?:,\d{3})*(?:\.\d+)?|(?<!\w)'[^']{1,60}'(?!\w)""", re.ASCII)


@dataclass(frozen=True)
class Grounding:
    """What each kind of evidence adds to a logit."""

    tool: float = 0.0  # for each word that only this tool shares with the question
    choice: float = 0.0  # for a value of an enum that is mentioned
    asked: float = 0.0  # for going on, while something that is mentioned has not been written
    unasked: float = 0.0  # against an optional argument or a further item that nothing mentions


class Grounder:
    def __init__(self, request: Request, weights: Grounding, vocabulary: Vocabulary) -> None:
        self._weights, self._vocabulary, self._tools = weights, vocabulary, request.callable_tools
        question = request.question
        self._said = set(terms(" ".join(message.content[-4000:] for message in request.messages[-8:])))
        self._asked = set(terms(question[-4000:]))
        self._figures = {figure.strip("'").replace(",", "").lower() for figure in _FIGURE.findall(question[-4000:])}
        self._position = Position({tool.name: tool.parameters for tool in self._tools})
        self._written = ""

    def __call__(self, written: str) -> Iterator[Leaning]:
        at, self._written = self._position, written
        at.follow(written)
        if len(at.levels) < 2:
            return
        level = at.levels[-1]
        if len(at.levels) == 2 and at.string is not None and level.in_value:
            if not at.names:  # for later calls, the words that a tool shares may be spent
                yield from self._among(self._relevance, at.string, self._weights.tool)
        elif len(at.levels) > 2 and level.is_object and not level.in_value:
            if at.string is not None:
                optional = {key: min(self._support(key, schema), 0) for key, schema in _unwritten(level, False)}
                yield from self._among(optional, at.string, self._weights.unasked)
        elif len(at.levels) > 2:
            if at.string is not None and (choices := _choices(level.inner)):
                yield from self._among({c: self._mentions(c) for c in choices}, at.string, self._weights.choice)
            yield from self._at_end_of_value(level, at.string)

    def _at_end_of_value(self, level: Level, string: str | None) -> Iterator[Leaning]:
        end = "" if string is None else '"'
        if not level.is_object:
            choices = _choices(level.inner)
            left = [choice for choice in choices if choice not in (*level.strings, string)]
            if left and any(map(self._mentions, choices)):
                yield from self._fork([f'{end}, "'], [f"{end}], ", f"{end}]}}}}"], any(map(self._mentions, left)) or -1)
            level, end = self._position.levels[-2], f"{end}]"
        if not level.is_object or any(_unwritten(level, True)):
            return
        # The token that ends a value also says what comes after it.
        next_key, next_call, last_call = end + ', "', end + "}}, {", end + "}}]"
        if supports := [self._support(key, schema) for key, schema in _unwritten(level, False)]:
            yield from self._fork([next_key], [next_call, last_call], max(supports))
        if level is self._position.levels[2] and self._unused_figures():
            yield from self._fork([next_call], [last_call], 1)

    def _fork(self, going_on: list[str], stopping: list[str], support: float) -> Iterator[Leaning]:
        weight = self._weights.asked if support > 0 else self._weights.unasked
        for texts, sign in ((going_on, 1), (stopping, -1)):
            yield list({first_token(self._vocabulary, text) for text in texts}), sign * support * weight / 2

    def _support(self, key: str, schema: Schema) -> float:
        """1 if the conversation asks for this optional argument, -1 if nothing hints at it, and otherwise 0."""
        if not self._relevance.get(self._position.names[-1]):  # no word in common: it may be in another language
            return 0
        written = set(terms(self._written))
        items = schema.get("items")
        choices = _choices(schema) + (_choices(items) if isinstance(items, dict) else [])
        if any(self._mentions(choice) and not written.issuperset(terms(choice)) for choice in choices):
            return 1
        unexplained = self._said - written
        if any(len(term) > 3 for term in unexplained.intersection(terms(key))):
            return 1
        hints = {term for term in terms(str(schema.get("description", ""))) if len(term) > 3}
        return 0 if hints & unexplained or self._unused_figures() else -1

    def _mentions(self, choice: str) -> bool:
        return bool(words := terms(choice)) and self._said.issuperset(words)

    def _unused_figures(self) -> bool:
        written = self._written.lower()
        return any(figure not in written for figure in self._figures)

    @functools.cached_property
    def _relevance(self) -> dict[str, float]:
        shared = {
            tool.name: {t for t in self._asked.intersection(terms(_words_of(tool))) if len(t) > 3 or not t.isascii()}
            for tool in self._tools
        }
        spread = Counter(term for found in shared.values() for term in found)
        return {name: sum(1 / spread[term] for term in found) for name, found in shared.items()}

    def _among(self, scores: dict[str, float], begun: str, weight: float) -> Iterator[Leaning]:
        """Each next token gets the score of the best text that it leads to."""
        best: dict[int, float] = {}
        for text, score in scores.items():
            if text.startswith(begun):
                token = first_token(self._vocabulary, text[len(begun) :] or '",')
                best[token] = max(score, best.get(token, score))
        return (([token], score * weight) for token, score in best.items() if score)


def _words_of(tool: ToolSpec) -> str:
    return " ".join([tool.name, tool.description, *tool.parameters.get("properties", {})])


def _choices(schema: Schema) -> list[str]:
    return [choice for choice in schema.get("enum", ())[:64] if isinstance(choice, str)]


def _unwritten(level: Level, required: bool) -> Iterator[tuple[str, Schema]]:
    for key, schema in level.schema.get("properties", {}).items():
        if key not in level.keys and (key in level.schema.get("required", ())) == required:
            yield key, schema if isinstance(schema, dict) else {}


@functools.lru_cache(4096)
def first_token(vocabulary: Vocabulary, text: str) -> int:
    return vocabulary.encode_plain(text, False)[0]
