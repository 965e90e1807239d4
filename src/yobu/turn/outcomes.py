"""The ways in which one generation can end."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

from yobu.events import Finish
from yobu.generator import Piece
from yobu.messages import Call
from yobu.request import Request
from yobu.schema.validation import Problem
from yobu.turn.bending import Bend


@dataclass(frozen=True)
class Finished:
    finish: Finish
    cut_off: str | None = None
    stop_text: str | None = None


@dataclass(frozen=True)
class InvalidCall:
    call: Call
    index: int  # among the turn's calls
    problems: Sequence[Problem]
    pieces: Sequence[Piece]  # the step's, up to the end of this call


@dataclass(frozen=True)
class InvalidAnswer:
    text: str
    problems: Sequence[Problem]
    pieces: Sequence[Piece]


@dataclass(frozen=True)
class BentValue:
    bend: Bend  # whose form the model has not yet been told
    pieces: Sequence[Piece]


@dataclass(frozen=True)
class NoCall:
    """The user has had neither a call nor words."""

    question: str | None = None  # None: the model finds the words


@dataclass(frozen=True)
class ReasoningSpent:
    written: str


StepOutcome: TypeAlias = Finished | InvalidCall | InvalidAnswer | BentValue | NoCall | ReasoningSpent


def out_of_tokens(request: Request) -> Finished:
    limit = "the end of the context" if request.sampling.max_tokens is None else "max_tokens, or the end of the context"
    return Finished("length", f"The reply reached {limit}.")
