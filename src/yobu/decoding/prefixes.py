"""Which KV the engine holds, so that a prompt is read once.

Sequences that begin alike share their KV inside the engine, so together they form a prefix tree.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import count

import numpy as np
from numpy.typing import NDArray

from yobu.decoding.sequence import SequenceState
from yobu.engines.engine import Engine

_IDLE_TOKENS = 6144  # beyond this, idle KV is kept only for the latest few sequences
_ALWAYS_KEPT = 5  # what one turn leaves of a recurrent model: its end, its boundaries and the tools


@dataclass
class Idle:
    scope: str
    tokens: NDArray[np.int64]


def common_length(first: Iterable[int], second: Iterable[int]) -> int:
    a, b = np.asarray(first), np.asarray(second)
    length = min(len(a), len(b))
    differ = np.flatnonzero(a[:length] != b[:length])
    return int(differ[0]) if len(differ) else length


class PrefixCache:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self.idle: dict[int, Idle] = {}  # by the engine's id, least recently used first
        # For each id in use, the runs of KV that it borrowed or wrote, as (the writer's serial number, start).
        self._runs: dict[int, list[tuple[int, int]]] = {}
        self._serials = count()

    def attach(self, sequence: SequenceState, running: list[SequenceState]) -> None:
        """Give the sequence an id, and the longest prefix that any sequence of its scope has already read."""
        wanted = np.array(sequence.tokens[:-1])  # the last token is always read, for its logits
        held = {id_: idle.tokens for id_, idle in self.idle.items() if idle.scope == sequence.job.scope}
        held |= {s.id: np.array(s.tokens[: s.num_computed]) for s in running if s.job.scope == sequence.job.scope}
        lengths = {id_: common_length(tokens, wanted) for id_, tokens in held.items()}
        usable = [id_ for id_ in held if self._engine.shares_any_prefix or lengths[id_] == len(held[id_])]
        source = max(reversed(usable), key=lengths.__getitem__, default=None)
        points = sequence.snapshot_points
        still_needed = [id_ for id_ in usable if lengths[id_] == len(held[id_]) and lengths[id_] in points]
        for id_ in (*still_needed, source):
            if id_ in self.idle:
                self.idle[id_] = self.idle.pop(id_)  # used just now
        sequence.id, sequence.num_computed = self._fork(source, 0 if source is None else lengths[source], running)

    def snapshot(self, sequence: SequenceState, running: list[SequenceState]) -> None:
        """Keep a copy of the present state, for an engine that cannot come back to it by cutting."""
        if len(running) + 1 < self._engine.max_sequences:
            id_, length = self._fork(sequence.id, sequence.num_computed, running)
            self._rest(id_, Idle(sequence.job.scope, np.array(sequence.tokens[:length])))

    def retire(self, sequence: SequenceState) -> None:
        self._rest(sequence.id, Idle(sequence.job.scope, np.array(sequence.tokens[: sequence.num_computed])))
        while len(self.idle) > _ALWAYS_KEPT and self._used([], self.idle) > _IDLE_TOKENS:
            self.free(next(iter(self.idle)))

    def restart(self, sequence: SequenceState) -> None:
        """Forget what the sequence has read."""
        self._engine.cut(sequence.id, 0)
        self._runs[sequence.id], sequence.num_computed = [(next(self._serials), 0)], 0

    def free(self, id_: int) -> None:
        self.idle.pop(id_, None)
        del self._runs[id_]
        self._engine.cut(id_, 0)

    def fits(self, tokens: int, running: list[SequenceState]) -> bool:
        """Whether `tokens` more would fit if all idle KV were evicted."""
        return self._used(running, {}) + tokens <= self._engine.capacity

    def make_room(self, tokens: int, running: list[SequenceState]) -> bool:
        """Evict idle KV until `tokens` more fit. False if even that is not enough."""
        while self._used(running, self.idle) + tokens > self._engine.capacity:
            if not self.idle:
                return False
            self.free(next(iter(self.idle)))
        return True

    def _fork(self, source: int | None, length: int, running: list[SequenceState]) -> tuple[int, int]:
        if len(self._runs) == self._engine.max_sequences:
            self.free(next(iter(self.idle)))
        id_ = next(id_ for id_ in count() if id_ not in self._runs)
        if not self._engine.shares_memory and not self.make_room(length, running):
            length = 0
        borrowed: list[tuple[int, int]] = []
        if length and source in self._runs:  # making room may have evicted it
            length = self._engine.share(source, id_, length)
            borrowed = [run for run in self._runs[source] if run[1] < length and self._engine.shares_memory]
        else:
            length = 0
        self._runs[id_] = [*borrowed, (next(self._serials), length if borrowed else 0)]
        return id_, length

    def _rest(self, id_: int, new: Idle) -> None:
        """Let a sequence go idle, unless another holds all that it does; drop those that it makes redundant."""
        redundant = []
        for other, old in self.idle.items():
            shorter = min(len(old.tokens), len(new.tokens))
            replaceable = self._engine.shares_any_prefix or len(old.tokens) == len(new.tokens)
            if old.scope == new.scope and replaceable and common_length(old.tokens, new.tokens) == shorter:
                redundant.append(other if shorter == len(old.tokens) else id_)
        self.idle[id_] = new
        for other in [id_] if id_ in redundant or not len(new.tokens) else redundant:
            self.free(other)

    def _used(self, running: list[SequenceState], idle: dict[int, Idle]) -> int:
        """Tokens of KV in all, counting each shared run once."""
        lengths = {id_: len(entry.tokens) for id_, entry in idle.items()} | {s.id: s.num_computed for s in running}
        longest: dict[int, int] = {}
        for id_, end in lengths.items():
            for serial, start in reversed(self._runs[id_]):
                longest[serial], end = max(longest.get(serial, 0), end - start), min(start, end)
        return sum(longest.values())
