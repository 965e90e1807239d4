"""Soft grounding: at each fork in a call, lean towards what the conversation supports. Nothing legal is forbidden."""

import functools
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from yobu.request import Request, Schema, ToolSpec
from yobu.turn.mentions import Mentions
from yobu.turn.steering.position import Level, Position
from yobu.turn.terms import asked_in, said_in, terms
from yobu.vocabulary import Vocabulary

Leaning = tuple[Sequence[int], float]

_NEGATIONS = set(terms("no not non don never without exclude excluding ignore disable off"))
_LIST_END = re.compile(r"""['"]?[.?!\]](?!\w)""")


@dataclass(frozen=True)
class Grounding:
    """What each kind of evidence adds to a logit."""

    tool: float = 0.0  # for each word that only this tool shares with the question
    choice: float = 0.0  # for a value of an enum that is mentioned
    asked: float = 0.0  # for going on, while something that is mentioned has not been written
    unasked: float = 0.0  # against an optional argument or a further item that nothing mentions
    later_tool: float = 0.0  # like `tool`, after the first call, for words that no earlier tool had
    calls: float = 0.0  # for another call while much of the question is unused, and against one when nothing is


class Grounder:
    def __init__(self, request: Request, weights: Grounding, vocabulary: Vocabulary) -> None:
        self._weights, self._vocabulary, self._tools = weights, vocabulary, request.callable_tools
        self._said = said_in(request)
        self._asked = asked_in(request)
        self._english = all(map(str.isascii, self._asked))
        self._mentioned = Mentions(request.question)
        self._position = Position({tool.name: tool.parameters for tool in self._tools})
        self._written = ""

    def __call__(self, written: str) -> Iterator[Leaning]:
        at, self._written = self._position, written
        at.follow(written)
        if len(at.levels) < 2:
            return
        level = at.levels[-1]
        if len(at.levels) == 2 and at.string is not None and level.in_value:
            weight = self._weights.later_tool if at.names else self._weights.tool
            yield from self._among(self._relevance(at.names), at.string, weight)
        elif len(at.levels) > 2 and level.is_object and not level.in_value:
            if at.string is not None:
                optional = {key: min(self._support(key, schema), 0) for key, schema in _unwritten(level, False)}
                yield from self._among(optional, at.string, self._weights.unasked)
        elif len(at.levels) > 2:
            if at.string is not None and (choices := _choices(level.inner)):
                fresh = {c: self._mentions(c) and (level.is_object or c not in level.strings) for c in choices}
                yield from self._among(fresh, at.string, self._weights.choice)
            if level.is_object and level.inner.get("type") == "boolean" and written.endswith(":"):
                named = self._asked.intersection(term for term in terms(level.keys[-1]) if len(term) > 3)
                if named and not self._asked & _NEGATIONS:
                    yield [first_token(self._vocabulary, " true")], self._weights.choice
            yield from self._at_end_of_value(level, at.string)

    def _at_end_of_value(self, level: Level, string: str | None) -> Iterator[Leaning]:
        end = "" if string is None else '"'
        if not level.is_object:
            if string:
                yield from self._fork([f'{end}, "'], [f"{end}], ", f"{end}]}}}}"], self._more_items(level, string))
            level, end = self._position.levels[-2], f"{end}]"
        if not level.is_object or any(_unwritten(level, True)):
            return
        # The token that ends a value also says what comes after it.
        next_key, next_call, last_call = end + ', "', end + "}}, {", end + "}}]"
        if supports := [self._support(key, schema) for key, schema in _unwritten(level, False)]:
            yield from self._fork([next_key], [next_call, last_call], self._weighed(max(supports)))
        if level is self._position.levels[2]:
            left = self._left_to_do()
            yield (
                [first_token(self._vocabulary, last_call if left > 0 else next_call)],
                -abs(left) * self._weights.calls,
            )

    def _more_items(self, level: Level, item: str) -> float:
        """A list goes on while the question's own list does."""
        choices = _choices(level.inner)
        if item in level.strings and self._mentioned.text.count(item) <= level.strings.count(item):
            return self._weighed(-level.strings.count(item) - 1)
        if any(map(self._mentions, choices)):
            left = any(self._mentions(choice) for choice in choices if choice not in (*level.strings, item))
            return self._weighed(1 if left else -2)
        after = self._mentioned.text.partition(item)[2]
        return self._weighed(-1) if _LIST_END.match(after) else 0

    def _weighed(self, support: float) -> float:
        return support * (self._weights.asked if support > 0 else self._weights.unasked)

    def _fork(self, going_on: list[str], stopping: list[str], lead: float) -> Iterator[Leaning]:
        for texts, sign in ((going_on, 1), (stopping, -1)):
            yield list({first_token(self._vocabulary, text) for text in texts}), sign * lead / 2

    def _support(self, key: str, schema: Schema) -> float:
        """1 if the conversation asks for this optional argument, -1 if nothing hints at it, and otherwise 0."""
        if not self._shared.get(self._position.names[-1]):  # no word in common: it may be in another language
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
        return 0 if hints & unexplained or self._mentioned.unused(self._written) else -1

    def _mentions(self, choice: str) -> bool:
        return bool(words := terms(choice)) and self._said.issuperset(words)

    def _left_to_do(self) -> float:
        """1 if much of the question is in no call yet, and -1 if nothing is."""
        if not any(self._shared.values()):
            return 0
        fresh = self._relevance(self._position.names)
        left = self._mentioned.unused(self._written) + max(0, max(fresh.values()) - 0.5) / 1.5
        return min(1, left - 1)

    def _relevance(self, called: Sequence[str]) -> dict[str, float]:
        """How many of the question's words each tool has, a word that several have counting for less."""
        spent = {term for name in called for term in self._shared.get(name, ())}
        spread = Counter(term for found in self._shared.values() for term in found)
        # Latin letters amid another script are often all that the question and the right tool have in common.
        worth = {term: (2 if term.isascii() and not self._english else 1) / count for term, count in spread.items()}
        return {name: sum(worth[term] for term in found - spent) for name, found in self._shared.items()}

    @functools.cached_property
    def _shared(self) -> dict[str, set[str]]:
        # Short English words say little, but amid another script even an "x" is a clue.
        telling = {term for term in self._asked if len(term) > 3 or not self._english}
        return {tool.name: telling.intersection(terms(_words_of(tool))) for tool in self._tools}

    def _among(self, scores: Mapping[str, float], begun: str, weight: float) -> Iterator[Leaning]:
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
