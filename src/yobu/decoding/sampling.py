"""Chooses a token from logits."""

from collections import Counter

import numpy as np

from yobu.engines.engine import Logits
from yobu.request import Sampling


class Sampler:
    """One random draw for each choice, so drafts never change what a seed gives."""

    def __init__(self, options: Sampling) -> None:
        self._options = options
        self._random = np.random.default_rng(None if options.seed is None else options.seed % 2**64)
        self._penalises = options.repetition_penalty != 1 or options.presence_penalty or options.frequency_penalty
        self.written: Counter[int] = Counter()  # only the reply is penalised: values are copied from the prompt

    def choose(self, logits: Logits) -> int:
        """`logits` is -inf where the grammar forbids a token."""
        options = self._options
        logits = self._adjusted(logits)
        if options.temperature < 1e-5:
            return int(logits.argmax())
        weights = np.exp((logits - logits.max()) / options.temperature, dtype=np.float64)
        tokens = np.flatnonzero(weights >= max(options.min_p, 1e-12))
        if 0 < options.top_k < len(tokens):
            tokens = tokens[np.argpartition(-weights[tokens], options.top_k)[: options.top_k]]
        if options.top_p < 1:
            tokens = tokens[np.argsort(-weights[tokens])]
            mass = weights[tokens].cumsum()
            tokens = tokens[: 1 + np.searchsorted(mass, options.top_p * mass[-1])]
        mass = weights[tokens].cumsum()
        return int(tokens[np.searchsorted(mass, self._random.random() * mass[-1])])

    def _adjusted(self, logits: Logits) -> Logits:
        options = self._options
        if not options.logit_bias and not self._penalises:
            return logits
        logits = logits.copy()
        for token, bias in options.logit_bias:
            logits[token] += bias
        seen, counts = list(self.written), np.array(list(self.written.values()))
        values = logits[seen]
        values = np.where(values > 0, values / options.repetition_penalty, values * options.repetition_penalty)
        logits[seen] = values - options.presence_penalty - options.frequency_penalty * counts
        return logits


def log_total(logits: Logits) -> float:
    """What to take from a logit to make it a log-probability."""
    top = logits.max()
    return float(top + np.log(np.exp(logits[logits > top - 20] - top).sum()))
