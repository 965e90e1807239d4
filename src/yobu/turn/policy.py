"""Call, ask or answer: what becomes of a call that the model wrote, in every family and language."""

import math
from collections.abc import Collection, Sequence
from contextlib import aclosing
from dataclasses import dataclass, replace

from yobu import bridge
from yobu.generator import Piece, pieces_of
from yobu.messages import Call, Withheld
from yobu.schema.places import Place
from yobu.schema.validation import problems
from yobu.turn import questions
from yobu.turn.bending import Bend
from yobu.turn.evidence import Evidence
from yobu.turn.planning import Plan, Planner
from yobu.turn.trial import Calibration, Trial, Unspoken

_SURE, _LIKELY = 0.85, 0.5  # chances, of calling at all or of calling one tool


@dataclass(frozen=True)
class Decision:
    call: Call | None  # what goes out
    withheld: Withheld | None = None  # what does not: the whole call, or only its invented arguments
    question: str | None = None  # for the user. With neither this nor a call, the model answers in its own words


class Policy:
    calibration = Calibration()

    def __init__(self, planner: Planner, first: Plan) -> None:
        """`first` has the conversation as the user knows it, without what later steps tell the model."""
        self._planner, self._first = planner, first

    async def decide(self, plan: Plan, call: Call, pieces: Sequence[Piece], bent: Sequence[Bend]) -> Decision:
        """`pieces` are the step's, up to the end of this call. `bent` are its values that could not be put right."""
        evidence = Evidence.of(pieces, pieces[-1].spot.call)
        call = _with_confidence(call, evidence, bent) if evidence else call
        if plan.may_be_done and (reason := _overdone(plan, call)):
            return Decision(None, Withheld.of(call, reason))
        if not plan.on_trial or evidence is None:
            return Decision(call)
        trial = await self.weigh(plan, call, pieces, evidence)
        return await bridge.offload(self._verdict, self._first, call, trial, bent)

    def gives_up(self, plan: Plan, name: str, pieces: Sequence[Piece]) -> bool:
        """On a first call that ran out of tokens. If nobody asked for it, they are better spent on words."""
        evidence = Evidence.of(pieces, 0)
        if not plan.on_trial or evidence is None or plan.mentions.names(name):
            return False
        return math.exp(-evidence.choosing) < _SURE

    async def weigh(self, plan: Plan, call: Call, pieces: Sequence[Piece], evidence: Evidence) -> Trial:
        tool, mentions = plan.request.tool(call.name), plan.mentions
        place = Place.root(tool.parameters)
        keys = await bridge.offload(_unspoken, call, place, plan)
        unasked = await self._unasked(plan, pieces) if keys else None
        required = {key: key in place.required for key in keys}
        unspoken = {key: Unspoken(required[key], unasked.argument_doubt(key, required[key])) for key in keys if unasked}
        relevance = (await bridge.offload(mentions.relevance))[tool.name]
        return Trial(evidence, unspoken, math.exp(-relevance) if mentions.can_share_words(tool) else 0.0)

    def _verdict(self, plan: Plan, call: Call, trial: Trial, bent: Sequence[Bend]) -> Decision:
        def withhold(reason: str, missing: Sequence[str] = ()) -> Decision:
            withheld = Withheld.of(call, reason, tuple(missing))
            return Decision(None, withheld, _question(plan, withheld, trial.evidence))

        invented = trial.invented(self.calibration)
        trimmed = _only(call, [key for key in call.arguments if key not in invented])
        kept_bends = [bend for bend in bent if bend.path[0] not in invented]
        if invented and problems(plan.request.tool(call.name).parameters, trimmed.arguments):
            missing = [key for key in invented if trial.unspoken[key].required] or invented
            return withhold(f"Nobody gave {_listed(missing)}.", missing)
        if _is_an_echo(call, plan, trial.evidence):
            return Decision(None, Withheld.of(call, "It repeats an earlier call, and nothing seems to ask for that."))
        if trial.is_needless(self.calibration):
            return withhold("The model was unsure that the request asks for it.")
        if misfits := [bend for bend in kept_bends if not bend.is_choice]:
            return withhold(misfits[0].complaint, [str(misfits[0].path[0])])
        if not invented:
            return Decision(call)
        reason = f"Nobody gave {_listed(invented)}, so the call went out with its other arguments only."
        trimmed = _with_confidence(trimmed, trial.evidence.without(invented), kept_bends)
        return Decision(trimmed, Withheld.of(_only(call, invented), reason, tuple(invented)))

    async def _unasked(self, plan: Plan, pieces: Sequence[Piece]) -> Evidence | None:
        replay = await bridge.offload(self._planner.unasked, plan, pieces)
        number, replayed = pieces[-1].spot.call, []
        async with aclosing(pieces_of(self._planner.generator.start(replay.job))) as written:
            async for piece in written:
                if piece.spot.call > number:
                    break
                replayed.append(piece)
        return Evidence.of(replayed, number)


