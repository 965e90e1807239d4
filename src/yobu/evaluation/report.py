"""Figures from results."""

import math
import statistics
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Sequence
from typing import Any

from yobu.evaluation.runs import CaseResult
from yobu.evaluation.scoring import RIGHT


def summarise(results: Sequence[CaseResult]) -> dict[str, Any]:
    categories = dict.fromkeys(result.category for result in results)
    return {
        "all": _figures(results),
        "categories": {name: _figures([r for r in results if r.category == name]) for name in categories},
        "failures": dict(Counter(r.verdict for r in results if r.verdict != RIGHT).most_common()),
        "invalid_calls": sum(result.invalid_calls for result in results),
        "withheld": [{"id": result.id} | call for result in results for call in result.withheld],
        "confidence_auroc": confidence_auroc(results),
    }


def compare(results: Sequence[CaseResult], baseline: Sequence[CaseResult]) -> dict[str, Any]:
    """Case by case, over those that both runs have."""
    before = {result.id: result.verdict for result in baseline}
    both = [result for result in results if result.id in before]
    gained = {r.id: before[r.id] for r in both if r.verdict == RIGHT != before[r.id]}
    lost = {r.id: r.verdict for r in both if r.verdict != RIGHT == before[r.id]}
    # McNemar's exact test: how often two equal models would split their disagreements this unevenly.
    count = len(gained) + len(lost)
    tail = sum(math.comb(count, k) for k in range(min(len(gained), len(lost)) + 1)) / 2**count
    return {"cases": len(both), "gained": gained, "lost": lost, "p_value": min(1.0, 2 * tail)}


def confidence_auroc(results: Sequence[CaseResult]) -> float | None:
    """The chance that a right call is surer than a wrong one."""
    calls = [call for result in results for call in result.calls if call["confidence"] is not None]
    right, wrong = (sorted(call["confidence"] for call in calls if call["right"] == side) for side in (True, False))
    if not right or not wrong:
        return None
    return sum(bisect_left(wrong, value) + bisect_right(wrong, value) for value in right) / (
        2 * len(right) * len(wrong)
    )


def _figures(results: Sequence[CaseResult]) -> dict[str, Any]:
    count, right = len(results), sum(result.verdict == RIGHT for result in results)
    seconds = sorted(result.seconds for result in results)
    z = 1.96  # Wilson's interval, at 95%
    middle = (right + z**2 / 2) / (count + z**2)
    spread = z * math.sqrt(right * (count - right) / count + z**2 / 4) / (count + z**2)
    return {
        "cases": count,
        "right": right,
        "interval": [max(0.0, middle - spread), min(1.0, middle + spread)],
        "median_seconds": statistics.median(seconds),
        "p90_seconds": seconds[math.ceil(0.9 * count) - 1],
    }
