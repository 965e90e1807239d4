"""Tool search: with a large catalogue, the model is shown only the tools that the conversation is about."""

import re
from dataclasses import replace

from yobu.request import Request
from yobu.turn.relevance import ToolIndex, tool_text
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
    if len(request.tools) <= _LARGE and sum(len(tool_text(tool)) for tool in request.tools) <= room:
        return request
    tools = {tool.name: tool for tool in request.tools}
    candidates = list(request.allowed) if request.allowed and len(request.allowed) > _PER_QUESTION else list(tools)
    index = ToolIndex([tools[name] for name in candidates])
    shown: dict[str, None] = {}
    for message in request.messages:
        if message.role == "user":
            best, others = ([candidates[at] for at in found] for found in _matches(index, message.content))
            if not shown.keys() >= set(best):
                shown |= dict.fromkeys(reversed(dict.fromkeys(best + others)))  # models favour the last tool listed
        shown |= dict.fromkeys(call.name for call in message.calls if call.name in tools)
    if request.allowed and len(request.allowed) <= _PER_QUESTION:
        shown |= dict.fromkeys(request.allowed)
    if not shown or (request.allowed and not shown.keys() & request.allowed):
        # No word in common, as with a question in another language than the tools: show as many as there is room for.
        shown |= {
            name: None for at, name in enumerate(candidates) if (room := room - len(index.texts[at])) > 0 or not at
        }
    allowed = request.allowed and tuple(name for name in request.allowed if name in shown)
    return replace(request, tools=tuple(tools[name] for name in shown), allowed=allowed)


def _matches(index: ToolIndex, question: str) -> tuple[list[int], list[int]]:
    """The best tool for the question and for each of its clauses, which may ask for another; and the runners-up."""
    overall = index.scores(set(terms(question)))
    ranked = [int(at) for at in (-overall).argsort(kind="stable")[:_PER_QUESTION]]
    ranked = [at for at in ranked if overall[at] > _RUNNER_UP * overall.max()]
    clauses = [index.scores(set(terms(clause))) for clause in _CLAUSE_END.split(question)[-32:]]
    best = [int(scores.argmax()) for scores in clauses if scores.max() > _CLAUSE * overall.max()]
    return ranked[:1] + best, ranked[1:]
