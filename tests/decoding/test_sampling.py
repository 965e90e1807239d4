from collections import Counter

import numpy as np
import pytest

from yobu.decoding.sampling import Sampler
from yobu.request import Sampling

LOGITS = np.log(np.array([0.5, 0.3, 0.15, 0.05, 1], np.float32))
LOGITS[4] = -np.inf  # forbidden by the grammar


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"temperature": 0}, [1, 0, 0, 0]),
        ({}, [0.5, 0.3, 0.15, 0.05]),
        ({"temperature": 0.5}, [0.685, 0.247, 0.062, 0.007]),
        ({"top_k": 2}, [0.625, 0.375, 0, 0]),
        ({"top_p": 0.85}, [0.526, 0.316, 0.158, 0]),
        ({"top_p": 0}, [1, 0, 0, 0]),
        ({"min_p": 0.5}, [0.625, 0.375, 0, 0]),
        ({"logit_bias": ((0, -100), (4, 100))}, [0, 0.6, 0.3, 0.1]),
    ],
)
def test_tokens_come_as_often_as_the_options_say(options, expected):
    sampler = Sampler(Sampling(**{"temperature": 1, "seed": 0} | options))
    counts = Counter(sampler.choose(LOGITS) for _ in range(3000))
    assert [counts[token] / 3000 for token in range(4)] == pytest.approx(expected, abs=0.03)
    assert set(counts) == {token for token, share in enumerate(expected) if share}


@pytest.mark.parametrize(
    ("options", "times", "expected"),
    [
        ({"repetition_penalty": 2}, 1, 1),
        ({"presence_penalty": 0.4}, 5, 0),
        ({"presence_penalty": 0.6}, 1, 1),
        ({"frequency_penalty": 0.3}, 1, 0),
        ({"frequency_penalty": 0.3}, 2, 1),
    ],
)
def test_penalties(options, times, expected):
    sampler = Sampler(Sampling(**options))
    sampler.written[0] = times
    assert sampler.choose(LOGITS) == expected
