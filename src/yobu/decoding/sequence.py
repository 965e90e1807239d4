"""One job while it runs."""

import codecs
from collections import deque
from typing import Literal, TypeAlias

import numpy as np

from yobu.bridge import Channel
from yobu.decoding.constraint import Constraint
from yobu.decoding.drafts import Draft, Drafter, Node
from yobu.decoding.sampling import Sampler, log_total
from yobu.engines.engine import Logits
from yobu.errors import GenerationError
from yobu.events import Token
from yobu.generator import Chunk, Job
from yobu.vocabulary import Vocabulary

Finish: TypeAlias = Literal["stop", "length"]


class SequenceState:
    """The reader calls `next` and `cancel`; everything else belongs to the scheduler's thread."""

    def __init__(self, job: Job, vocabulary: Vocabulary, branches: bool) -> None:
        self.job = job
        self.tokens = list(job.prompt)
        self.id = -1  # the engine's, once admitted
        self.num_computed = 0  # how many of `tokens` have KV
        self.cached: int | None = None  # how many of those came from a cache
        self.finished = False
        self.pace = 2.0  # tokens gained in a recent pass
        self._vocabulary = vocabulary
        self._sampler = Sampler(job.sampling)
        self._drafter = Drafter(vocabulary, job.guess, branches)
        self._constraint: Constraint | None = None
        self._forced: deque[int] = deque()
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._written = ""
        self._unsent: list[Token] = []
        self._sent = 0  # characters of `_written`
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

    def begin(self, constraint: Constraint | None) -> None:
        """Write whatever the grammar forces before the first pass."""
        self._constraint = constraint
        self.advance(Draft(), None)

    def draft(self, floor: float, room: int) -> Draft:
        return self._drafter.draft(self.tokens, self._written, self._constraint, floor, min(room, self.room - 1))

    def advance(self, draft: Draft, logits: Logits | None) -> list[int]:
        """Write tokens for as long as they are forced or the draft has their logits. Returns the path through it."""
        node: Node | None = draft.root
        path: list[int] = []
        before = len(self.tokens)
        while not (finish := self._finish()):
            if self._constraint and not self._forced:
                self._forced.extend(self._constraint.forced())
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
            self.pace += (len(self.tokens) - before - self.pace) / 3
        if finish or logits is not None:
            self._send(finish)
        return path

    def _choose(self, logits: Logits, node: Node) -> Token:
        if self._constraint:
            logits = self._constraint.mask(logits)
        if not np.isfinite(logits.max()):
            raise GenerationError("The model's logits are not finite; its weights may be damaged.")
        steered = logits
        for tokens, amount in self.job.nudge(self._written) if self.job.nudge else ():
            steered = steered.copy()
            steered[tokens] += amount
        token = self._sampler.choose(steered)
        total, spell = log_total(logits), self._vocabulary.token_bytes
        alternatives: tuple[tuple[bytes, float], ...] = ()
        if count := self.job.sampling.logprobs:
            best = sorted(np.argpartition(-logits, count)[:count], key=lambda other: -logits[other])
            alternatives = tuple((spell(int(t)), float(logits[t] - total)) for t in best if logits[t] > -np.inf)
        drafted = token in node.children and node.children[token].index >= 0
        return Token(
            token, spell(token), "drafted" if drafted else "sampled", float(logits[token] - total), alternatives
        )

    def _append(self, token: Token) -> None:
        self.tokens.append(token.id)
        self._unsent.append(token)
        self._sampler.written[token.id] += 1
        if token.id not in self._vocabulary.ends or (self._constraint and not self._constraint.may_end):
            self._written += self._decoder.decode(token.bytes)
        if self._constraint:
            self._constraint.consume(token.id)

    def _finish(self) -> Finish | None:
        if self._constraint:
            ended = self._constraint.ended
        else:
            ended = len(self.tokens) > len(self.job.prompt) and self.tokens[-1] in self._vocabulary.ends
        return "stop" if ended else "length" if self.room <= 0 else None

    def _send(self, finish: Finish | None) -> None:
        self._chunks.put(Chunk(self._written[self._sent :], tuple(self._unsent), self.cached or 0, finish))
        self._sent, self._unsent = len(self._written), []
        self.finished |= finish is not None
