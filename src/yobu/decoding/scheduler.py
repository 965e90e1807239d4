"""Continuous batching: one thread runs passes for every request, admitting and retiring them between passes."""

import atexit
import functools
import threading
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from llguidance import LLMatcher

from yobu.decoding.batch import Work, accept, plan_pass, run_pass
from yobu.decoding.constraint import Constraint
from yobu.decoding.cost import PassCost
from yobu.decoding.disk import DiskCache
from yobu.decoding.prefixes import PrefixCache, common_length
from yobu.decoding.sequence import SequenceState
from yobu.engines.engine import Engine
from yobu.errors import BusyError, GenerationError, RequestError, YobuError
from yobu.generator import Job
from yobu.vocabulary import Vocabulary

_MAX_RUNNING = 16
_WORTH_SHARING = 32  # tokens


class Scheduler:
    def __init__(self, engine: Engine, vocabulary: Vocabulary, *, disk_cache: bool = True, max_queue: int = 256):
        self.engine, self._vocabulary, self._max_queue = engine, vocabulary, max_queue
        self.context = engine.context
        self._waiting: deque[SequenceState] = deque()
        self._running: list[SequenceState] = []
        self._prefixes = PrefixCache(engine)
        self._disk = DiskCache(engine, self._prefixes) if disk_cache and engine.identity else None
        self._cost = PassCost(engine.token_cost)
        self._matcher = functools.lru_cache(32)(functools.partial(LLMatcher, vocabulary.guidance, log_level=0))
        self._changed = threading.Condition()
        self._closed = False
        self._thread = threading.Thread(target=self._serve, name="yobu-scheduler", daemon=True)
        self._thread.start()
        atexit.register(self.close)

    def start(self, job: Job) -> SequenceState:
        if any(not 0 <= token < self._vocabulary.size for token, _ in job.sampling.logit_bias):
            raise RequestError(f"logit_bias names a token outside the vocabulary of {self._vocabulary.size}.")
        sequence = SequenceState(job, self._vocabulary, self.engine.takes_trees)
        with self._changed:
            if self._closed:
                raise GenerationError("The model is closed.")
            if sum(not s.finished for s in (*self._waiting, *self._running)) >= self._max_queue + self._max_running:
                raise BusyError(f"The queue is full: {self._max_queue} requests are waiting.")
            self._waiting.append(sequence)
            self._changed.notify()
        return sequence

    def close(self) -> None:
        atexit.unregister(self.close)
        with self._changed:
            self._closed = True
            self._changed.notify()
        self._thread.join()

    def _step(self) -> None:
        self._admit()
        batch = plan_pass(self._running, self.engine, self._cost)
        if self._prefixes.make_room(sum(work.size for work in batch), self._running):
            self._run(batch)
        else:
            self._preempt()
        self._retire()

    def _serve(self) -> None:
        while self._await_work():
            try:
                self._step()
            except Exception as error:  # the thread must outlive any fault, or every later request would hang
                for sequence in self._running:
                    self._fail(sequence, error)
                self._retire()
        for sequence in (*self._running, *self._waiting):
            sequence.fail(GenerationError("The model was closed."))
        if self._disk:
            self._disk.flush(closing=True)
        self.engine.close()

    def _await_work(self) -> bool:
        def has_work() -> bool:
            return bool(self._closed or self._waiting or self._running)

        with self._changed:
            busy = self._changed.wait_for(has_work, timeout=2)
        if not busy and self._disk:
            self._disk.flush(closing=False)
        with self._changed:
            self._changed.wait_for(has_work)
        return not self._closed

    @property
    def _max_running(self) -> int:
        return max(1, min(_MAX_RUNNING, self.engine.max_sequences // 2))

    def _admit(self) -> None:
        while self._waiting and len(self._running) < self._max_running:
            sequence = self._waiting[0]
            if not sequence.finished and self._must_wait(sequence):
                return
            with self._changed:
                self._waiting.popleft()
            if sequence.finished:
                continue
            with self._guard(sequence):
                self._prefixes.attach(sequence, self._running)
                self._running.append(sequence)
                if self._disk:
                    self._disk.restore(sequence, self._running)
                if sequence.cached is None:  # not one that comes back after being preempted
                    sequence.cached = sequence.num_computed
                    grammar = sequence.job.grammar
                    sequence.begin(
                        Constraint(self._matcher(grammar).deep_copy(), self._vocabulary) if grammar else None
                    )
            self._retire()

    def _must_wait(self, sequence: SequenceState) -> bool:
        """Whether the next pass is full, the KV would be, or another is about to read this one's prefix."""
        if not self._running:
            return False
        unread = sum(len(other.tokens) - other.num_computed for other in self._running)
        if unread >= self.engine.max_batch:
            return True
        tokens = np.array(sequence.tokens)
        shared = {s: common_length(s.tokens, tokens) for s in self._running if s.job.scope == sequence.job.scope}
        best = max((min(length, other.num_computed) for other, length in shared.items()), default=0)
        needed = len(tokens) - best * self.engine.shares_memory + unread + self.engine.max_batch
        return max(shared.values(), default=0) > best + _WORTH_SHARING or not self._prefixes.fits(needed, self._running)

    def _run(self, batch: list[Work]) -> None:
        try:
            rows = run_pass(batch, self.engine, self._cost) if batch else []
        except Exception as error:
            self._isolate(batch, error)
            return
        for work, logits in zip(batch, rows, strict=True):
            sequence = work.sequence
            with self._guard(sequence):
                accept(work, logits, self.engine)
                if not self.engine.cuts_anywhere and sequence.num_computed in (
                    sequence.job.shared,
                    len(sequence.job.prompt),
                ):
                    self._prefixes.checkpoint(sequence, self._running)

    def _isolate(self, batch: list[Work], error: Exception) -> None:
        """After a failed pass, run its requests one by one, so that only the one at fault fails."""
        if len(batch) == 1:
            self._fail(batch[0].sequence, error)
            return
        for work in batch:
            if self.engine.cuts_anywhere:
                self.engine.cut(work.sequence.id, work.sequence.num_computed)
                self._run([work])
            else:
                self._fail(work.sequence, error)

    def _preempt(self) -> None:
        """The KV is full: the newest request gives its share up, and reads it again later."""
        sequence = self._running.pop()
        self._prefixes.free(sequence.id)
        if not self._running:
            sequence.fail(GenerationError("The KV cache cannot hold this request."))
        with self._changed:
            self._waiting.appendleft(sequence)

    def _retire(self) -> None:
        for sequence in [sequence for sequence in self._running if sequence.finished]:
            self._running.remove(sequence)
            self._prefixes.retire(sequence)

    @contextmanager
    def _guard(self, sequence: SequenceState) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self._fail(sequence, error)

    def _fail(self, sequence: SequenceState, error: Exception) -> None:
        sequence.fail(error if isinstance(error, YobuError) else GenerationError(f"The engine failed: {error!r}"))
        if sequence in self._running:
            self._prefixes.restart(sequence)  # its KV cannot be trusted
