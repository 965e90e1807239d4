"""The seam between a turn and whatever writes its tokens: a local scheduler or an upstream server."""

from collections.abc import AsyncGenerator, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal, Protocol, TypeAlias

from yobu.events import Event, Token
from yobu.request import Sampling
from yobu.syntax.family import ReplySpec
from yobu.syntax.position import Spot

End: TypeAlias = Literal["stop", "length"]
Leaning: TypeAlias = tuple[Sequence[int], float]  # tokens, and what to add to their logits


@dataclass(frozen=True, slots=True)
class Piece:
    """One token of a reply, and what was read from it."""

    token: Token | None  # some upstreams tell only the text
    text: str  # whole characters; control tokens are spelled out, but for the one that ends the turn
    events: Sequence[Event] = ()
    spot: Spot = field(default_factory=Spot)
    looping: bool = False  # the reply has long been repeating itself


class Guide:
    """Follows a reply on the generator's own thread, so that it is parsed once, in time for the next pass.

    This one reads nothing into it. Only a local generator, which has the logits, calls more than `read`.
    """

    def read(self, token: Token | None, text: str) -> Piece:
        return Piece(token, text)

    def guess(self) -> Iterable[tuple[str, float]]:
        """Ways that the reply may go on, each with its chance. They change only the speed."""
        return ()

    def is_within_value(self) -> bool:
        """If so, the model is asked even for a token that is forced, to learn whether it wanted another."""
        return False

    def lean(self) -> Iterable[Leaning]:
        """For the next token. Reported probabilities stay the model's own."""
        return ()


@dataclass(frozen=True)
class Job:
    prompt: Sequence[int]
    sampling: Sampling  # `max_tokens` is set and fits the context; `stop` is the turn's business
    grammar: str | None = None  # Lark, in llguidance's dialect
    scope: str = ""
    shared: int = 0  # how many of the prompt's tokens other conversations will begin with, too
    boundaries: Sequence[int] = ()  # likewise, for the later prompts of this conversation
    guide: Guide = field(default_factory=Guide)
    spec: ReplySpec | None = None  # what the grammar says, for a generator that takes no Lark
    aside: bool = False  # it only takes a measure for a turn that is under way, and is no part of a reply


@dataclass(frozen=True)
class Chunk:
    pieces: Sequence[Piece]
    cached_tokens: int = 0
    finish: End | None = None  # set on the last chunk


class Generation(Protocol):
    async def next(self) -> Chunk:
        """The next chunk. Waits only through `yobu.bridge`."""

    def cancel(self) -> None:
        """Free the work at once. Harmless after the last chunk."""


async def pieces_of(generation: Generation) -> AsyncGenerator[Piece, None]:
    """For a job that runs aside, of which no user sees the chunks."""
    try:
        finish = None
        while finish is None:
            chunk = await generation.next()
            finish = chunk.finish
            for piece in chunk.pieces:
                yield piece
    finally:
        generation.cancel()


class TokenGenerator(Protocol):
    @property
    def context(self) -> int:
        """The most tokens that a prompt and its reply may have together."""

    @property
    def has_logits(self) -> bool:
        """Whether a guide can lean on it, and every token comes with its probability."""

    @property
    def has_doubts(self) -> bool:
        """Whether those probabilities come from real weights, so that a call can be judged by them."""

    @property
    def takes_lark(self) -> bool:
        """If not, nothing counts as enforced until it is validated."""

    @property
    def needs_boundaries(self) -> bool:
        """Whether it can resume a prompt only at places that it was told of beforehand."""

    def start(self, job: Job) -> Generation:
        """Queue a job without waiting, or raise BusyError."""

    def close(self) -> None: ...
