"""Settings fitted to one model each, on BFCL's tuning cases. docs/accuracy.md has the method."""

import math
from dataclasses import dataclass

from yobu.turn.steering.grounding import Grounding


@dataclass(frozen=True)
class Tuning:
    """A call stands if `bias + opening * log-odds of opening + sureness * -log(doubt) + named * overlap` is positive.

    The defaults leave the choice to the model.
    """

    bias: float = 0.0
    opening: float = 1.0
    sureness: float = 0.0
    named: float = 0.0
    grounding: Grounding | None = None
    guessed: float = math.inf  # past this doubt over a value that nobody gave, the user is asked for it


_FITTED = {
    "smollm2-1.7b": Tuning(
        *(-2.4, 0.41, 1.85, 2.9),
        Grounding(tool=1.0, choice=2.0, asked=1.8, unasked=1.5),
        guessed=0.6,
    ),
    "smollm2-360m": Tuning(
        *(1.6, 0.2, 0.8, 4.1),
        Grounding(tool=2.5, choice=3.0, asked=2.2, unasked=3.0, later_tool=2.0, calls=4.0),
    ),
}


def tuning_for(model_name: str) -> Tuning:
    return next((tuning for name, tuning in _FITTED.items() if name in model_name.lower()), Tuning())
