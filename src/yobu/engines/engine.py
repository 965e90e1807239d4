"""The seam between decoding and a model's arithmetic."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

Logits: TypeAlias = NDArray[np.float32]


@dataclass(frozen=True)
class Span:
    """New tokens for one sequence."""

    sequence: int  # an id not seen before starts an empty sequence
    position: int  # of the first token: always the sequence's present length
    tokens: Sequence[int]
    logit_indices: Sequence[int]  # rising indices into `tokens` whose logits are needed
    parents: Sequence[int] | None = None  # a tree: the index that each token follows, -1 for the sequence's end


class Engine(ABC):
    """Runs passes and holds each sequence's KV. Only one thread at a time calls it."""

    context: int  # the longest sequence
    capacity: int  # how many tokens of KV fit, over all sequences; at least `context`
    max_sequences: int = 64  # ids stay below this
    max_batch: int = 256  # the most tokens in one pass
    shares_memory: bool = False  # whether a shared prefix counts against `capacity` only once
    shares_any_prefix: bool = True  # False for recurrent state, which can be shared only whole, as a snapshot
    drafts: Literal["chain", "tree"] | None = "chain"  # what `commit` can take back
    token_bytes: int = 0  # of KV, in memory and once saved
    token_cost: float = 0.4  # what one more token adds to a short pass, as a share of it; refined by measurement
    identity: str | None = None  # names all that decides the KV's values; None where `save` is not implemented

    @abstractmethod
    def forward(self, batch: Sequence[Span]) -> Logits:
        """Append each span to its sequence. Returns one row for each of the `logit_indices`, in order."""

    @abstractmethod
    def share(self, source: int, target: int, length: int) -> int:
        """Start the new sequence `target` with up to `length` tokens of `source`. Returns how many it got."""

    @abstractmethod
    def cut(self, sequence: int, length: int) -> None:
        """Keep only the first `length` tokens. A length of 0 frees the sequence, and works on every engine."""

    def commit(self, sequence: int, length: int, path: Sequence[int]) -> None:
        """After a draft: keep the `length` tokens before it, and of its own those at the indices in `path`."""
        self.cut(sequence, length + len(path))

    def save(self, sequence: int, length: int, path: Path) -> None:
        """Write the KV of the first `length` tokens."""
        raise NotImplementedError

    def load(self, sequence: int, length: int, path: Path) -> None:
        """Start a new sequence from what `save` wrote. The caller has checked that the file is whole."""
        raise NotImplementedError

    def close(self) -> None:  # noqa: B027 - most engines leave this to the garbage collector
        """Free the weights."""
