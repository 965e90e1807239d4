"""Soft grounding: at each fork in a call, lean towards what the conversation supports. Nothing legal is forbidden."""

import re
from collections.abc import Iterable, Iterator, Mapping
from functools import cache

from yobu.generator import Leaning
from yobu.messages import Call
from yobu.prompt.profile import Grounding
from yobu.schema.places import Place
from yobu.syntax.family import ReplySpec
from yobu.syntax.position import Level, Position
from yobu.turn.mentions import Mentions
from yobu.turn.terms import terms
from yobu.vocabulary import Vocabulary

_LIST_END = re.compile(r"""['"]?[.?!\]](?!\w)""")
_TELLING = 4  # letters; shorter words say little
_MOST_CHOICES = 64
_BY_CHANCE, _WORDS_FOR_A_CALL = 0.5, 1.5  # words that a tool shares with any question, and that then ask for a call
_MARK, _NUMBER = "\ue000", 987654321  # stand for a string and for any other value


class Grounder:
    def __init__(self, spec: ReplySpec, mentions: Mentions, weights: Grounding, vocabulary: Vocabulary) -> None:
        self._family, self._mentions, self._weights = spec.family, mentions, weights
        self._first_token = cache(vocabulary.first_token)
        self._relevance = cache(mentions.relevance)

    def leanings(self, position: Position, written: str) -> Iterator[Leaning]:
        called = frozenset(call.name for call in position.calls)
        if position.name is not None:
            weight = self._weights.later_tool if called else self._weights.tool
            yield from self._among(self._relevance(called), position.name, weight)
        if not position.levels or position.tool is None:
            return
        level, in_string = position.levels[-1], position.scalar == "string"
        # With no word in common, the question may be in another language, and then its silence says nothing.
        readable = self._relevance(frozenset())[position.tool.name] > 0
        if level.step is None:
            if in_string and readable:  # a key
                hinted = {key: min(self._support(key, level, written), 0) for key in _optional(level)}
                yield from self._among(hinted, position.partial, self._weights.unasked)
            return
        if in_string:
            taken = level.value if isinstance(level.value, list) else []
            fresh = {choice: self._is_said(choice) and choice not in taken for choice in _choices(level.inner)}
            yield from self._among(fresh, position.partial, self._weights.choice)
        if isinstance(level.value, list) and in_string and position.partial:
            ends = [self._after_value([_MARK], "key"), self._after_value([_MARK], "end")]
            yield from self._fork(['", "'], ends, self._more_items(level, position.partial))
        if readable:
            yield from self._at_end_of_argument(position, written, called | {position.tool.name})

    def _at_end_of_argument(self, position: Position, written: str, called: frozenset[str]) -> Iterator[Leaning]:
        """The token that ends a value also says what comes after it."""
        arguments, *inner = position.levels
        in_plain_list = len(inner) == 1 and isinstance(inner[0].value, list)
        if (inner and not in_plain_list) or arguments.place.required - {*arguments.value, arguments.key}:
            return
        value: object = _MARK if position.scalar == "string" else _NUMBER
        key, call, end = (self._after_value([value] if inner else value, then) for then in ("key", "call", "end"))
        if supports := [self._support(other, arguments, written) for other in _optional(arguments)]:
            yield from self._fork([key], [call, end], self._weighed(max(supports)))
        words_left = max(0, max(self._relevance(called).values()) - _BY_CHANCE)
        left_to_do = min(1, self._mentions.unused(written) + words_left / _WORDS_FOR_A_CALL - 1)  # from -1 to 1
        yield [self._first_token(end if left_to_do > 0 else call)], -abs(left_to_do) * self._weights.calls

    def _after_value(self, value: object, then: str) -> str:
        """How the family goes on from the last character of a value, to another key, another call or the end."""
        calls = [Call("f", {"a": value} | ({"b": 0} if then == "key" else {}))] * (2 if then == "call" else 1)
        text = self._family.write(calls)
        return text.partition(_MARK if _MARK in text else str(_NUMBER))[2]

    def _more_items(self, level: Level, item: str) -> float:
        """A list goes on while the question's own list does."""
        question, written = self._mentions.question, list(level.value)
        if item in written and question.count(item) <= written.count(item):
            return self._weighed(-written.count(item) - 1)
        if said := [choice for choice in _choices(level.inner) if self._is_said(choice)]:
            return self._weighed(1 if any(choice not in (*written, item) for choice in said) else -2)
        return self._weighed(-1) if _LIST_END.match(question.partition(item)[2]) else 0

    def _support(self, key: str, level: Level, written: str) -> int:
        """1 if the conversation asks for this optional argument, -1 if nothing hints at it, and otherwise 0."""
        place, used = level.place.member(key), set(terms(written))
        unexplained = {term for term in self._mentions.said - used if len(term) >= _TELLING}
        choices = _choices(place) + (_choices(place.item(0)) if place.kind == "array" else [])
        if any(self._is_said(choice) and not used.issuperset(terms(choice)) for choice in choices):
            return 1
        if unexplained.intersection(terms(key)):
            return 1
        return 0 if unexplained.intersection(terms(place.description)) or self._mentions.unused(written) else -1

    def _is_said(self, choice: str) -> bool:
        return bool(words := terms(choice)) and self._mentions.said.issuperset(words)

    def _weighed(self, support: float) -> float:
        return support * (self._weights.asked if support > 0 else self._weights.unasked)

    def _fork(self, going_on: Iterable[str], stopping: Iterable[str], lead: float) -> Iterator[Leaning]:
        yield list(set(map(self._first_token, going_on))), lead / 2
        yield list(set(map(self._first_token, stopping))), -lead / 2

    def _among(self, scores: Mapping[str, float], begun: str, weight: float) -> Iterator[Leaning]:
        """Each next token gets the score of the best text that it leads to."""
        best: dict[int, float] = {}
        for text, score in scores.items():
            if text.startswith(begun):
                token = self._first_token(text.removeprefix(begun) or self._after_value(_MARK, "key"))
                best[token] = max(score, best.get(token, score))
        return (([token], score * weight) for token, score in best.items() if score)


def _choices(place: Place) -> list[str]:
    return [choice for choice in place.choices[:_MOST_CHOICES] if isinstance(choice, str)]


def _optional(level: Level) -> list[str]:
    """The optional keys that are still to be had."""
    taken = {*level.value, level.key, *level.place.required}
    return [key for key in level.place.keys if key not in taken]
