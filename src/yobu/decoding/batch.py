"""One pass over the running sequences: who reads what, and what is kept of it."""

import time
from dataclasses import dataclass

from yobu.decoding.cost import LEAVING_ONE, PassCost
from yobu.decoding.drafts import Draft
from yobu.decoding.sequence import SequenceState
from yobu.engines.engine import Engine, Logits, Span

_MAX_DRAFT = 64
_OLDEST_SHARE = 4  # a quarter of each pass
_MAX_PACE = 5  # one lucky pass says little of the next


@dataclass
class Work:
    sequence: SequenceState
    unread: list[int]
    draft: Draft | None  # None while more of the prompt remains

    @property
    def size(self) -> int:
        return len(self.unread) + len(self.draft.tokens if self.draft else ())

    def span(self) -> Span:
        sequence, count = self.sequence, len(self.unread)
        if self.draft is None:
            return Span(sequence.id, sequence.num_computed, self.unread, [])
        parents = [*range(-1, count - 1), *(count + parent for parent in self.draft.parents)]
        is_chain = parents == list(range(-1, self.size - 1))
        logit_indices = range(count - 1, self.size)
        return Span(
            sequence.id,
            sequence.num_computed,
            self.unread + self.draft.tokens,
            logit_indices,
            None if is_chain else parents,
        )


def plan_pass(running: list[SequenceState], engine: Engine, cost: PassCost) -> list[Work]:
    """Whoever has least to read goes first, so a long prompt stops no one. The oldest always keeps a share."""
    running = [sequence for sequence in running if sequence.suspect][:1] or running
    floor = cost.floor(sum(min(sequence.pace, _MAX_PACE) for sequence in running))
    reserved = min(engine.max_batch // _OLDEST_SHARE, running[0].num_unread)
    left, batch = engine.max_batch - reserved, []
    for sequence in sorted(running, key=lambda sequence: sequence.num_unread):
        left += reserved if sequence is running[0] else 0
        if not left:
            continue
        work = _reading(sequence, engine, left)
        if len(work.unread) == sequence.num_unread:
            room = min(_MAX_DRAFT, (left - len(work.unread)) // len(running)) if engine.drafts else 0
            work.draft = sequence.draft(floor, room) if room else Draft()
            if len(running) == len(work.unread) == 1 and work.draft.expected < LEAVING_ONE:
                work.draft = Draft()
        batch.append(work)
        left -= work.size
    return batch


def _reading(sequence: SequenceState, engine: Engine, most: int) -> Work:
    start = sequence.num_computed
    snapshots = [] if engine.shares_any_prefix else [point for point in sequence.snapshot_points if point > start]
    return Work(sequence, sequence.tokens[start : min([start + most, *snapshots])], None)


def run_pass(batch: list[Work], engine: Engine, cost: PassCost) -> list[Logits]:
    spans = [work.span() for work in batch]
    started = time.perf_counter()
    logits = engine.forward(spans)
    cost.record(sum(work.size for work in batch), time.perf_counter() - started)
    rows, start = [], 0
    for span in spans:
        rows.append(logits[start : start + len(span.logit_indices)])
        start += len(span.logit_indices)
    return rows


def accept(work: Work, logits: Logits, engine: Engine) -> None:
    """Write the tokens that the pass settled, and drop the KV of the rest of the draft."""
    sequence = work.sequence
    sequence.num_computed += len(work.unread)
    if work.draft is None:
        return
    path = sequence.advance(work.draft, logits)
    if len(path) < len(work.draft.tokens):
        engine.commit(sequence.id, sequence.num_computed, path)
    sequence.num_computed += len(path)
