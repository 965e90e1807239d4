"""Other servers as the engine: vLLM, SGLang, llama-server and Ollama. They get a raw prompt and a constraint."""

import asyncio
import threading
from collections.abc import Callable, Coroutine, Sequence
from dataclasses import replace
from pathlib import PurePath
from typing import Any, TypeAlias, TypeVar

from yobu import bridge
from yobu.errors import BusyError, GenerationError, LoadError, RequestError
from yobu.generator import Generation, Job
from yobu.remote import discovery, ollama
from yobu.remote.completion import Completion
from yobu.remote.deltas import DeltaStream, RemoteGeneration
from yobu.remote.replica import Replica, UnreachableError
from yobu.remote.replicas import Replicas
from yobu.remote.stages import Stages
from yobu.remote.upstream import Upstream, UpstreamConstraint
from yobu.vocabulary import TextSide

T = TypeVar("T")
ReadTokenizer: TypeAlias = Callable[[str], TextSide]  # from a hub id or folder

STREAMS_PER_REPLICA = 512  # the replica queues these itself


class Remote:
    """A `TokenGenerator` over the replicas of one upstream."""

    has_logits = has_doubts = needs_boundaries = False

    def __init__(
        self,
        urls: Sequence[str],
        read_tokenizer: ReadTokenizer,
        *,
        key: str | None = None,
        tokenizer: str | None = None,
        context: int | None = None,
        max_queue: int = 256,
    ) -> None:
        self._replicas = Replicas(urls, key)
        self._max_open = STREAMS_PER_REPLICA * len(urls) + max_queue
        self._open: set[RemoteGeneration] = set()
        self._lock = threading.Lock()
        try:
            self.upstream = _run(self._identify(context))
            self.text_side = self._read_text_side(read_tokenizer, tokenizer)
            self.vocabulary = self.text_side.vocabulary
            self._probe_prompt = self.vocabulary.encode_plain("Hello", True)
            self.takes_lark = _run(self._probe())
        except BaseException as error:
            self.close()
            if isinstance(error, GenerationError | BusyError):
                raise LoadError(str(error)) from error
            raise

    @property
    def context(self) -> int:
        return self.upstream.context

    def start(self, job: Job) -> Generation:
        if any(not 0 <= token < self.vocabulary.size for token, _ in job.sampling.logit_bias):
            raise RequestError(f"logit_bias names a token outside the vocabulary of {self.vocabulary.size}.")
        if job.sampling.logit_bias and not self.upstream.takes_logit_bias:
            raise RequestError(f"{self.upstream.kind} cannot honour logit_bias.")
        with self._lock:
            if len(self._open) >= self._max_open:
                raise BusyError(f"The queue is full: {self._max_open} requests are with the upstream.")
            if self.takes_lark or job.grammar is None or job.spec is None:
                deltas = self._complete(job, job.grammar)
            else:
                deltas = Stages(job.spec, self.vocabulary, job, self._complete, self.upstream.takes_gbnf)
            return RemoteGeneration(deltas, job.guide, self._open)

    def close(self) -> None:
        closed = bridge.spawn(self._replicas.close())
        if not bridge.on_background_loop():  # the garbage collector may run on any thread
            closed.result()

    def _complete(self, job: Job, constraint: UpstreamConstraint) -> DeltaStream:
        return Completion(self.upstream, self._replicas, self.vocabulary, job, constraint)

    async def _identify(self, context: int | None) -> Upstream:
        """What the replicas are. Those that are down may join later."""
        answers = await asyncio.gather(*map(discovery.identify, self._replicas.all), return_exceptions=True)
        found = []
        for replica, answer in zip(self._replicas.all, answers, strict=True):
            if isinstance(answer, Upstream):
                found.append(answer)
                _require_alike(found[0], answer, replica)
                replica.healthy = True
            elif not isinstance(answer, UnreachableError) or (not found and replica is self._replicas.all[-1]):
                raise answer
        most = min(upstream.context for upstream in found)
        if context and context > most:
            raise LoadError(f"context is {context:,}, but the upstream takes at most {most:,} tokens.")
        usual = min(most, ollama.DEFAULT_CONTEXT) if isinstance(found[0], ollama.Ollama) else most
        return replace(found[0], context=context or usual)

    def _read_text_side(self, read_tokenizer: ReadTokenizer, chosen: str | None) -> TextSide:
        if not (source := chosen or self.upstream.tokenizer):
            return self.upstream.offered_text_side(self._replicas)
        try:
            text = read_tokenizer(source)
        except LoadError as error:
            raise LoadError(f"The upstream's tokenizer is needed; name it with --tokenizer. {error}") from error
        theirs = self._replicas.blocking(lambda replica: discovery.sample_ids(self.upstream, replica))
        discovery.check_tokenizer(text.vocabulary, theirs)
        return text

    async def _probe(self) -> bool:
        alive = [replica for replica in self._replicas.all if replica.healthy]
        takes_lark = all(await asyncio.gather(*map(self._takes_lark, alive)))
        await self._replicas.watch(self.upstream.health_path, self._admit)
        return takes_lark

    async def _takes_lark(self, replica: Replica) -> bool:
        return await discovery.takes_lark(self.upstream, replica, self.vocabulary, self._probe_prompt)

    async def _admit(self, replica: Replica) -> None:
        """Whatever answers at a replica's address after a while may have been started differently."""
        found = await discovery.identify(replica)
        _require_alike(self.upstream, found, replica)
        if found.context < self.context or await self._takes_lark(replica) < self.takes_lark:
            raise LoadError(f"The replica at {replica.url} can do less than the others.")


def _require_alike(first: Upstream, other: Upstream, replica: Replica) -> None:
    # llama-server calls a model by its path, which may differ from one machine to the next.
    if (first.kind, PurePath(first.model).name) != (other.kind, PurePath(other.model).name):
        raise LoadError(
            f"Replicas must be alike, but {replica.url} is {other.kind} with {other.model}, "
            f"and another is {first.kind} with {first.model}."
        )


def _run(coroutine: Coroutine[Any, Any, T]) -> T:
    return bridge.block(bridge.wait(bridge.spawn(coroutine)))
