"""Sync and async callers share one implementation.

yobu's logic is written once, as coroutines that only ever wait through this module. Under an event loop they wait as
usual. Under `block` every wait blocks instead, so the coroutine runs to its end on the caller's own thread with no
event loop: it works inside a notebook's loop, and a tool is free to start a loop of its own.
"""

import asyncio
import functools
import os
import threading
from collections import deque
from collections.abc import AsyncGenerator, Awaitable, Callable, Coroutine, Generator
from concurrent.futures import Future
from contextvars import ContextVar
from typing import Any, Generic, ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")

# Holds the caller's running task, so that a loop started further down the stack is not mistaken for a blocking caller.
_blocked_in: ContextVar[object] = ContextVar("blocked_in", default=False)


def _current_task() -> object:
    try:
        return asyncio.current_task()
    except RuntimeError:
        return None


def is_blocking() -> bool:
    return _blocked_in.get() is _current_task()


def block(awaitable: Awaitable[T]) -> T:
    """Run one of yobu's coroutines to its end on this thread."""
    mark = _blocked_in.set(_current_task())
    try:
        next(awaitable.__await__())
    except StopIteration as finished:
        return finished.value  # type: ignore[no-any-return]
    finally:
        _blocked_in.reset(mark)
    raise RuntimeError("A coroutine waited without going through yobu.bridge.")


def blocking(function: Callable[P, Coroutine[Any, Any, T]]) -> Callable[P, T]:
    """The sync face of an async function."""

    @functools.wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> T:
        return block(function(*args, **kwargs))

    return call


def blocking_iterator(function: Callable[P, AsyncGenerator[T, None]]) -> Callable[P, Generator[T, None, None]]:
    """The sync face of an async generator."""

    @functools.wraps(function)
    def iterate(*args: P.args, **kwargs: P.kwargs) -> Generator[T, None, None]:
        source = function(*args, **kwargs)
        try:
            while True:
                yield block(anext(source))
        except StopAsyncIteration:
            return
        finally:
            block(source.aclose())

    return iterate


async def wait(future: Future[T]) -> T:
    """The result of work on another thread, which is cancelled if the caller gives up."""
    try:
        return future.result() if is_blocking() else await asyncio.wrap_future(future)
    finally:
        future.cancel()


async def offload(function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """Compute without stalling the caller's event loop, if there is one."""
    return function(*args, **kwargs) if is_blocking() else await asyncio.to_thread(function, *args, **kwargs)


async def settle(coroutine: Coroutine[Any, Any, T]) -> T:
    """The result of someone else's coroutine, which needs a real event loop."""
    return await (wait(spawn(coroutine)) if is_blocking() else coroutine)


_LOOP_THREAD = "yobu-loop"
_loop_lock = threading.RLock()  # the garbage collector may close a model while this is held


def spawn(coroutine: Coroutine[Any, Any, T]) -> Future[T]:
    """Start a coroutine on yobu's background loop, the home of connections that outlive one call."""
    with _loop_lock:
        return asyncio.run_coroutine_threadsafe(coroutine, _background_loop())


@functools.cache
def _background_loop() -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name=_LOOP_THREAD, daemon=True).start()
    return loop


def on_background_loop() -> bool:
    return threading.current_thread().name == _LOOP_THREAD


def _forget_loop() -> None:
    global _loop_lock
    _loop_lock = threading.RLock()
    _background_loop.cache_clear()


if hasattr(os, "register_at_fork"):  # a forked child has none of its parent's threads
    os.register_at_fork(after_in_child=_forget_loop)


class Channel(Generic[T]):
    """An unbounded queue from any thread to one reader. An exception put into it is raised at the reader."""

    def __init__(self) -> None:
        self._items: deque[T | Exception] = deque()
        self._arrival: Future[None] | None = None
        self._lock = threading.Lock()

    def put(self, item: T | Exception) -> None:
        with self._lock:
            self._items.append(item)
            arrival, self._arrival = self._arrival, None
        if arrival and arrival.set_running_or_notify_cancel():
            arrival.set_result(None)

    async def get(self) -> T:
        with self._lock:
            arrival = self._arrival = None if self._items else Future()
        if arrival:
            await wait(arrival)
        item = self._items.popleft()
        if isinstance(item, Exception):
            raise item
        return item
