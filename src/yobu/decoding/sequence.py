"""One job while it runs."""

import codecs
import math
from collections import deque
from dataclasses import replace

import numpy as np

from yobu.bridge import Channel
from yobu.decoding.constraint import Constraint
from yobu.decoding.drafts import Draft, Drafter, Node
from yobu.decoding.sampling import Sampler, log_total
from yobu.engines.engine import Logits
from yobu.errors import GenerationError
from yobu.events import Token
from yobu.generator import Chunk, End, Job, Piece
from yobu.vocabulary import Vocabulary

_PACE_UPDATE = 1 / 3


class SequenceState:
    """The reader calls `next` and `cancel`; everything else belongs to the scheduler's thread."""

    def __init__(self, job: Job, vocabulary: Vocabulary, branches: bool) -> None:
        self.job = job
        self.tokens = list(job.prompt)
        self.prompt_array = np.array(job.prompt)  # for comparing prefixes
        self.id = -1  # the engine's, once admitted
        self.num_computed = 0  # how many of `tokens` have KV
        self.cached: int | None = None  # how many of those came from a cache
        self.finished = False
        self.pace = 2.0  # tokens gained in a pass, as a moving average
        self.suspect = False  # it was in a pass that failed, and runs alone until it is past that place
        self._vocabulary = vocabulary
        self._sampler = Sampler(job.sampling)
        self._drafter = Drafter(vocabulary, job.guide, branches)
        self._constraint: Constraint | None = None
        self._forced: deque[int] = deque()
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._unsent: list[Piece] = []
        self._chunks: Channel[Chunk] = Channel()

    async def next(self) -> Chunk:
        return await self._chunks.get()

    def cancel(self) -> None:
        self.finished = True

    def fail(self, error: Exception) -> None:
        self.finished = True
        self._chunks.put(error)

    @property
    def room(self) -> int:
        """How many more tokens the reply may have."""
        return len(self.job.prompt) + (self.job.sampling.max_tokens or 0) - len(self.tokens)

    @property
    def num_unread(self) -> int:
        return len(self.tokens) - self.num_computed

    @property
    def snapshot_points(self) -> set[int]:
        """The lengths at which later prompts are likely to part from this one."""
        return {self.job.shared, *(self.job.boundaries or [len(self.job.prompt)])} - {0}

    def begin(self, constraint: Constraint | None) -> None:
        """Write whatever the grammar forces before the first pass."""
        self._constraint = constraint
        self.advance(Draft(), None)

    def draft(self, floor: float, room: int) -> Draft:
        begun = len(self.tokens) > len(self.job.prompt)
        return self._drafter.draft(self.tokens, begun, self._constraint, floor, min(room, self.room - 1))

    def advance(self, draft: Draft, logits: Logits | None) -> list[int]:
        """Write tokens for as long as they are forced or the draft has their logits. Returns the path through it."""
        node: Node | None = draft.root
        path: list[int] = []
        before = len(self.tokens)
        while not (finish := self._finish()):
            if self._constraint and not self._forced:
                forced = self._constraint.forced()
                self._forced.extend([] if forced and self.job.guide.is_within_value() else forced)
            if self._forced:
                token = self._forced.popleft()
                chosen = Token(token, self._vocabulary.token_bytes(token), "forced", 0.0)
            elif node is not None and logits is not None:
                chosen = self._choose(logits[1 + node.index], node)
            else:
                break
            self._append(chosen)
            node = node and node.children.get(chosen.id)
            if node and node.index >= 0:
                path.append(node.index)
            else:
                node = None
        if logits is not None:
            self.suspect = False
            self.pace += (len(self.tokens) - before - self.pace) * _PACE_UPDATE
        if finish or logits is not None:
            self._send(finish)
        return path

    def _choose(self, unmasked: Logits, node: Node) -> Token:
        logits = self._constraint.mask(unmasked) if self._constraint else unmasked
        if not np.isfinite(logits.max()):
            raise GenerationError("The model's logits are not finite; its weights may be damaged.")
        steered = logits
        for tokens, amount in self.job.guide.lean():
            steered = steered.copy()
            steered[tokens] += amount
        token = self._sampler.choose(steered)
        total, spell = log_total(logits), self._vocabulary.token_bytes
        alternatives: tuple[tuple[bytes, float], ...] = ()
        if count := self.job.sampling.logprobs:
            best = sorted(np.argpartition(-logits, count)[:count], key=lambda other: -logits[other])
            alternatives = tuple((spell(int(t)), float(logits[t] - total)) for t in best if logits[t] > -np.inf)
        drafted = token in node.children and node.children[token].index >= 0
        logprob = float(logits[token] - total)
        chosen = Token(token, spell(token), "drafted" if drafted else "sampled", logprob, alternatives)
        favourite = int(unmasked[: self._vocabulary.size].argmax())
        if self._constraint and favourite != token and not self._constraint.legal_prefix([favourite]):
            return replace(chosen, wanted=spell(favourite), allowed=math.exp(total - log_total(unmasked)))
        return chosen

    def _append(self, token: Token) -> None:
        self.tokens.append(token.id)
        self._sampler.written[token.id] += 1
        ends_turn = token.id in self._vocabulary.ends and (not self._constraint or self._constraint.may_end)
        self._unsent.append(self.job.guide.read(token, "" if ends_turn else self._decoder.decode(token.bytes)))
        if self._constraint:
            self._constraint.consume(token.id)

    def _finish(self) -> End | None:
        if self._constraint:
            ended = self._constraint.ended
        else:
            ended = len(self.tokens) > len(self.job.prompt) and self.tokens[-1] in self._vocabulary.ends
        return "stop" if ended else "length" if self.room <= 0 else None

    def _send(self, finish: End | None) -> None:
        self._chunks.put(Chunk(self._unsent, self.cached or 0, finish))
        self._unsent = []
        self.finished |= finish is not None
