"""Guesses whole calls as values, and lets the format spell them."""

import json
import math
import re
from collections import Counter
from collections.abc import Iterator
from functools import cached_property

from pydantic_core import from_json

from yobu.events import ArgumentDelta, CallEnd, CallStart
from yobu.format import Format
from yobu.generator import Guess
from yobu.messages import Call
from yobu.prompt.prompter import Prompt
from yobu.request import Request, Schema
from yobu.turn.guessing.values import LEAST_CHANCE, UNKNOWN, Partial, Walk, scalars
from yobu.turn.mentions import Mentions, Seen
from yobu.turn.steering import on_trial
from yobu.turn.terms import terms

_GIVEN_UP = re.compile(rf"""\[["']{UNKNOWN}.*|{UNKNOWN}.*""", re.DOTALL)


def guesser(request: Request, prompt: Prompt, format: Format) -> Guess | None:
    if request.callable_tools:
        return _CallGuesser(request, prompt, format, Mentions(request.question))
    if request.schema is not None:
        return _answer_guesser(request.schema, Mentions(request.question))
    return None


def _answer_guesser(schema: Schema, mentions: Mentions) -> Guess:
    def guess(written: str) -> Iterator[tuple[str, float]]:
        for found in Walk(schema, written, mentions).value(schema, "", Partial()):
            if found.text.startswith(written):
                yield _GIVEN_UP.sub("", found.text[len(written) :]), found.chance

    return guess


class _CallGuesser:
    def __init__(self, request: Request, prompt: Prompt, format: Format, mentions: Mentions) -> None:
        self._request, self._format, self._mentions = request, format, mentions
        self._tools = {tool.name: tool for tool in request.callable_tools}
        self._parser = format.parser(request, prompt)
        self._parsed = 0
        self._calls: list[Call] = []
        self._name: str | None = None  # of the call that is open
        self._arguments = ""

    def __call__(self, written: str) -> list[tuple[str, float]]:
        self._follow(written)
        if not written and self._request.choice == "auto" and (made := self._request.calls_so_far):
            # After results, most models answer; one that is on trial most often repeats its call.
            return [(self._spell(made[:1]), 0.7)] if on_trial(self._request, self._format) else []
        trigger = self._format.family.trigger
        start = written.find(trigger)
        if start < 0 and not trigger.startswith(written):
            return []
        section = written[max(start, 0) :]
        guesses: dict[str, float] = {}
        if self._name:
            # The parser holds back unfinished keys and numbers. Where the model writes JSON, its text has them.
            head = self._head(self._calls, self._name)
            begun = section[len(head) - 2 :] if head.endswith('{"') else self._arguments
            guessed = self._finish(self._calls, self._name, begun, section, 1.0)
        else:
            guessed = self._go_on(self._calls, section, 1.0)
        for calls, chance in guessed:
            text, close = self._spell(calls), self._format.family.close
            if close and text.endswith(close):
                text = text.removesuffix(close[3:])  # once it has begun it is forced, and needs no logits
            if text.startswith(section):
                guesses[text[len(section) :]] = guesses.get(text[len(section) :], 0) + chance
        return list(guesses.items())

    def _follow(self, written: str) -> None:
        for event in self._parser.feed(written[self._parsed :]):
            match event:
                case CallStart(name=name):
                    self._name, self._arguments = name, ""
                case ArgumentDelta(text=text):
                    self._arguments += text
                case CallEnd(call=call):
                    self._name = None
                    self._calls.append(call)
        self._parsed = len(written)

    def _finish(
        self, calls: list[Call], name: str, begun: str, section: str, chance: float
    ) -> Iterator[tuple[list[Call], float]]:
        """Ways to finish an open call, and what may follow it."""
        schema = self._tools[name].parameters
        for found in Walk(schema, begun, self._mentions).value(schema, "", Partial("", chance, _seen(calls))):
            try:
                arguments = from_json(found.text, allow_partial=True)
            except ValueError:
                continue
            call = Call(name, arguments if isinstance(arguments, dict) else {}, id="")
            if found.whole:
                yield from self._go_on([*calls, call], section if begun.startswith(found.text) else "", found.chance)
            else:
                yield [*calls, call], found.chance

    def _go_on(self, calls: list[Call], section: str, chance: float) -> Iterator[tuple[list[Call], float]]:
        """Between calls: stop, or call one of the tools, as far as that agrees with the text written."""
        options = self._next_tools(calls)
        if section:
            heads = {name: self._head(calls, name) for name in options}
            options = {n: w for n, w in options.items() if heads[n][: len(section)] == section[: len(heads[n])]}
        total = sum(options.values())
        unsure = chance
        for name, weight in options.items():
            if (share := chance * weight / total) >= LEAST_CHANCE:
                unsure -= share
                yield from self._finish(calls, name, "", "", share) if name else [(calls, share)]
        if unsure > LEAST_CHANCE:
            yield [*calls, Call(UNKNOWN, {}, id="")], unsure

    def _next_tools(self, calls: list[Call]) -> dict[str, float]:
        """The chance of each tool coming next; "" is the end."""
        called = {call.name for call in calls}
        if not calls:
            return self._relevance
        unused = (
            self._mentions.unused(str([call.arguments for call in calls]))
            if self._request.parallel and len(calls) < 64
            else -1
        )
        more = 0.0 if unused < 0 else (0.12, 0.5, 0.85)[min(unused, 2)]
        weights = {
            n: 1.0 if n == calls[-1].name else 0.05 if n in called else 3 * w**0.3 for n, w in self._relevance.items()
        }
        total = sum(weights.values())
        return {"": 1 - more} | {name: more * weight / total + 1e-9 for name, weight in weights.items()}

    @cached_property
    def _relevance(self) -> dict[str, float]:
        """A tool is likelier the more words it shares with the question, and the fewer tools share them."""
        asked = set(terms(self._mentions.text))
        shared = {name: asked.intersection(terms(f"{name} {tool.description}")) for name, tool in self._tools.items()}
        spread = Counter(term for found in shared.values() for term in found)
        scores = {
            name: sum((2 if term in terms(name) else 1) / spread[term] for term in found)
            for name, found in shared.items()
        }
        best = max(scores.values())
        return {name: math.exp(score - best) + 1e-9 for name, score in scores.items()}

    def _head(self, calls: list[Call], name: str) -> str:
        """The text up to the first key of a call of `name` after `calls`."""
        return self._spell([*calls, Call(name, {UNKNOWN: 0}, id="")] if name else calls)

    def _spell(self, calls: list[Call]) -> str:
        text = _GIVEN_UP.sub("", self._format.encode(calls))
        return text[max(text.find(self._format.family.trigger), 0) :]


def _seen(calls: list[Call]) -> Seen:
    return tuple(pair for call in calls for pair in scalars("", json.loads(json.dumps(call.arguments, default=str))))
