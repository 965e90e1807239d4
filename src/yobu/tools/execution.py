"""Running one turn's calls: inner calls first, then approval, then the tool. Failures become results."""

import asyncio
import contextvars
import inspect
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

import numpy as np

from yobu import bridge, exact
from yobu.errors import ToolError
from yobu.messages import Call
from yobu.schema.validation import in_words, problems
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
        return self.data if isinstance(self.data, str) else exact.dumps(self.data)


Approve: TypeAlias = Callable[[Call], object]  # may be async


@dataclass(frozen=True)
class Executor:
    tools: Mapping[str, Tool]
    approve: Approve | None
    report: Callable[[Outcome], object]
    concurrent: bool
    timeout: float | None

    async def execute(self, calls: Sequence[Call], done: list[Outcome]) -> None:
        """Adds each outcome to `done` as it comes, so that an error loses none. Inner calls come before their own."""
        waiting: dict[int, Call] = {}  # by its place in `done`
        for call in calls:
            prepared = await self._prepare(call, done)
            if self.concurrent and not isinstance(prepared, Outcome):
                waiting[len(done) + len(waiting)] = prepared
            else:
                await self._run(prepared, done)
        if waiting:
            outcomes = await bridge.settle(self._together(list(waiting.values())))
            for place, outcome in zip(waiting, outcomes, strict=True):
                done.insert(place, outcome)
            for outcome in outcomes:
                self.report(outcome)

    async def _run(self, prepared: Call, done: list[Outcome]) -> Outcome:
        done.append(outcome := prepared if isinstance(prepared, Outcome) else await self._invoke(prepared))
        self.report(outcome)
        return outcome

    async def _prepare(self, call: Call, done: list[Outcome]) -> Call:
        """The call as it is to be run, or its Outcome if it is not to be."""
        start = len(done)
        call = replace(call, arguments=await self._with_results(call.arguments, done))
        try:
            if failed := [outcome.name for outcome in done[start:] if outcome.error]:
                raise ToolError(f"Not run, because the inner call to {failed[0]} failed.")
            if done[start:]:  # the turn could not validate the places where inner calls stood
                await self._validate(call, "an inner call's result does not fit")
            return await self._approved(call)
        except ToolError as error:
            return _failure(call, error)

    async def _with_results(self, value: Any, done: list[Outcome]) -> Any:
        """The value, with each call in it run and replaced by its result."""
        if isinstance(value, Call):
            outcome = await self._run(await self._prepare(value, done), done)
            return None if outcome.error else outcome.data
        if isinstance(value, dict):
            return {key: await self._with_results(item, done) for key, item in value.items()}
        return [await self._with_results(item, done) for item in value] if isinstance(value, list) else value

    async def _approved(self, call: Call) -> Call:
        verdict = await _settled(self.approve(call)) if self.approve else True
        if isinstance(verdict, bool | np.bool_) and verdict:
            return call
        if isinstance(verdict, Mapping):
            corrected = Call(call.name, jsonable(dict(verdict)), call.id)
            await self._validate(corrected, "the corrected arguments do not fit")
            return corrected
        reason = verdict.strip() if isinstance(verdict, str) else ""
        raise ToolError(f"The user refused this call. {reason}".strip())

    async def _validate(self, call: Call, cause: str) -> None:
        if found := await bridge.offload(problems, self.tools[call.name].spec.parameters, call.arguments):
            raise ToolError(f"Not run, because {cause}. {in_words(found)}")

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
    return Outcome(**vars(call), result=result, data=jsonable(result))


def _failure(call: Call, error: BaseException) -> Outcome:
    message = f"Error: {error if isinstance(error, ToolError) else explain(error)}"
    return Outcome(**vars(call), result=message, error=error, data=jsonable(message))
