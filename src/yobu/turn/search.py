"""Tool search: with a large catalogue, the model is shown only the tools that the conversation is about."""

import functools
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from yobu.request import Request, ToolSpec
from yobu.turn.terms import terms

LARGE = 48  # tools; coding agents bring fewer, and need all of theirs
_PER_QUESTION = 6
_CHARACTERS_PER_TOKEN = 3


def select_tools(request: Request, context: int) -> Request:
    """The choice depends on the conversation alone and grows only at its end, so the prefix cache keeps hitting."""
    if not request.tool_search or len(request.tools) <= LARGE:
        return request
    tools = {tool.name: tool for tool in request.tools}
    candidates = list(request.allowed) if request.allowed and len(request.allowed) > _PER_QUESTION else list(tools)
    texts = tuple(_text(tools[name]) for name in candidates)
    shown: dict[str, None] = {}
    for message in request.messages:
        if message.role == "user":
            for ranked in _rankings(texts, message.content, is_first=not shown):
                if ranked and candidates[ranked[0]] not in shown:
                    shown |= dict.fromkeys(candidates[index] for index in ranked)
        shown |= dict.fromkeys(call.name for call in message.calls if call.name in tools)
    if request.allowed and len(request.allowed) <= _PER_QUESTION:
        shown |= dict.fromkeys(request.allowed)
    if not shown or (request.allowed and not shown.keys() & request.allowed):
        # No word in common, as with a question in another language than the tools: show as many as there is room for.
        room = context * _CHARACTERS_PER_TOKEN // 2
        shown |= {name: None for at, name in enumerate(candidates) if (room := room - len(texts[at])) > 0 or not at}
    allowed = request.allowed and tuple(name for name in request.allowed if name in shown)
    return replace(request, tools=tuple(tools[name] for name in shown), allowed=allowed)


def _rankings(texts: tuple[str, ...], question: str, is_first: bool) -> Iterator[list[int]]:
    """The best tools for the whole question, then the best one for each sentence, which may ask for something else."""
    yield _rank(texts, question, _PER_QUESTION)


def _rank(texts: tuple[str, ...], question: str, count: int) -> list[int]:
    asked = list(dict.fromkeys(terms(question)))
    if not asked:
        return []
    scores = _index(texts).get_scores(asked)
    return [int(index) for index in (-scores).argsort(kind="stable")[:count] if scores[index] > 0]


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
