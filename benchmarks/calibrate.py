"""Fits the policy's calibration.

    python benchmarks/calibrate.py record MODEL CASES OUT
    python benchmarks/calibrate.py fit OUT... [--check OUT...]

`record` lets every call through, and keeps it with its trial. `fit` prints the calibration for `turn/trial.py`, and
what it would withhold in each record, also in those after --check, which it was not fitted to.
"""

import argparse
import asyncio
import math
import pickle
from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

import yobu
from yobu.evaluation.cases import Case, read_cases
from yobu.evaluation.scoring import RIGHT, verdict
from yobu.events import Text
from yobu.request import Request, Sampling
from yobu.turn.evidence import Evidence
from yobu.turn.planning import Planner
from yobu.turn.policy import Decision, Policy
from yobu.turn.step import Step
from yobu.turn.trial import Calibration

# Each list starts with the value that withholds least.
SHARES = [0.9, 0.8, 0.7, 0.6, 0.5, 0.4, 0.3, 0.2, 0.1]
INVENTION = {"required_share": SHARES, "optional_share": SHARES, "slack": [0.002, 0.01, 0.05]}
THRESHOLDS = np.arange(-2, 4, 0.05).round(2).tolist()
NOISE = 2  # replies; a stricter value must gain more than this
LOSS = 6  # a right reply that is lost outweighs this many that are put right
RIDGE = 1.0


@dataclass
class Record:
    case: Case
    calls: list = field(default_factory=list)
    trials: list = field(default_factory=list)

    @property
    def needs_call(self):
        return self.case.expected != ()

    @property
    def right(self):
        """With nothing withheld."""
        return verdict(self.case, self.calls) == RIGHT

    def right_under(self, calibration):
        delivered = []
        for call, trial in zip(self.calls, self.trials, strict=True):
            if not lacks_a_value(trial, calibration) and not trial.is_needless(calibration):
                kept = call.arguments.keys() - trial.invented(calibration)
                delivered.append(replace(call, arguments={key: call.arguments[key] for key in kept}))
            elif not delivered:
                break
        return verdict(self.case, delivered) == RIGHT


class Recorder(Policy):
    def __init__(self, planner, plan, record):
        super().__init__(planner, plan)
        self._record = record

    async def decide(self, plan, call, pieces, bent):
        evidence = Evidence.of(pieces, pieces[-1].spot.call)
        self._record.calls.append(call)
        self._record.trials.append(await self.weigh(plan, call, pieces, evidence))
        return Decision(call)


async def record_case(planner, case):
    record = Record(case)
    plan = planner.first(Request(case.messages, tools=case.tools, sampling=Sampling(256)))
    with closing(Step(plan, planner.generator, Recorder(planner, plan, record), (), ())) as step:
        async for event in step.events():
            if isinstance(event, Text) and event.text.strip():  # it answers in words
                break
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


def gain_in_replies(record, calibration):
    before, after = record.right, record.right_under(calibration)
    return 0 if before == after else 1 if after else -LOSS


def gain_in_options(record, calibration):
    """By the argument, since a reply with one invented option is often wrong in some other way too."""
    gain = 0
    for call, trial in zip(record.calls, record.trials, strict=True):
        expected = [one for one in record.case.expected or () if one.name == call.name]
        for key in trial.invented(calibration):
            if expected and not trial.unspoken[key].required:
                accepting = [one for one in expected if key in one.accepts and one.accepts[key](call.arguments[key])]
                gain += -LOSS * any(key in one.needed for one in accepting) if accepting else 1
    return gain


def best(records, calibration, name, values):
    """The calibration with the most lenient value for one of its fields that gains as much as any."""
    gain = gain_in_options if name == "optional_share" else gain_in_replies
    candidates = [replace(calibration, **{name: value}) for value in values]
    gains = [sum(gain(record, candidate) for record in records) for candidate in candidates]
    return next(candidate for candidate, gained in zip(candidates, gains, strict=True) if gained >= max(gains) - NOISE)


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
    calibration = Calibration(math.inf, math.inf, 0.01, least_need=-math.inf)  # withholds nothing
    for _ in range(3):  # each field's best value depends on the others
        for name, values in INVENTION.items():
            calibration = best(called, calibration, name, values)
        unasked = [record for record in called if not lacks_a_value(record.trials[0], calibration)]
        calibration = replace(calibration, weights=fit_weights(unasked, calibration))
        calibration = best(called, calibration, "least_need", THRESHOLDS)
    print(calibration)
    for path, records in sets.items():
        print(path.stem)
        for label, wanted in (("a call is needed", True), ("none is needed", False)):
            verdicts = [(r.right, r.right_under(calibration)) for r in records if r.needs_call == wanted]
            alone, judged = sum(before for before, _ in verdicts), sum(after for _, after in verdicts)
            lost = verdicts.count((True, False))
            print(f"  {label}: of {len(verdicts)}, {alone} right alone, {judged} with the policy; {lost} lost")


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
