"""Which replica takes a request, and which are alive."""

import asyncio
from collections import OrderedDict
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from typing import TypeVar

from yobu import bridge
from yobu.errors import BusyError, YobuError
from yobu.remote.replica import OverloadedError, Replica, UnreachableError

T = TypeVar("T")

CHECK_SECONDS = 2.0  # between health checks
PATIENCE_SECONDS = 15.0  # for the answer to one
_BLOCK = 32  # tokens
_REMEMBERED_BLOCKS = 200_000


class Replicas:
    def __init__(self, urls: Sequence[str], key: str | None) -> None:
        self.all = [Replica(url, key) for url in urls]
        self._homes: OrderedDict[int, Replica] = OrderedDict()  # by the hash of a prefix: who last read it
        self._admit: Callable[[Replica], Awaitable[None]] | None = None
        self._attempts: dict[Replica, asyncio.Task[None]] = {}
        self._watchers: list[asyncio.Task[None]] = []

    async def watch(self, health_path: str, admit: Callable[[Replica], Awaitable[None]]) -> None:
        """Check each replica from now on. One that was out comes back only if `admit` raises nothing."""

        async def keep_checking(replica: Replica) -> None:
            while True:
                await asyncio.sleep(CHECK_SECONDS)
                try:
                    await replica.ask(health_path, seconds=PATIENCE_SECONDS)
                except YobuError as error:
                    replica.healthy = False
                    if isinstance(error.__cause__, TimeoutError):  # one that refuses connections may be draining
                        replica.give_up()
                else:
                    await self._readmit(replica)

        self._admit = admit
        self._watchers = [asyncio.create_task(keep_checking(replica)) for replica in self.all]

    async def call(self, work: Callable[[Replica], Awaitable[T]], prompt: Sequence[int] = (), scope: str = "") -> T:
        """Do `work` on the replica that suits the prompt, and on the next if that one is lost."""
        prefixes = _prefixes(prompt, scope) if len(self.all) > 1 else []
        failure = UnreachableError(f"No upstream can be reached at {', '.join(replica.url for replica in self.all)}.")
        overloaded: list[Replica] = []
        for _ in range(len(self.all) + 1):  # one more, since a connection kept open may simply have gone stale
            if not any(replica.healthy for replica in self.all):
                await asyncio.gather(*map(self._readmit, self.all))
            if not (able := [replica for replica in self.all if replica.healthy and replica not in overloaded]):
                break
            replica = self._choose(able, prefixes)
            replica.load += 1
            try:
                return await work(replica)
            except OverloadedError as error:
                overloaded.append(replica)
                failure = error
            except UnreachableError as error:
                replica.healthy, failure = False, error
            finally:
                replica.load -= 1
        raise BusyError(str(failure)) if isinstance(failure, OverloadedError) else failure

    def blocking(self, work: Callable[[Replica], Awaitable[T]]) -> T:
        """`call`, from any thread but the background loop's."""
        return bridge.block(bridge.wait(bridge.spawn(self.call(work))))

    async def close(self) -> None:
        for watcher in self._watchers:
            watcher.cancel()
        for replica in self.all:
            await replica.close()

    def _choose(self, able: list[Replica], prefixes: list[int]) -> Replica:
        """The one that has read the longest prefix, unless it has far more to do than another."""
        idlest = min(able, key=lambda replica: replica.load)
        homes = (self._homes.get(prefix) for prefix in reversed(prefixes))
        chosen = next((home for home in homes if home in able and home.load <= 1.25 * idlest.load + 2), idlest)
        for prefix in reversed(prefixes):  # so that the shortest, which most prompts share, are forgotten last
            self._homes[prefix] = chosen
            self._homes.move_to_end(prefix)
        while len(self._homes) > _REMEMBERED_BLOCKS:
            self._homes.popitem(last=False)
        return chosen

    async def _readmit(self, replica: Replica) -> None:
        async def attempt() -> None:
            with suppress(YobuError):  # it stays out until the next check
                if self._admit and not replica.healthy:
                    await self._admit(replica)
                    replica.healthy = True

        if replica not in self._attempts or self._attempts[replica].done():  # all who wait share one attempt
            self._attempts[replica] = asyncio.create_task(attempt())
        await asyncio.shield(self._attempts[replica])


def _prefixes(prompt: Sequence[int], scope: str) -> list[int]:
    hashes = [hash(scope)]
    for end in range(_BLOCK, len(prompt) + 1, _BLOCK):
        hashes.append(hash((hashes[-1], *prompt[end - _BLOCK : end])))
    return hashes[1:]
