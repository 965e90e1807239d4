"""Fits a request to the context: which tools are shown, and on request which history is dropped."""

from bisect import bisect_left
from dataclasses import replace

from yobu import limits
from yobu.format import Format
from yobu.request import Request, ToolSpec
from yobu.turn.search import Search

_CALL_MARKUP = 64  # characters, roughly
_LONGEST_TOKEN = 16  # characters, on average over any real text


def fitted(request: Request, format: Format, context: int) -> Request:
    _check_size(request, (), context)
    shown = Search(request, format, context).narrowed()
    _check_size(shown, shown.tools, context)
    return _without_oldest(shown, format, context) if shown.drop_history else shown


def _check_size(request: Request, tools: tuple[ToolSpec, ...], context: int) -> None:
    """Refuse text far beyond the context unread: tokenising megabytes of it takes seconds and gigabytes."""
    size = len(request.raw_prompt or "") + sum(len(str(tool)) for tool in tools)
    for message in request.messages:
        size += len(message.content) + len(message.reasoning) + len(message.name)
        size += sum(len(call.name) + len(str(call.arguments)) + _CALL_MARKUP for call in message.calls)
    if size > _LONGEST_TOKEN * context:
        limits.check("characters in a conversation", size)


def _without_oldest(request: Request, format: Format, context: int) -> Request:
    """Drop whole exchanges, oldest first, until a reply fits. System text, tools and the last question stay."""
    messages = request.messages
    question = max((at for at, message in enumerate(messages) if message.role == "user"), default=0)
    starts = [at for at, m in enumerate(messages) if m.role == ("user" if at <= question else "assistant")]
    limit = context - min(request.sampling.max_tokens or context, context // 4)

    def kept_from(start: int) -> Request:
        kept = (m for at, m in enumerate(messages) if at >= start or at == question or m.role == "system")
        return replace(request, messages=tuple(kept))

    starts = [0, *starts]
    enough = bisect_left(starts, True, key=lambda start: len(format.prompt(kept_from(start)).tokens) <= limit)
    return kept_from(starts[min(enough, len(starts) - 1)])
