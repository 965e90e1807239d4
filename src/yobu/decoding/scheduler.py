"""Continuous batching: one thread runs passes for every request, admitting and retiring them between passes."""

import threading
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice

from llguidance import LLMatcher

from yobu.cache import Cache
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
_LOOKAHEAD = 32  # waiting requests that may overtake those before them
_IDLE_SECONDS = 2  # before toolsets are saved


class Scheduler:
    has_logits = has_doubts = takes_lark = True

    def __init__(self, engine: Engine, vocabulary: Vocabulary, *, disk_cache: bool = True, max_queue: int = 256):
        self.engine, self._vocabulary, self._max_queue = engine, vocabulary, max_queue
        self.context, self.needs_boundaries = engine.context, not engine.shares_any_prefix
        self._waiting: deque[SequenceState] = deque()
        self._running: list[SequenceState] = []
        self._prefixes = PrefixCache(engine)
        self._disk = DiskCache(engine, self._prefixes) if disk_cache and engine.identity else None
        self._cost = PassCost(engine.token_cost)
        self._matchers: Cache[LLMatcher] = Cache(32 << 20, bytes_per_character=200)
        self._changed = threading.Condition()
        self._closed = False
        self._thread = threading.Thread(target=self._serve, name="yobu-scheduler", daemon=True)
        self._thread.start()

    def start(self, job: Job) -> SequenceState:
        if any(not 0 <= token < self._vocabulary.size for token, _ in job.sampling.logit_bias):
            raise RequestError(f"logit_bias names a token outside the vocabulary of {self._vocabulary.size}.")
        sequence = SequenceState(job, self._vocabulary, self.engine.drafts == "tree")
        with self._changed:
            if self._closed:
                raise GenerationError("The model is closed.")
            unfinished = sum(not other.finished for other in (*self._waiting, *self._running))
            if unfinished >= self._max_queue + self._max_running and not job.aside:
                raise BusyError(f"The queue is full: {self._max_queue} requests are waiting.")
            (self._waiting.appendleft if job.aside else self._waiting.append)(sequence)
            self._changed.notify()
        return sequence

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify()
        if threading.current_thread() is not self._thread:  # the garbage collector may run on any thread
            self._thread.join()

    def _step(self) -> None:
        self._admit()
        if not self._running:
            return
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
            except BaseException as error:  # the thread must outlive any fault, or every later request would hang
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
            busy = self._changed.wait_for(has_work, timeout=_IDLE_SECONDS)
        if not busy and self._disk:
            self._disk.flush(closing=False)
        with self._changed:
            self._changed.wait_for(has_work)
        return not self._closed

    @property
    def _max_running(self) -> int:
        return max(1, min(_MAX_RUNNING, self.engine.max_sequences // 2))

    def _admit(self) -> None:
        with self._changed:
            self._waiting = deque(sequence for sequence in self._waiting if not sequence.finished)
            candidates = list(islice(self._waiting, _LOOKAHEAD))
        for sequence in candidates:
            if len(self._running) >= self._max_running:
                return
            ready, promised = self._shared_with_running(sequence)
            if promised > ready + _WORTH_SHARING:  # another is about to read its prefix
                continue
            if self._running and not self._has_room_for(sequence, ready):
                return  # none overtakes it, or a long prompt might never find room
            with self._changed:
                self._waiting.remove(sequence)
            with self._guard(sequence):
                self._attach(sequence)
            self._retire()

    def _shared_with_running(self, sequence: SequenceState) -> tuple[int, int]:
        """The longest prefix that a running sequence has read, and the longest that one will have."""
        peers = [other for other in self._running if other.job.scope == sequence.job.scope]
        common = {other: common_length(other.prompt_array, sequence.prompt_array) for other in peers}
        ready = (min(length, other.num_computed) for other, length in common.items())
        return max(ready, default=0), max(common.values(), default=0)

    def _has_room_for(self, sequence: SequenceState, shared: int) -> bool:
        own = len(sequence.tokens) - (shared if self.engine.shares_memory else 0)
        unread = sum(other.num_unread for other in self._running)
        return self._prefixes.fits(own + unread + self.engine.max_batch, self._running)

    def _attach(self, sequence: SequenceState) -> None:
        self._prefixes.attach(sequence, self._running)
        self._running.append(sequence)
        if self._disk:
            self._disk.restore(sequence, self._running)
        if sequence.cached is None:  # not one that comes back after being preempted
            sequence.cached = sequence.num_computed
            sequence.begin(self._constraint(sequence.job.grammar) if sequence.job.grammar else None)

    def _constraint(self, grammar: str) -> Constraint:
        matcher = self._matchers.get(grammar, lambda: LLMatcher(self._vocabulary.guidance, grammar, log_level=0))
        return Constraint(matcher.deep_copy(), self._vocabulary)

    def _run(self, batch: list[Work]) -> None:
        try:
            rows = run_pass(batch, self.engine, self._cost)
        except Exception as error:
            self._isolate(batch, error)
            return
        for work, logits in zip(batch, rows, strict=True):
            sequence = work.sequence
            with self._guard(sequence):
                accept(work, logits, self.engine)
                if self.needs_boundaries and sequence.num_computed in sequence.snapshot_points:
                    self._prefixes.snapshot(sequence, self._running)

    def _isolate(self, batch: list[Work], error: Exception) -> None:
        """After a failed pass, its requests run one by one, so that only the one at fault fails."""
        if len(batch) == 1:
            self._fail(batch[0].sequence, error)
            return
        for sequence in (work.sequence for work in batch):
            with self._guard(sequence):
                sequence.suspect = True
                if self.engine.shares_any_prefix:
                    self.engine.cut(sequence.id, sequence.num_computed)
                else:  # its state cannot be taken back
                    self._prefixes.restart(sequence)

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
        """A fault here is this request's alone. A panic in Rust is no Exception."""
        try:
            yield
        except BaseException as error:
            self._fail(sequence, error)

    def _fail(self, sequence: SequenceState, error: BaseException) -> None:
        sequence.fail(error if isinstance(error, YobuError) else GenerationError(f"The engine failed: {error!r}"))
        if sequence in self._running:
            self._prefixes.restart(sequence)  # its KV cannot be trusted
