"""Tool search: with a large catalogue, the model is shown only the tools that the conversation is about."""

import functools
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from yobu.request import Request, ToolSpec
from yobu.turn.terms import terms

# An agent needs tools that no question mentions, so a catalogue is shown whole for as long as that is bearable.
_SMALL, _LARGE = 32, 128  # tools; between these, it is searched only if it would fill half the context
_PER_QUESTION = 5
_RUNNER_UP = 0.5  # of the best score
_CLAUSE = 0.2
_CLAUSE_END = re.compile(r"[.?!;]\s|[。？！；、，\n]|\b(?:and|then|also)\b")
_CHARACTERS_PER_TOKEN = 3


def select_tools(request: Request, context: int) -> Request:
    """The choice depends on the conversation alone and grows only at its end, so the prefix cache keeps hitting."""
    room = context * _CHARACTERS_PER_TOKEN // 2
    if not request.tool_search or len(request.tools) <= _SMALL:
        return request
    if len(request.tools) <= _LARGE and sum(len(_text(tool)) for tool in request.tools) <= room:
        return request
    tools = {tool.name: tool for tool in request.tools}
    candidates = list(request.allowed) if request.allowed and len(request.allowed) > _PER_QUESTION else list(tools)
    texts = tuple(_text(tools[name]) for name in candidates)
    shown: dict[str, None] = {}
    for message in request.messages:
        if message.role == "user":
            best, others = ([candidates[index] for index in found] for found in _matches(texts, message.content))
            if not shown.keys() >= set(best):
                shown |= dict.fromkeys(reversed(dict.fromkeys(best + others)))  # models favour the last tool listed
        shown |= dict.fromkeys(call.name for call in message.calls if call.name in tools)
    if request.allowed and len(request.allowed) <= _PER_QUESTION:
        shown |= dict.fromkeys(request.allowed)
    if not shown or (request.allowed and not shown.keys() & request.allowed):
        # No word in common, as with a question in another language than the tools: show as many as there is room for.
        shown |= {name: None for at, name in enumerate(candidates) if (room := room - len(texts[at])) > 0 or not at}
    allowed = request.allowed and tuple(name for name in request.allowed if name in shown)
    return replace(request, tools=tuple(tools[name] for name in shown), allowed=allowed)


def _matches(texts: tuple[str, ...], question: str) -> tuple[list[int], list[int]]:
    """The best tool for the question and for each of its clauses, which may ask for another; and the runners-up."""
    overall = _scores(texts, question)
    ranked = [int(index) for index in (-overall).argsort(kind="stable")[:_PER_QUESTION]]
    ranked = [index for index in ranked if overall[index] > _RUNNER_UP * overall.max()]
    clauses = [_scores(texts, clause) for clause in _CLAUSE_END.split(question)[-32:]]
    best = [int(scores.argmax()) for scores in clauses if scores.max() > _CLAUSE * overall.max()]
    return ranked[:1] + best, ranked[1:]


def _scores(texts: tuple[str, ...], question: str) -> NDArray[np.float32]:
    asked = list(dict.fromkeys(terms(question)))
    return np.asarray(_index(texts).get_scores(asked) if asked else np.zeros(len(texts)), np.float32)


@functools.lru_cache(8)
def _index(texts: tuple[str, ...]) -> Any:
    import bm25s

    index = bm25s.BM25()
    index.index([list(terms(text)) or [""] for text in texts], show_progress=False)
    return index


def _text(tool: ToolSpec) -> str:
    return " ".join([tool.name, tool.name, tool.description, *_words_in(tool.parameters)])


def _words_in(schema: Any) -> Iterator[str]:
    if isinstance(schema, dict):
        for key, value in schema.items():
            if key in ("description", "enum"):
                yield str(value)
            elif key == "properties" and isinstance(value, dict):
                yield from value
                for inner in value.values():
                    yield from _words_in(inner)
