"""What an upstream streams, and how that becomes a generation."""

import codecs
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Protocol, TypeAlias

from yobu.events import Token
from yobu.generator import Chunk, End, Guide, Job
from yobu.request import Schema


@dataclass(frozen=True)
class Delta:
    text: str  # whole characters; control tokens are spelled out, but for the one that ends the turn
    tokens: tuple[Token, ...] = ()
    cached_tokens: int = 0
    finish: End | None = None  # set on the last one


class DeltaStream(Protocol):
    async def next(self) -> Delta: ...

    def cancel(self) -> None: ...


Complete: TypeAlias = Callable[[Job, Schema | str | None], DeltaStream]  # under a JSON Schema, a grammar, or nothing


class RemoteGeneration:
    """It counts itself among `open_ones` until it is cancelled, as each generation is in the end."""

    def __init__(self, deltas: DeltaStream, guide: Guide, open_ones: set["RemoteGeneration"]) -> None:
        self._deltas, self._guide, self._open_ones = deltas, guide, open_ones
        open_ones.add(self)

    async def next(self) -> Chunk:
        delta = await self._deltas.next()
        return Chunk([self._guide.read(*piece) for piece in _by_token(delta)], delta.cached_tokens, delta.finish)

    def cancel(self) -> None:
        self._open_ones.discard(self)
        self._deltas.cancel()


def _by_token(delta: Delta) -> Iterator[tuple[Token | None, str]]:
    """The text, shared out among the tokens."""
    encoded, decoder, start = delta.text.encode(), codecs.getincrementaldecoder("utf-8")(), 0
    for count, token in enumerate(delta.tokens, 1):
        end = len(encoded) if count == len(delta.tokens) else start + len(token.bytes)
        yield token, decoder.decode(encoded[start:end])
        start = end
    if delta.text and not delta.tokens:
        yield None, delta.text
