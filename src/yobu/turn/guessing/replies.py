"""Guesses whole calls and answers as values, and lets the family spell them."""

import math
import re
from collections.abc import Iterable, Iterator
from functools import cache, cached_property

from yobu.messages import Call
from yobu.prompt.profile import Profile
from yobu.request import JsonForm
from yobu.schema.places import Place
from yobu.syntax.dialect import JSON
from yobu.syntax.family import ReplySpec
from yobu.syntax.position import Position
from yobu.turn.guessing.candidates import Seen
from yobu.turn.guessing.values import LEAST_CHANCE, UNKNOWN, Completer, Guess, seen_in, shares
from yobu.turn.mentions import Mentions

_GIVEN_UP = re.compile(rf"""\[["']{UNKNOWN}.*|{UNKNOWN}.*""", re.DOTALL)
_REPEAT = 0.7  # that a model which repeats its call when it is done does so now
_ANOTHER_CALL = (0.12, 0.5, 0.85)  # by how many of the question's values are still unused
# Weights for the next call's tool: the last one, an earlier one, and a new one that fits the question best.
_SAME_TOOL, _EARLIER_TOOL, _NEW_TOOL = 1.0, 0.05, 3.0
_FLATTENING = 0.3  # the tool that fits best tends to be called first, so for later calls the fit counts for less
_TINY = 1e-9  # keeps an option that the text may yet leave as the only one
_UNFORCED_CLOSE = 3  # characters; once the closing markup has begun it is forced, and needs no logits

_Calls = tuple[list[Call], float]  # a reply's calls, and their chance


class Guesser:
    def __init__(self, spec: ReplySpec, mentions: Mentions, profile: Profile) -> None:
        self._request, self._family, self._mentions, self._profile = spec.request, spec.family, mentions, profile
        self._completer = Completer(mentions)
        self._place = cache(lambda name: Place.root(spec.request.tool(name).parameters))

    def guess(self, position: Position, written: str) -> Iterable[tuple[str, float]]:
        """Texts that may follow what is `written` since any reasoning, each with its chance."""
        request, trigger = self._request, self._family.trigger
        if position.part == "answer" and isinstance(request.form, JsonForm):
            return _following(written, self._answers(position, request.form))
        if not request.callable_tools or position.part == "reasoning":
            return ()
        if not written and request.choice == "auto" and request.just_answered:  # most models now answer in words
            return [(self._spell(list(request.just_answered[:1])), _REPEAT)] if self._profile.keeps_calling else ()
        if position.part != "calls" and not trigger.startswith(written):
            return ()
        section = written[max(written.find(trigger), 0) :]
        return _following(section, ((self._spell(calls), chance) for calls, chance in self._calls(position, section)))

    def _answers(self, position: Position, form: JsonForm) -> Iterator[tuple[str, float]]:
        if position.levels:
            guesses = self._completer.from_position(position, ())
        else:
            guesses = self._completer.value(Place.root(form.schema), "", Guess())
        return ((_GIVEN_UP.sub("", JSON.write(guess.value)), guess.chance) for guess in guesses)

    def _calls(self, position: Position, section: str) -> Iterator[_Calls]:
        calls, tool = position.calls, position.tool
        if tool is None:
            return self._go_on(calls, 1.0, section)
        if position.finished is not None:
            return self._go_on([*calls, Call(tool.name, position.finished, id="")], 1.0, section)
        if position.levels:
            return self._complete(calls, tool.name, self._completer.from_position(position, _seen(calls)))
        return self._new_call(calls, tool.name, 1.0)

    def _new_call(self, calls: list[Call], name: str, chance: float) -> Iterator[_Calls]:
        place, start = self._place(name), Guess({}, chance, _seen(calls))
        return self._complete(calls, name, self._completer.value(place, "", start) if place.keys else [start])

    def _complete(self, calls: list[Call], name: str, guesses: Iterable[Guess]) -> Iterator[_Calls]:
        for guess in guesses:
            longer = [*calls, Call(name, guess.value, id="")]
            yield from self._go_on(longer, guess.chance) if guess.whole else [(longer, guess.chance)]

    def _go_on(self, calls: list[Call], chance: float, section: str = "") -> Iterator[_Calls]:
        """Between calls: stop, or call one of the tools, as far as that agrees with the `section` that is written."""
        weights = self._next_tools(calls)
        if section:
            weights = {name: weight for name, weight in weights.items() if _agree(self._head(calls, name), section)}
        unsure = chance
        for name, share in shares(weights, chance):
            unsure -= share
            yield from self._new_call(calls, name, share) if name else [(calls, share)]
        if unsure > LEAST_CHANCE:
            yield [*calls, Call(UNKNOWN, {}, id="")], unsure

    def _next_tools(self, calls: list[Call]) -> dict[str, float]:
        """The chance of each tool coming next; "" is the end."""
        if not calls:
            return self._fit
        if not self._request.parallel or self._family.separator is None:
            return {"": 1.0}
        unused = self._mentions.unused(str([call.arguments for call in calls]))
        another = _ANOTHER_CALL[min(unused, len(_ANOTHER_CALL) - 1)]
        weights = {name: _NEW_TOOL * fit**_FLATTENING for name, fit in self._fit.items()}
        weights |= {call.name: _EARLIER_TOOL for call in calls} | {calls[-1].name: _SAME_TOOL}
        total = sum(weights.values())
        return {"": 1 - another} | {name: another * weight / total + _TINY for name, weight in weights.items()}

    @cached_property
    def _fit(self) -> dict[str, float]:
        """Each tool's weight as the first call, with 1 for the best."""
        tools = self._request.callable_tools
        scores = self._mentions.relevance() if len(tools) > 1 else {tools[0].name: 0.0}
        best = max(scores.values())
        return {name: math.exp(score - best) + _TINY for name, score in scores.items()}

    def _head(self, calls: list[Call], name: str) -> str:
        """The text up to the first key of a call of `name` after `calls`."""
        return self._spell([*calls, Call(name, {UNKNOWN: 0}, id="")] if name else calls)

    def _spell(self, calls: list[Call]) -> str:
        text = _GIVEN_UP.sub("", self._family.write(calls)).removesuffix(self._family.close[_UNFORCED_CLOSE:])
        return text[max(text.find(self._family.trigger), 0) :]


def _seen(calls: list[Call]) -> Seen:
    return tuple(pair for call in calls for pair in seen_in(call.arguments))


def _agree(first: str, second: str) -> bool:
    return first.startswith(second) or second.startswith(first)


def _following(written: str, guesses: Iterable[tuple[str, float]]) -> Iterable[tuple[str, float]]:
    """What each guess adds to the text. Those that the text has refuted leave their chance to the rest."""
    chances: dict[str, float] = {}
    refuted = 0.0
    for text, chance in guesses:
        if text.startswith(written):
            rest = text.removeprefix(written)
            chances[rest] = chances.get(rest, 0) + chance
        elif not written.startswith(text):
            refuted += chance
    return [(rest, min(1.0, chance / max(1 - refuted, LEAST_CHANCE))) for rest, chance in chances.items()]
