"""Whether a call that the model wrote goes out."""

import math
from collections.abc import Sequence
from dataclasses import replace

from yobu.generator import Piece
from yobu.messages import Call, Withheld
from yobu.turn.planning import Plan, Planner


class Policy:
    def __init__(self, planner: Planner, first: Plan) -> None:
        self._planner, self._first = planner, first

    async def decide(self, plan: Plan, call: Call, pieces: Sequence[Piece]) -> Call:
        own = [p for p in pieces if p.spot.call == pieces[-1].spot.call and p.spot.within and p.token]
        logprobs = [p.token.logprob for p in own if p.token and p.token.logprob is not None]
        call = replace(call, confidence=math.exp(sum(logprobs)) if logprobs else None)
        request = plan.request
        judged = request.withhold and request.choice == "auto"
        if judged and self._planner.format.profile.repeats_when_done and call in request.just_answered:
            return Withheld.of(call, "It repeats the call that has just been answered.")
        return call

    def decide_unfinished(self, plan: Plan, pieces: Sequence[Piece]) -> Withheld | None:
        return None
