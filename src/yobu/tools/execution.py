"""Running one turn's calls: inner calls first, then approval, then the tool. Failures become results."""

import asyncio
import contextvars
import inspect
import json
import threading
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field, replace
from typing import Any

from yobu import bridge
from yobu.errors import ToolError
from yobu.messages import Call
from yobu.schema.validation import problems
from yobu.tools.functions import Tool
from yobu.tools.results import jsonable
from yobu.tools.types import explain


@dataclass(frozen=True)
class Outcome(Call):
    """A call, and what came of it."""

    result: Any = None  # the tool's own value, whole; after a failure, the message that the model was given
    error: BaseException | None = field(default=None, compare=False)
    data: Any = field(default=None, repr=False)  # `result` as JSON, taken at once: a later call may change the value

    @property
    def text(self) -> str:
        return self.data if isinstance(self.data, str) else json.dumps(self.data, ensure_ascii=False)


@dataclass(frozen=True)
class Executor:
    tools: Mapping[str, Tool]
    approve: Callable[[Call], bool | Awaitable[bool]]
    report: Callable[[Outcome], object]
    concurrent: bool
    timeout: float | None

    async def execute(self, calls: Sequence[Call]) -> list[Outcome]:
        """The outcomes in order, each inner call before the call that it was in."""
        outcomes: list[Outcome] = []
        waiting: dict[int, Call] = {}

        async def run(call: Call, inner: bool) -> Outcome:
            start = len(outcomes)
            call = replace(call, arguments=await substitute(call.arguments))
            if error := self._check(call, outcomes[start:]) or await self._refusal(call):
                outcome = _failure(call, error)
            elif self.concurrent and not inner:
                waiting[len(outcomes)] = call
                outcomes.append(outcome := _success(call, None))  # holds the call's place in the order
                return outcome
            else:
                outcome = await self._invoke(call)
            outcomes.append(outcome)
            self.report(outcome)
            return outcome

        async def substitute(value: Any) -> Any:
            if isinstance(value, Call):
                outcome = await run(value, inner=True)
                return None if outcome.error else outcome.data
            if isinstance(value, dict):
                return {key: await substitute(item) for key, item in value.items()}
            return [await substitute(item) for item in value] if isinstance(value, list) else value

        for call in calls:
            await run(call, inner=False)
        if waiting:
            for place, outcome in zip(
                waiting, await bridge.settle(self._together(list(waiting.values()))), strict=True
            ):
                outcomes[place] = outcome
                self.report(outcome)
        return outcomes

    def _check(self, call: Call, inner: Sequence[Outcome]) -> ToolError | None:
        """The turn could not validate the places where inner calls stood."""
        if failed := [outcome.name for outcome in inner if outcome.error]:
            return ToolError(f"Not run, because the inner call to {failed[0]} failed.")
        if inner and (found := problems(self.tools[call.name].spec.parameters, call.arguments)):
            return ToolError(f"Not run, because an inner call's result does not fit. {' '.join(found)}")
        return None

    async def _refusal(self, call: Call) -> ToolError | None:
        return None if await _settled(self.approve(call)) else ToolError("The user refused this call.")

    async def _together(self, calls: Sequence[Call]) -> list[Outcome]:
        return await asyncio.gather(*map(self._invoke, calls))

    async def _invoke(self, call: Call) -> Outcome:
        invoke = self.tools[call.name].invoke
        assert invoke, "the loop refuses tools that cannot be run"

        def work() -> Any:
            result = invoke(call.arguments)
            return list(result) if isinstance(result, Iterator) else result  # a generator has not yet done its work

        try:
            here = bridge.is_blocking() and self.timeout is None
            return _success(call, await (_settled(work()) if here else bridge.settle(self._apart(work))))
        except (Exception, SystemExit) as error:
            return _failure(call, error)

    async def _apart(self, work: Callable[[], Any]) -> Any:
        """Work that must not hold up its caller. The thread is a daemon, so a tool that hangs cannot block exit."""
        future: Future[Any] = Future()

        def run() -> None:
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(work())
                except (SystemExit, StopIteration) as error:  # asyncio lets neither through a future
                    future.set_exception(ToolError(explain(error)))
                except BaseException as error:
                    future.set_exception(error)

        threading.Thread(target=contextvars.copy_context().run, args=[run], name="yobu-tool", daemon=True).start()
        try:
            async with asyncio.timeout(self.timeout) as limit:
                return await _settled(await bridge.wait(future))
        except TimeoutError:
            if limit.expired():
                raise ToolError(f"No result came within {self.timeout:g} s. The tool may still be running.") from None
            raise


async def _settled(value: Any) -> Any:
    async def wait() -> Any:
        try:
            return await value
        except SystemExit as error:  # it would stop the event loop itself
            raise ToolError(explain(error)) from error

    return await bridge.settle(wait()) if inspect.isawaitable(value) else value


def _success(call: Call, result: Any) -> Outcome:
    return Outcome(call.name, call.arguments, call.id, call.confidence, result, None, jsonable(result))


def _failure(call: Call, error: BaseException) -> Outcome:
    message = f"Error: {error if isinstance(error, ToolError) else explain(error)}"
    return Outcome(call.name, call.arguments, call.id, call.confidence, message, error, jsonable(message))
