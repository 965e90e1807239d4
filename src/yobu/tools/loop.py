"""The loop: ask the model, run its calls, show it the results, until it answers."""

import json
from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, TypeAlias

from yobu import bridge
from yobu.events import Reply, Usage
from yobu.messages import Call, Message, Withheld
from yobu.request import Request
from yobu.tools.execution import Executor, Outcome
from yobu.tools.fitting import Fitter

Ending: TypeAlias = Literal["stop", "length", "max_steps", "repeats", "error"]


@dataclass(frozen=True)
class Result:
    text: str
    calls: list[Outcome]
    messages: list[dict[str, Any]]  # the whole conversation, ready for the next question to be added
    usage: Usage
    finish: Ending  # under "max_steps" and "repeats", the model was made to answer
    withheld: list[Withheld] = field(default_factory=list)


async def run_loop(
    request: Request,
    reply_to: Callable[[Request], Awaitable[Reply]],
    executor: Executor,
    fitter: Fitter,
    max_steps: int,
    max_repeats: int,
) -> Result:
    """Whatever is raised once a tool has run has the Result so far as its `result`."""
    replies: list[Reply] = []
    outcomes: list[Outcome] = []
    progress = _Progress()
    ending: Ending = "stop"
    try:
        while True:
            replies.append(reply := await reply_to(request))
            if not reply.calls:
                break
            done: list[Outcome] = []
            try:
                await executor.execute(reply.calls, done)
            finally:
                outcomes += done
                request = replace(request, messages=(*request.messages, *_exchange(reply, done)))
            if reply.finish == "repeats" or progress.repeats(done) >= max_repeats:
                ending = "repeats"
            elif len(replies) >= max_steps:
                ending = "max_steps"
            # A required call has now been made; to require another would leave no way to answer.
            request = replace(request, choice="auto" if ending == "stop" else "none")
            request = await bridge.offload(fitter.fit, request, {outcome.id: outcome.text for outcome in outcomes})
    except BaseException as error:
        if outcomes:
            vars(error)["result"] = _result("", request.messages, outcomes, replies, "error")
        raise
    messages = (*request.messages, Message("assistant", reply.text, reasoning=reply.reasoning))
    return _result(reply.text, messages, outcomes, replies, "length" if reply.finish == "length" else ending)


def _exchange(reply: Reply, done: Sequence[Outcome]) -> list[Message]:
    results = [Message("tool", outcome.text, call_id=outcome.id, name=outcome.name) for outcome in done]
    calls = tuple(Call(outcome.name, outcome.arguments, outcome.id) for outcome in done)  # an Outcome equals no Call
    return [Message("assistant", reply.text, calls, reply.reasoning), *results] if done else []


def _result(
    text: str, messages: Sequence[Message], outcomes: list[Outcome], replies: Sequence[Reply], ending: Ending
) -> Result:
    usage = sum((reply.usage for reply in replies), Usage())
    withheld = [call for reply in replies for call in reply.withheld]
    return Result(text, outcomes, [message.to_dict() for message in messages], usage, ending, withheld)


class _Progress:
    """Tells going round in circles from polling, and from trying again after something else has changed."""

    def __init__(self) -> None:
        self._seen: set[str] = set()
        self._since_news: Counter[str] = Counter()

    def repeats(self, step: Sequence[Outcome]) -> int:
        """How often a call of this step has come again with the same result, since anything new last happened."""
        marks = {json.dumps([call.name, call.arguments, call.text], sort_keys=True) for call in step}
        if not marks <= self._seen:
            self._seen |= marks
            self._since_news.clear()
        self._since_news.update(marks)
        return max(self._since_news[mark] for mark in marks) - 1
