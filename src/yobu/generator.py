"""The seam between a turn and whatever writes its tokens: a local scheduler or an upstream server."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, Protocol, TypeAlias

from yobu.events import Token
from yobu.request import Sampling, Schema

# Both are given the reply's text so far. They need logits, so only a local generator uses them.
Guess: TypeAlias = Callable[[str], Iterable[tuple[str, float]]]  # ways that it may go on, each with its chance
Nudge: TypeAlias = Callable[[str], Iterable[tuple[Sequence[int], float]]]  # tokens, and what to add to their logits


@dataclass(frozen=True)
class Job:
    prompt: Sequence[int]
    sampling: Sampling  # `max_tokens` is set and fits the context; `stop` is the turn's business
    grammar: str | None = None  # Lark, in llguidance's dialect
    scope: str = ""
    shared: int = 0  # how many of the prompt's tokens later conversations will begin with, too
    guess: Guess | None = None  # changes only the speed
    nudge: Nudge | None = None
    # The same reply for an upstream that takes no Lark: given this job, its plain completions, and if it takes GBNF.
    stages: "Callable[[Job, Complete, bool], Generation] | None" = None


@dataclass(frozen=True)
class Chunk:
    text: str  # whole characters; control tokens are spelled out, but for the one that ends the turn
    tokens: tuple[Token, ...] = ()
    cached_tokens: int = 0
    finish: Literal["stop", "length"] | None = None  # set on the last chunk


class Generation(Protocol):
    async def next(self) -> Chunk:
        """The next chunk. Waits only through `yobu.bridge`."""

    def cancel(self) -> None:
        """Free the work at once. Harmless after the last chunk."""


Complete: TypeAlias = Callable[[Job, Schema | str | None], Generation]  # under a JSON Schema, GBNF, or nothing


class TokenGenerator(Protocol):
    @property
    def context(self) -> int:
        """The most tokens that a prompt and its reply may have together."""

    def start(self, job: Job) -> Generation:
        """Queue a job without waiting, or raise BusyError."""

    def close(self) -> None: ...
