"""Tool search: with a large catalogue, the model is shown only the tools that the conversation is about."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from itertools import accumulate

from yobu.format import Format
from yobu.request import Request
from yobu.turn import rewording
from yobu.turn.relevance import Scores, ToolIndex, tool_text
from yobu.turn.terms import terms

# An agent needs tools that no question mentions, so a catalogue is shown whole for as long as that is bearable.
_SMALL, _LARGE = 32, 128  # tools; between these, it is searched only if it would fill half the context
_PER_QUESTION, _PER_REWORDING = 5, 16
_CLEAR = 2.5  # words that only one tool has. With fewer in common, the question may be in other words
_RUNNER_UP, _CLAUSE = 0.5, 0.2  # of the best score
_CLAUSE_END = re.compile(r"[.?!;]\s|[。？！；、，\n]")
_MOST_CLAUSES = 32
_CHARACTERS_PER_TOKEN = 3


class Search:
    """The choice grows only at its end as a conversation goes on, so the prefix cache keeps hitting."""

    def __init__(self, request: Request, format: Format, context: int) -> None:
        self._request, self._format = request, format
        self._room = context * _CHARACTERS_PER_TOKEN // 2
        self._tools = {tool.name: tool for tool in request.tools}
        allowed = request.allowed or ()
        self._named = allowed if len(allowed) <= _PER_QUESTION else ()
        self._candidates = list(self._tools if self._named or not allowed else allowed)

    @property
    def wants_rewording(self) -> bool:
        question = self._request.question
        if not self._is_needed or self._named or self._reworded(question) is not None:
            return False
        asked = set(terms(question[-rewording.LONGEST :]))
        return bool(asked) and self._index.scores(asked).max() < _CLEAR

    def narrowed(self) -> Request:
        request = self._request
        if not self._is_needed:
            return request
        shown: dict[str, None] = {}
        for message in request.messages:
            if message.role == "user":
                best, others = self._matches(message.content)
                if not shown.keys() >= set(best):
                    shown |= dict.fromkeys(reversed(dict.fromkeys(best + others)))  # models favour the last one listed
                shown = shown or dict.fromkeys(self._named or self._all_that_fit())
            shown |= dict.fromkeys(call.name for call in message.calls if call.name in self._tools)
        shown |= dict.fromkeys(self._named)
        if shown.keys().isdisjoint(self._candidates):
            shown |= dict.fromkeys(self._all_that_fit())
        allowed = request.allowed and tuple(name for name in request.allowed if name in shown)
        return replace(request, tools=tuple(self._tools[name] for name in shown), allowed=allowed)

    @property
    def _is_needed(self) -> bool:
        tools = self._request.tools
        if not self._request.tool_search or len(tools) <= _SMALL:
            return False
        return len(tools) > _LARGE or sum(len(tool_text(tool)) for tool in tools) > self._room

    @cached_property
    def _index(self) -> ToolIndex:
        return ToolIndex([self._tools[name] for name in self._candidates])

    def _reworded(self, question: str) -> Mapping[str, float] | None:
        return rewording.kept(self._format, self._request.scope, question)

    def _matches(self, question: str) -> tuple[list[str], list[str]]:
        """The tools that the question must have, and the runners-up, each with the likeliest first."""
        if weights := self._reworded(question):
            return self._ranked(self._index.weighted_scores(weights), _PER_REWORDING, 0.0), []
        asked = set(terms(question))
        overall = self._index.scores(asked)
        ranked = self._ranked(overall, _PER_QUESTION, _RUNNER_UP * overall.max())
        parts = [set(terms(clause)) for clause in _CLAUSE_END.split(question)[-_MOST_CLAUSES:]]
        further = [name for part in parts for name in self._covering(part, _CLAUSE * overall.max())]
        return ranked[:1] + further, ranked[1:]

    def _covering(self, asked: set[str], least: float) -> Iterator[str]:
        """The best tool, then the best for the words that it leaves: one clause may ask for several things."""
        for _ in range(_PER_QUESTION):
            if not (found := self._ranked(self._index.scores(asked), 1, least)):
                return
            yield found[0]
            asked = asked.difference(terms(tool_text(self._tools[found[0]])))
            least = max(least, _CLEAR)

    def _ranked(self, scores: Scores, most: int, least: float) -> list[str]:
        return [self._candidates[at] for at in (-scores).argsort(kind="stable")[:most] if scores[at] > least]

    def _all_that_fit(self) -> list[str]:
        """For a question that has no word in common with any tool."""
        sizes = accumulate(map(len, self._index.texts))
        return self._candidates[: max(1, sum(size < self._room for size in sizes))]
