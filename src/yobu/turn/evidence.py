"""What the logits say of one call. A doubt is a negative log-probability, among the tokens that were allowed."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Self

from yobu.generator import Piece
from yobu.syntax.position import ValuePath

_PROSE = 8  # tokens. In a longer text, doubt is over the wording and not over the call, so it counts by the token


@dataclass(frozen=True)
class ValueDoubt:
    """Of one string, number or constant."""

    path: ValuePath
    content: float  # of its own tokens
    length: int  # how many those are
    placing: float  # of its key and the punctuation before it: whether it is there at all

    @property
    def doubt(self) -> float:
        return self.placing + (self.content if self.length <= _PROSE else self.content / self.length)


@dataclass(frozen=True)
class Evidence:
    opening: float  # of calling at all; 0 for a turn's later calls
    name: float
    values: Sequence[ValueDoubt]
    closing: float  # of having no further argument

    @classmethod
    def of(cls, pieces: Sequence[Piece], call: int) -> Self | None:
        """For the step's call of that number. None where the generator tells no probabilities."""
        own = [piece for piece in pieces if piece.spot.call == call and piece.spot.part != "reasoning" and piece.token]
        start = next((at for at, piece in enumerate(own) if piece.spot.within), len(own))
        if not own or any(piece.token and piece.token.logprob is None for piece in own[start:]):
            return None
        said = max((at + 1 for at, piece in enumerate(own[:start]) if piece.spot.part == "text"), default=0)
        opening = sum(map(_doubt, own[said:start])) if call == 0 else 0.0
        name = sum(_doubt(piece) for piece in own if piece.spot.within == "name")
        return cls(opening, name, *_by_value([piece for piece in own if piece.spot.within == "arguments"]))

    @property
    def doubt(self) -> float:
        """The mean over the call's choices, so that neither more arguments nor longer ones raise it."""
        return (self.choosing + self.closing + sum(value.doubt for value in self.values)) / (1 + len(self.values))

    @property
    def choosing(self) -> float:
        """The doubt of calling this tool, whatever its arguments."""
        return self.opening + self.name

    @property
    def confidence(self) -> float:
        return math.exp(-self.doubt)

    def argument_confidence(self, key: str) -> float:
        doubts = [value.doubt for value in self._within(key)]
        return math.exp(-sum(doubts) / len(doubts)) if doubts else 1.0

    def argument_doubt(self, key: str, required: bool) -> float:
        """To write an optional argument at all is a choice too: "urgent" may be all that `urgent: true` rests on."""
        return sum(value.content + (0.0 if required else value.placing) for value in self._within(key))

    def without(self, keys: Collection[str]) -> Self:
        return replace(self, values=[value for value in self.values if value.path[0] not in keys])

    def _within(self, key: str) -> list[ValueDoubt]:
        return [value for value in self.values if value.path[0] == key]


def _doubt(piece: Piece) -> float:
    return -(piece.token.logprob or 0.0) if piece.token else 0.0


def _by_value(pieces: Sequence[Piece]) -> tuple[list[ValueDoubt], float]:
    """A token that is in no value counts towards the next one. Also returns the doubt that is left at the end."""
    containers = {piece.spot.path[:-1] for piece in pieces} | {()}
    values, pending = [], 0.0
    for path, group in groupby(pieces, key=lambda piece: piece.spot.path):
        own = list(group)
        doubts = [_doubt(piece) for piece in own]
        if path in containers:
            pending += sum(doubts)
            continue
        start, end = _without_markup(own)
        values.append(ValueDoubt(path, sum(doubts[start:end]), end - start, pending + sum(doubts[:start])))
        pending = sum(doubts[end:])
    return values, pending


def _without_markup(pieces: Sequence[Piece]) -> tuple[int, int]:
    """From the first letter or digit to the last, if there are any. A piece with no text is a part of a character."""
    telling = [at for at, piece in enumerate(pieces) if not piece.text or any(map(str.isalnum, piece.text))]
    return (telling[0], telling[-1] + 1) if telling else (0, len(pieces))
