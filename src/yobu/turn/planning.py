"""Everything that is decided before a token is generated."""

from bisect import bisect_left
from dataclasses import dataclass, replace
from functools import partial

from yobu import limits
from yobu.errors import ContextOverflowError, RequestError
from yobu.format import Format
from yobu.generator import Job
from yobu.grammar.turn import Grammar
from yobu.prompt.preamble import with_cues
from yobu.prompt.prompter import Prompt
from yobu.remote.stages import Stages
from yobu.request import Request, ToolSpec
from yobu.turn.guessing import guesser
from yobu.turn.search import select_tools
from yobu.turn.steering import nudger

_CALL_MARKUP = 64  # characters, roughly


@dataclass(frozen=True)
class Plan:
    request: Request  # as the model sees it: after tool search, and after dropping history
    prompt: Prompt
    grammar: Grammar
    job: Job
    dropped_messages: int = 0


def plan(request: Request, format: Format, context: int) -> Plan:
    if request.reasoning_budget == 0:
        request = replace(request, reasoning=False)
    _check_size(request, (), context)
    shown = select_tools(request, context)
    _check_size(shown, shown.tools, context)
    if shown.drop_history:
        shown = _without_oldest(shown, format, context)
    step = plan_from(shown, prompt_for(shown, format), format, context)
    return replace(step, dropped_messages=len(request.messages) - len(shown.messages))


def prompt_for(request: Request, format: Format) -> Prompt:
    if format.family.empty_list and request.tools and request.raw_prompt is None:
        request = replace(request, messages=tuple(with_cues(request)))
    return format.prompt(request)


def plan_from(request: Request, prompt: Prompt, format: Format, context: int) -> Plan:
    room = context - len(prompt.tokens)
    if room < 1:
        raise ContextOverflowError(len(prompt.tokens), context)
    if not prompt.tokens:
        raise RequestError("The prompt is empty.")
    grammar = format.grammar(request, prompt)
    sampling = replace(request.sampling, max_tokens=min(room, request.sampling.max_tokens or room))
    job = Job(
        *(prompt.tokens, sampling, grammar.lark, request.scope, prompt.shared),
        guess=guesser(request, prompt, format),
        nudge=nudger(request, format),
        stages=partial(Stages, format, request, prompt),
    )
    return Plan(request, prompt, grammar, job)


def _check_size(request: Request, tools: tuple[ToolSpec, ...], context: int) -> None:
    """Refuse text far beyond the context unread: tokenising megabytes of it takes seconds and gigabytes."""
    size = len(request.raw_prompt or "") + sum(len(str(tool)) for tool in tools)
    for message in request.messages:
        size += len(message.content) + len(message.reasoning) + len(message.name)
        size += sum(len(call.name) + len(str(call.arguments)) + _CALL_MARKUP for call in message.calls)
    if size > 16 * context:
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
    enough = bisect_left(starts, True, key=lambda start: len(prompt_for(kept_from(start), format).tokens) <= limit)
    return kept_from(starts[min(enough, len(starts) - 1)])
