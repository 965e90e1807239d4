"""After an invalid call or answer: what the model is told, and where it takes the reply up again."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TypeAlias

from yobu.errors import GenerationError
from yobu.generator import Piece
from yobu.messages import Call, Message
from yobu.request import Request
from yobu.schema.validation import in_words
from yobu.syntax.position import ValuePath
from yobu.turn.bending import CONTENT_RULES
from yobu.turn.course import DECISIVE, Ban, Course, data_in, spelling
from yobu.turn.outcomes import BentValue, InvalidAnswer, InvalidCall
from yobu.vocabulary import Vocabulary

Invalid: TypeAlias = InvalidCall | InvalidAnswer

_TRIES = 3
_TRIES_WITH_BANS = 10  # each ban mends one place, and a list may repeat itself in several
# Strong enough to hold a model to what it wrote, unless what it was told has made it sure of something else.
_PULL = 20.0


def tries_at_last(failures: Sequence[Invalid], can_ban: bool) -> list[Invalid]:
    """The failed tries at the latest call or answer. Raises GenerationError once there have been too many."""
    last = failures[-1]
    tries = [failure for failure in failures if _subject(failure) == _subject(last)]
    if len(tries) >= (_TRIES_WITH_BANS if can_ban and _ban(last, []) else _TRIES):
        what = f"call of {last.call.name}" if isinstance(last, InvalidCall) else "answer"
        raise GenerationError(f"The model wrote no valid {what} in {len(tries)} tries. {in_words(last.problems)}")
    return tries


def told(request: Request, tries: Sequence[Invalid], delivered: Sequence[Call]) -> Request:
    """The request, followed by the latest try and what was wrong with it."""
    last = tries[-1]
    if request.raw_prompt is not None:  # there is no turn in which to tell the model, so only chance can help
        return replace(request, sampling=replace(request.sampling, temperature=1.0, seed=len(tries)))
    if isinstance(last, InvalidAnswer):
        advice = f"That answer is not valid. {in_words(last.problems)} Give the corrected answer."
        return replace(request, messages=(*request.messages, Message("assistant", last.text), Message("user", advice)))
    advice = "Call it again with corrected arguments, and make any other calls that are still needed."
    results = [*("Accepted." for _ in delivered), f"Error: {in_words(last.problems)} {advice}"]
    calls = (*delivered, last.call)
    answers = (Message("tool", text, call_id=c.id, name=c.name) for c, text in zip(calls, results, strict=True))
    return replace(
        request, messages=(*request.messages, Message("assistant", calls=calls), *answers), choice="required"
    )


def way_back(tries: Sequence[Invalid], vocabulary: Vocabulary) -> Course:
    """Up to the value that failed. From the second failure on, the choice that was made there is forbidden."""
    bans: list[Ban] = []
    for failure in tries[1:]:
        bans += filter(None, [_ban(failure, bans)])
    pieces = data_in(tries[-1].pieces)
    return Course(vocabulary, pieces[: _place(tries[-1].problems[0].path, pieces).start], _PULL, bans)


def with_advice(request: Request, bent: BentValue) -> Request:
    """The form follows the user's last words. The bent value is not shown, or the model would copy it."""
    choice = "required" if bent.pieces[-1].spot.part == "calls" else request.choice
    return replace(request, messages=(*request.messages, Message("user", f"({bent.bend.advice})")), choice=choice)


def up_to_bend(bent: BentValue, vocabulary: Vocabulary) -> Course:
    pieces = data_in(bent.pieces)
    return Course(vocabulary, pieces[: _place(bent.bend.path, pieces).start], DECISIVE)


def _subject(failure: Invalid) -> int | None:
    return failure.index if isinstance(failure, InvalidCall) else None


def _place(path: ValuePath, pieces: Sequence[Piece]) -> range:
    """Which pieces wrote the value that failed, with the one that led to it."""
    call = pieces[-1].spot.call if pieces else 0
    of_call = [at for at, piece in enumerate(pieces) if piece.spot.call == call]
    values = [at for at in of_call if pieces[at].spot.within == "arguments" or pieces[at].spot.part == "answer"]
    inside = [at for at in values if pieces[at].spot.path[: len(path)] == path] or values
    return range(max(inside[0] - 1, 0), inside[-1] + 1) if inside else range(0)


def _ban(failure: Invalid, earlier: Sequence[Ban]) -> Ban | None:
    """Against the choice that the model was least sure of, in the value that failed."""
    if failure.problems[0].keyword in CONTENT_RULES:  # to forbid a token there would bend the value into another
        return None
    pieces = data_in(failure.pieces)
    place = _place(failure.problems[0].path, pieces)
    choices = [(token.logprob or 0.0, at) for at in place if (token := pieces[at].token) and token.source != "forced"]
    bans = (Ban(spelling(pieces[:at]), spelling(pieces[at : place.stop])) for _, at in sorted(choices))
    # A token that took a banned one's place is unsure for that reason alone, so other places come first.
    used = {ban.before for ban in earlier}
    return min((ban for ban in bans if ban not in earlier), key=lambda ban: ban.before in used, default=None)
