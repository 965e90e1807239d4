"""The public object."""

import os
import weakref
from collections.abc import AsyncGenerator, Callable, Iterable, Mapping
from contextlib import aclosing
from dataclasses import replace
from functools import partial
from typing import Any, Self, TypeVar, Unpack

from yobu import bridge
from yobu.errors import GenerationError, RequestError
from yobu.events import Done, Event, Reply
from yobu.format import Format
from yobu.generator import TokenGenerator
from yobu.messages import Message, Messages, read_messages
from yobu.options import Options, make_request
from yobu.request import Request
from yobu.tools.execution import Approve, Executor, Outcome
from yobu.tools.fitting import Fitter
from yobu.tools.functions import ToolSource, read_tools
from yobu.tools.loop import Result, run_loop
from yobu.tools.types import explain, typed_schema
from yobu.turn import take_turn
from yobu.turn.fitting import fitted

T = TypeVar("T")

_EXTRACT_ATTEMPTS = 3


class Model:
    """A loaded model. Each method has an async twin whose name starts with `a`; threads may share one model."""

    def __init__(self, name: str, format: Format, generator: TokenGenerator) -> None:
        self.name = name
        self.format = format
        self.generator = generator
        self._process = os.getpid()
        self._close = weakref.finalize(self, _close, generator, self._process)  # also runs at exit

    async def respond(self, request: Request) -> AsyncGenerator[Event, None]:
        """The events of one turn. Every other method, and every protocol of the server, comes through here."""
        if os.getpid() != self._process:
            raise GenerationError("A model cannot be used after a fork, which loses its threads. Load it in the child.")
        async with aclosing(take_turn(request, self.format, self.generator)) as events:
            async for event in events:
                yield event

    def astream(
        self, messages: Messages, tools: Iterable[ToolSource] | None = None, **options: Unpack[Options]
    ) -> AsyncGenerator[Event, None]:
        """One turn, as events. Closing the stream cancels the work."""
        return self.respond(make_request(options, read_tools(tools), messages=read_messages(messages)))

    async def achat(
        self, messages: Messages, tools: Iterable[ToolSource] | None = None, **options: Unpack[Options]
    ) -> Reply:
        """One turn. The reply's calls are valid, and none is executed."""
        return await self._reply(make_request(options, read_tools(tools), messages=read_messages(messages)))

    async def arun(
        self,
        messages: Messages,
        tools: Iterable[ToolSource] | None = None,
        *,
        max_steps: int = 10,
        max_repeats: int = 3,
        approve: Approve | None = None,
        on_event: Callable[[Event | Outcome], object] | None = None,
        concurrent: bool = False,
        tool_timeout: float | None = None,
        **options: Unpack[Options],
    ) -> Result:
        """Call tools, execute them and answer from their results.

        Args:
            max_steps: Rounds of calls, after which the model must answer.
            max_repeats: How often a call may come again with the same result before the model must answer.
            approve: Sees each call just before it runs. True lets it run, and a dict runs it with those arguments.
                Anything else refuses it; a string is the reason that the model is given.
            on_event: Sees every event of every turn, and each call's Outcome.
            concurrent: Run the calls of one round at the same time, on threads.
            tool_timeout: Seconds to wait for a tool, which then runs on a thread of its own.
        """
        for name, limit in {"max_steps": max_steps, "max_repeats": max_repeats, "tool_timeout": tool_timeout}.items():
            if limit is not None and not limit > 0:
                raise RequestError(f"{name} must be more than 0, not {limit}.")
        listed = read_tools(tools)
        if idle := [tool.spec.name for tool in listed if tool.invoke is None]:
            raise RequestError(f"Tool {idle[0]!r} has no function to run. Use yobu.tool(spec, function), or chat().")
        if approve is None and (guarded := [tool.spec.name for tool in listed if tool.needs_approval]):
            raise RequestError(f"Tool {guarded[0]!r} needs approval, so run() needs an `approve` function.")
        request = make_request(options, listed, messages=read_messages(messages), nested=True)
        report = on_event or (lambda event: None)
        by_name = {tool.spec.name: tool for tool in listed}
        executor = Executor(by_name, approve, report, concurrent, tool_timeout)
        fitter = Fitter(self.format.vocabulary, self.generator.context, self._prompt_size)
        return await run_loop(request, partial(self._reply, report=report), executor, fitter, max_steps, max_repeats)

    async def aextract(
        self, messages: Messages, into: type[T] | Mapping[str, Any] | None = None, **options: Unpack[Options]
    ) -> T:
        """The answer as a value: `into` is a Pydantic model, a dataclass, a TypedDict, any other type or a schema."""
        typed = typed_schema(options.get("schema", {}) if into is None else into)
        request = make_request(options | {"schema": typed.schema}, messages=read_messages(messages))
        for _ in range(_EXTRACT_ATTEMPTS):
            reply = await self._reply(request)
            if reply.finish != "stop":
                raise GenerationError(
                    f"The value was cut off after {reply.usage.completion_tokens} tokens. {reply.cut_off or ''}".strip()
                )
            try:
                return typed.read(reply.text)  # type: ignore[no-any-return]
            except ValueError as error:  # a validator written in Python, which no schema shows
                fault = explain(error)
            retry = Message("assistant", reply.text), Message("user", f"That is not valid. Correct this: {fault}")
            request = replace(request, messages=(*request.messages, *retry))
        raise GenerationError(f"The model wrote no valid value in {_EXTRACT_ATTEMPTS} attempts. {fault}")

    async def acomplete(self, prompt: str, **options: Unpack[Options]) -> str:
        """Continue raw text, with no chat template. Control tokens in `prompt` count as such."""
        request = make_request(options, raw_prompt=prompt)
        reply = await self._reply(request)
        if reply.finish == "length" and request.form:
            raise GenerationError(f"The text was cut off after {reply.usage.completion_tokens} tokens: {reply.text!r}")
        return reply.text

    stream = bridge.blocking_iterator(astream)
    chat = bridge.blocking(achat)
    run = bridge.blocking(arun)
    extract = bridge.blocking(aextract)
    complete = bridge.blocking(acomplete)

    async def _reply(self, request: Request, report: Callable[[Event], object] | None = None) -> Reply:
        async with aclosing(self.respond(request)) as events:
            async for event in events:
                if report:
                    report(event)
                if isinstance(event, Done):
                    return event.reply
        raise GenerationError("The turn ended without a reply.")

    def _prompt_size(self, request: Request) -> int:
        return len(self.format.prompt(fitted(request, self.format, self.generator.context)).tokens)

    def close(self) -> None:
        self._close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def _close(generator: TokenGenerator, process: int) -> None:
    if os.getpid() == process:  # in a forked child, its threads are gone and their locks may be held
        generator.close()
