"""What a drafted token costs on this engine and processor, learnt from the passes as they run."""

import math
from collections import deque

import numpy as np

_SAMPLES = 128
LEAVING_ONE = 0.3  # of a pass: engines have faster kernels for a single token, which any draft gives up


class PassCost:
    """Fits `seconds = base * (1 + token_cost * tokens)`."""

    def __init__(self, token_cost: float) -> None:
        self._token_cost = token_cost
        self._samples: deque[tuple[int, float]] = deque()

    def record(self, tokens: int, seconds: float) -> None:
        if 1 < tokens <= 64:  # the straight part of the curve, which is where drafts are
            self._samples.append((tokens, seconds))
        if len(self._samples) < _SAMPLES:
            return
        sizes, times = np.array(self._samples).T
        self._samples.clear()
        if sizes.std() > 2 and np.corrcoef(sizes, times)[0, 1] > 0.7:
            slope, base = np.polyfit(sizes, times, 1)
            # Coarse steps keep noise from changing the drafts, and with them the rounding of the logits.
            self._token_cost = 2.0 ** round(math.log2(slope / max(base, slope)))

    def floor(self, tokens_per_pass: float) -> float:
        """The chance at which a drafted token breaks even.

        A right one saves its share of a pass, which is small when passes already yield many; a wrong one is waste.
        """
        return self._token_cost / (self._token_cost + 1 / tokens_per_pass)
