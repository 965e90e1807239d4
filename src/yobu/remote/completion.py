"""One raw completion by an upstream."""

import asyncio
import re
import secrets
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from dataclasses import replace

from yobu import bridge
from yobu.errors import BusyError, ContextOverflowError, GenerationError, YobuError
from yobu.events import Token
from yobu.generator import Job
from yobu.remote.deltas import Delta
from yobu.remote.replica import RefusedError, Replica, UnreachableError
from yobu.remote.replicas import Replicas
from yobu.remote.upstream import Upstream, UpstreamConstraint
from yobu.schema.loosening import ever_looser
from yobu.vocabulary import Vocabulary

_OVERFLOW = re.compile(r"(exceeds|longer than|maximum) .*context (length|size)", re.IGNORECASE)
# llama-server's slots share their KV, and one that yobu has just hung up on may not have let go of it yet.
_KV_FULL = "Context size has been exceeded"
_PAUSES = (0.2, 1.0, 3.0)  # seconds
_UNREPORTED = Token(-1, b"", "sampled")  # counted by the upstream, but not shown: part of a character, or the end


async def complete(
    upstream: Upstream, replica: Replica, job: Job, constraint: UpstreamConstraint, vocabulary: Vocabulary
) -> AsyncGenerator[Delta, None]:
    """One replica's deltas, the last of which has `finish`."""
    count, last, control = 0, None, None
    async with aclosing(replica.stream(upstream.path, upstream.body(job, constraint, vocabulary))) as events:
        async for event in events:
            delta, total = upstream.read(event, vocabulary)
            if last:  # what follows the finish may still count the cached tokens
                last = replace(last, cached_tokens=max(last.cached_tokens, delta.cached_tokens))
                continue
            tokens = (_UNREPORTED,) * (total - count - len(delta.tokens)) + delta.tokens
            if any(token.alternatives for token in tokens):
                tokens = tuple(replace(t, alternatives=t.alternatives[: job.sampling.logprobs]) for t in tokens)
            delta = delta if tokens == delta.tokens else replace(delta, tokens=tokens)
            count += len(tokens)
            if control:  # only now is it known whether that was one of the tokens that end a turn
                yield replace(control, text="") if delta.finish == "stop" and not tokens else control
                control = None
            if delta.finish:
                last = delta
            elif delta.text in vocabulary.controls:
                control = delta
            elif delta.text or tokens:
                yield delta
    if not last:
        raise UnreachableError(f"The upstream at {replica.url} hung up in the middle of a reply.")
    yield last


class Completion:
    """If its replica is lost, another writes the reply again, and what was delivered is passed over."""

    def __init__(
        self, upstream: Upstream, replicas: Replicas, vocabulary: Vocabulary, job: Job, constraint: UpstreamConstraint
    ) -> None:
        # With a seed, the second writing can match the first. 31 bits suit every upstream.
        seed = secrets.randbits(31) if job.sampling.seed is None else job.sampling.seed % 2**31
        self._job = replace(job, sampling=replace(job.sampling, seed=seed if job.sampling.temperature else None))
        self._upstream, self._replicas, self._vocabulary = upstream, replicas, vocabulary
        self._delivered: list[str] = []
        self._deltas: bridge.Channel[Delta] = bridge.Channel()
        self._task = bridge.spawn(self._run(constraint))

    async def next(self) -> Delta:
        return await self._deltas.get()

    def cancel(self) -> None:
        self._task.cancel()

    async def _run(self, constraint: UpstreamConstraint) -> None:
        try:
            await self._try_each(ever_looser(constraint) if isinstance(constraint, dict) else [constraint])
        except UnreachableError as error:
            self._deltas.put(GenerationError(f"The reply was cut off. {error}") if self._delivered else error)
        except YobuError as error:
            self._deltas.put(error)
        except Exception as error:  # the reader must never be left waiting
            self._deltas.put(GenerationError(f"{self._upstream.kind} sent something unexpected: {error!r}"))

    async def _try_each(self, constraints: Sequence[UpstreamConstraint], pauses: Sequence[float] = _PAUSES) -> None:
        job, constraint = self._job, constraints[0]
        try:
            await self._replicas.call(lambda replica: self._write(replica, constraint), job.prompt, job.scope)
        except RefusedError as error:
            if _OVERFLOW.search(error.reason):
                # Only the upstream counts exactly, so the prompt is at least as long as its context.
                raise ContextOverflowError(
                    max(len(job.prompt), self._upstream.context), self._upstream.context
                ) from error
            if _KV_FULL in error.reason:
                if not pauses:
                    raise BusyError("The upstream's KV cache is full.") from error
                await asyncio.sleep(pauses[0])
                await self._try_each(constraints, pauses[1:])
            elif len(constraints) > 1 and error.status not in (401, 403):
                await self._try_each(constraints[1:], pauses)
            else:
                raise

    async def _write(self, replica: Replica, constraint: UpstreamConstraint) -> None:
        repeated = "".join(self._delivered)
        async with aclosing(complete(self._upstream, replica, self._job, constraint, self._vocabulary)) as deltas:
            if isinstance(constraint, dict):  # JSON is of no use until it is whole, and until then it can be begun anew
                for delta in [delta async for delta in deltas]:
                    self._deltas.put(delta)
                return
            async for delta in deltas:
                if repeated:
                    again, new = delta.text[: len(repeated)], delta.text[len(repeated) :]
                    if not repeated.startswith(again) or (delta.finish and again != repeated):
                        raise GenerationError("The upstream was lost in the middle of this reply. Ask again.")
                    repeated, delta = (
                        repeated[len(again) :],
                        replace(delta, text=new, tokens=delta.tokens if new else ()),
                    )
                if delta.text or delta.tokens or delta.finish:
                    self._delivered.append(delta.text)
                    self._deltas.put(delta)
