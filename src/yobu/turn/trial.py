"""Weighs one call: did anybody give its values, and did the conversation ask for it at all?"""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from yobu.turn.evidence import Evidence

# Below these, a doubt is rounding noise. They keep its logarithm in bounds.
_LEAST_DOUBT, _LEAST_OPENING = 0.02, 0.002
_TELLING = 3.0  # a conversation that makes a value 20 times likelier has given it, however unsure its wording is


@dataclass(frozen=True)
class Calibration:
    """One for all models. `benchmarks/calibrate.py` prints it."""

    # A value is invented if the conversation leaves more than this share of the doubt that an empty request does.
    required_share: float = 0.4
    optional_share: float = 0.5
    slack: float = 0.002  # added to both doubts, so that the ratio of two tiny ones says nothing
    weights: tuple[float, ...] = (-0.54, -0.5, -0.91)  # of `Trial.signals`
    least_need: float = 0.3


@dataclass(frozen=True)
class Unspoken:
    """An argument whose value is not in the conversation in so many words. It may be derived, or invented."""

    required: bool
    unasked_doubt: float  # of the same value after an empty request


@dataclass(frozen=True)
class Trial:
    evidence: Evidence
    unspoken: Mapping[str, Unspoken]
    unrelated: float  # 1 if the tool shares no word with the question though it could, and towards 0 as it shares more

    def invented(self, calibration: Calibration) -> list[str]:
        """The arguments that the model would have written much the same without being asked anything."""
        return [key for key in self.unspoken if self._is_invented(key, calibration)]

    def is_needless(self, calibration: Calibration) -> bool:
        return self.need(calibration) < calibration.least_need

    def need(self, calibration: Calibration) -> float:
        """The log-odds that a call is needed, but for a constant."""
        terms = zip(calibration.weights, self.signals(calibration), strict=True)
        return sum(weight * signal for weight, signal in terms)

    def signals(self, calibration: Calibration) -> tuple[float, ...]:
        doubt = self.evidence.without(self.invented(calibration)).doubt
        return math.log(_LEAST_DOUBT + doubt), math.log(_LEAST_OPENING + self.evidence.opening), self.unrelated

    def _is_invented(self, key: str, calibration: Calibration) -> bool:
        argument = self.unspoken[key]
        doubt = self.evidence.argument_doubt(key, argument.required)
        share_left = (doubt + calibration.slack) / (argument.unasked_doubt + calibration.slack)
        most = calibration.required_share if argument.required else calibration.optional_share
        return share_left > most and argument.unasked_doubt - doubt < _TELLING
