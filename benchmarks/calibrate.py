"""Fits the policy's calibration.

    python benchmarks/calibrate.py record MODEL CASES OUT
    python benchmarks/calibrate.py fit OUT... [--check OUT...]

`record` lets every call through, and keeps it with its trial. `fit` prints the calibration for `turn/trial.py`, and
what it would withhold in each record, also in those after --check, which it was not fitted to.
"""

import argparse
import asyncio
import pickle
from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

import yobu
from yobu.evaluation.cases import read_cases
from yobu.evaluation.scoring import RIGHT, verdict
from yobu.events import Text
from yobu.request import Request, Sampling
from yobu.turn.evidence import Evidence
from yobu.turn.planning import Planner
from yobu.turn.policy import Decision, Policy
from yobu.turn.step import Step
from yobu.turn.trial import Calibration

SHARES = np.arange(0.2, 1, 0.05).round(2).tolist()
MOST_LOST = 0.02  # of the right replies, by each of the two tests: invented, and needless
RIDGE = 1.0


@dataclass
class Record:
    id: str
    needs_call: bool
    right: bool = False  # with nothing withheld
    calls: list = field(default_factory=list)
    trials: list = field(default_factory=list)


class Recorder(Policy):
    def __init__(self, planner, record):
        super().__init__(planner)
        self._record = record

    async def decide(self, plan, call, pieces, bent):
        evidence = Evidence.of(pieces, pieces[-1].spot.call)
        self._record.calls.append(call)
        self._record.trials.append(await self.weigh(plan, call, pieces, evidence))
        return Decision(call)


async def record_case(planner, case):
    record = Record(case.id, case.expected != ())
    plan = planner.first(Request(case.messages, tools=case.tools, sampling=Sampling(256)))
    with closing(Step(plan, planner.generator, Recorder(planner, record), (), ())) as step:
        async for event in step.events():
            if isinstance(event, Text) and event.text.strip():  # it answers in words
                break
    record.right = verdict(case, record.calls) == RIGHT
    return record


def record(options):
    model = yobu.load(options.model, disk_cache=False)
    planner = Planner(model.format, model.generator)
    records = []
    for case in read_cases([options.cases]):
        records.append(asyncio.run(record_case(planner, case)))
        options.out.write_bytes(pickle.dumps(records))


def lacks_a_value(trial, calibration):
    return any(trial.unspoken[key].required for key in trial.invented(calibration))


def is_withheld(record, calibration):
    return any(lacks_a_value(trial, calibration) or trial.is_needless(calibration) for trial in record.trials)


def fit_share(right):
    """The strictest share that keeps the right replies. One serves required and optional arguments alike."""

    def lost(share):
        calibration = Calibration(share, share)
        return np.mean([any(lacks_a_value(trial, calibration) for trial in record.trials) for record in right])

    return next((share for share in SHARES if lost(share) <= MOST_LOST), 1.0)


def fit_weights(records, calibration):
    """Logistic regression by Newton's method, of whether a call is needed on the signals of the first."""
    signals = np.array([(*record.trials[0].signals(calibration), 1.0) for record in records])
    needed = np.array([record.needs_call for record in records])
    weights = np.zeros(signals.shape[1])
    for _ in range(30):
        chance = 1 / (1 + np.exp(-signals @ weights))
        slope = signals.T @ (needed - chance) - RIDGE * weights
        curvature = signals.T * (chance * (1 - chance)) @ signals + RIDGE * np.eye(len(weights))
        weights += np.linalg.solve(curvature, slope)
    return tuple(weights[:-1].round(2).tolist())


def fit(options):
    sets = {path: pickle.loads(path.read_bytes()) for path in (*options.records, *options.check)}
    called = [record for path in options.records for record in sets[path] if record.trials]
    right = [record for record in called if record.right]
    share = fit_share(right)
    calibration = Calibration(share, share)
    unasked = [record for record in called if not lacks_a_value(record.trials[0], calibration)]
    calibration = replace(calibration, weights=fit_weights(unasked, calibration))
    needs = [min(trial.need(calibration) for trial in record.trials) for record in right]
    calibration = replace(calibration, least_need=round(float(np.quantile(needs, MOST_LOST)), 2))
    print(calibration)
    for path, records in sets.items():
        right = [record for record in records if record.needs_call and record.right]
        needless = [record for record in records if not record.needs_call]
        lost = sum(is_withheld(record, calibration) for record in right)
        quiet = sum(record.right for record in needless)
        stopped = sum(is_withheld(record, calibration) for record in needless)
        print(f"{path.stem}: {lost} of {len(right)} right replies withheld;", end=" ")
        print(f"of {len(needless)} that need no call, {quiet} right alone and {quiet + stopped} with the policy")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    commands = parser.add_subparsers(required=True)
    recording, fitting = commands.add_parser("record"), commands.add_parser("fit")
    recording.add_argument("model")
    recording.add_argument("cases", type=Path)
    recording.add_argument("out", type=Path)
    recording.set_defaults(run=record)
    fitting.add_argument("records", type=Path, nargs="+")
    fitting.add_argument("--check", type=Path, nargs="+", default=[])
    fitting.set_defaults(run=fit)
    options = parser.parse_args()
    options.run(options)


if __name__ == "__main__":
    main()
