"""Leads a generation along what an earlier one wrote, and away from choices that failed."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from yobu.events import Token
from yobu.generator import Leaning, Piece
from yobu.vocabulary import Vocabulary

DECISIVE = 1e4  # finite, so that a token is still taken where the grammar allows no other


@dataclass(frozen=True)
class Ban:
    """After `before`, the model may not set out on `rejected`."""

    before: bytes
    rejected: bytes


def data_in(pieces: Sequence[Piece]) -> list[Piece]:
    """The pieces of the calls or of the JSON answer, without the reasoning and words around them."""
    return [piece for piece in pieces if piece.token and piece.spot.part in ("calls", "answer")]


def spelling(pieces: Sequence[Piece]) -> bytes:
    return b"".join(piece.token.bytes for piece in pieces if piece.token)


class Course:
    """It goes by bytes, since a grammar that forces a text may split it otherwise than the model did."""

    def __init__(self, vocabulary: Vocabulary, kept: Sequence[Piece], pull: float, bans: Sequence[Ban] = ()) -> None:
        self._vocabulary, self._pull, self._bans = vocabulary, pull, bans
        self._kept, self._written = spelling(kept), b""
        self._token_at: dict[int, int] = {}
        offset = 0
        for token in (piece.token for piece in kept if piece.token):
            self._token_at[offset] = token.id
            offset += len(token.bytes)

    def follow(self, token: Token) -> None:
        self._written += token.bytes

    @property
    def rest(self) -> str:
        """What is left to go over; nothing once the model has strayed."""
        on_course = self._kept.startswith(self._written)
        return self._kept[len(self._written) :].decode(errors="ignore") if on_course else ""

    def leanings(self) -> Iterator[Leaning]:
        if rest := self.rest:
            token = self._token_at.get(len(self._written))
            yield [self._vocabulary.first_token(rest) if token is None else token], self._pull
        for ban in self._bans:
            if ban.before == self._written:
                yield self._beginnings(ban.rejected), -DECISIVE

    def _beginnings(self, text: bytes) -> list[int]:
        """Every token that `text` could start with: banning only one would have it spelled in smaller ones."""
        heads = (text[:size].decode(errors="ignore") for size in range(1, len(text[:64]) + 1))
        return list({self._vocabulary.guidance.greedy_tokenize(head)[0] for head in heads if head})
