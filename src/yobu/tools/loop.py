"""The loop: ask the model, run its calls, show it the results, until it answers."""

import json
from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeAlias

from yobu import bridge
from yobu.events import Reply, Usage
from yobu.messages import Message
from yobu.request import Request
from yobu.tools.execution import Executor, Outcome

Ending: TypeAlias = Literal["stop", "length", "max_steps", "repeats"]


@dataclass(frozen=True)
class Result:
    text: str
    calls: list[Outcome]
    messages: list[dict[str, Any]]  # the whole conversation, ready for the next question to be added
    usage: Usage
    finish: Ending  # the last two: the model was made to answer


async def run_loop(
    request: Request,
    reply_to: Callable[[Request], Awaitable[Reply]],
    executor: Executor,
    fit: Callable[[Sequence[str], Usage], list[str]],
    max_steps: int,
    max_repeats: int,
) -> Result:
    outcomes: list[Outcome] = []
    usage, progress, steps = Usage(), _Progress(), 0
    ending: Ending = "stop"
    while True:
        reply = await reply_to(request)
        usage += reply.usage
        if not reply.calls:
            break
        step = await executor.execute(reply.calls)
        outcomes += step
        steps += 1
        texts = [outcome.text for outcome in step]
        if progress.repeats(step, texts) >= max_repeats:
            ending = "repeats"
        elif steps >= max_steps:
            ending = "max_steps"
        shown = await bridge.offload(fit, texts, reply.usage)
        results = [
            Message("tool", text, call_id=call.id, name=call.name) for call, text in zip(step, shown, strict=True)
        ]
        history = (*request.messages, Message("assistant", reply.text, tuple(step), reply.reasoning), *results)
        # A required call has now been made; to require another would leave no way to answer.
        request = replace(request, messages=history, choice="auto" if ending == "stop" else "none")
    messages = [*(message.to_dict() for message in request.messages), reply.message]
    return Result(reply.text, outcomes, messages, usage, "length" if reply.finish == "length" else ending)


class _Progress:
    """Tells going round in circles from polling, and from trying again after something else has changed."""

    def __init__(self) -> None:
        self._seen: set[str] = set()
        self._since_news: Counter[str] = Counter()

    def repeats(self, step: Sequence[Outcome], texts: Sequence[str]) -> int:
        """How often a call of this step has come again with the same result, since anything new last happened."""
        marks = {json.dumps([c.name, c.arguments, text], sort_keys=True) for c, text in zip(step, texts, strict=True)}
        if not marks <= self._seen:
            self._seen |= marks
            self._since_news.clear()
        self._since_news.update(marks)
        return max(self._since_news[mark] for mark in marks) - 1