def _with_confidence(call: Call, evidence: Evidence, bent: Sequence[Bend]) -> Call:
    """The model may be sure of a bent value, but only among what little it was allowed."""

    def allowed(keys: Collection[str]) -> float:
        return min((bend.allowed for bend in bent if bend.path[0] in keys), default=1.0)

    confidences = {key: evidence.argument_confidence(key) * allowed([key]) for key in call.arguments}
    return replace(call, confidence=evidence.confidence * allowed(call.arguments), confidences=confidences)


def _overdone(plan: Plan, call: Call) -> str | None:
    if call in plan.request.just_answered:
        return "It repeats the call that has just been answered."
    return None if plan.mentions.asks_further_for(call) else "The calls before it have done what was asked."


def _unspoken(call: Call, place: Place, plan: Plan) -> list[str]:
    """The arguments with a value that neither the conversation nor the schema has given."""

    def is_given(value: object, place: Place) -> bool:
        if value is None or isinstance(value, Call) or value in place.stated("default") or len(place.choices) == 1:
            return True
        if isinstance(value, dict):
            return all(is_given(inner, place.member(key)) for key, inner in value.items())
        if isinstance(value, list):
            return all(is_given(inner, place.item(index)) for index, inner in enumerate(value))
        return plan.mentions.gives(value)

    return [key for key, value in call.arguments.items() if not is_given(value, place.member(key))]


def _is_meant_for(name: str, plan: Plan, evidence: Evidence) -> bool:
    if plan.mentions.names(name):
        return True
    could_have_named = plan.mentions.can_share_words(plan.request.tool(name))
    return math.exp(-evidence.choosing) > (_SURE if could_have_named else _LIKELY)


def _is_an_echo(call: Call, plan: Plan, evidence: Evidence) -> bool:
    """Told "thank you", a model may copy its last call. Sure of each token, it then doubts only whether to call."""
    is_repeat = any(call in message.calls for message in plan.request.messages)
    if not is_repeat or plan.request.just_answered or plan.mentions.names(call.name):
        return False
    return math.exp(-evidence.opening) < _SURE


def _question(plan: Plan, withheld: Withheld, evidence: Evidence) -> str | None:
    """A model that took the request for an order would now say that it is done, or that it has no tools."""
    request = plan.request
    is_meant = _is_meant_for(withheld.name, plan, evidence)
    if request.just_answered:  # its own words can say what has been done and what is left
        return None
    if is_meant and withheld.missing:
        return questions.for_missing(request, request.tool(withheld.name), withheld.missing)
    return questions.for_unclear(request) if is_meant or math.exp(-evidence.opening) > _SURE else None


def _only(call: Call, keys: Sequence[str]) -> Call:
    confidences = {key: call.confidences[key] for key in keys}
    return replace(call, arguments={key: call.arguments[key] for key in keys}, confidences=confidences)


def _listed(keys: Sequence[str]) -> str:
    return ", ".join(map(repr, keys))
