"""Checks yobu's verdicts against BFCL's own checker: on the right answers, on spoilt ones, and on a run's replies.

python benchmarks/agreement.py BFCL_DATA [RESULTS...]
"""

import copy
import importlib
import random
import sys
from pathlib import Path
from unittest.mock import MagicMock

import mix

from yobu.evaluation.cases import read_rows
from yobu.evaluation.runs import read_results
from yobu.evaluation.scoring import RIGHT, verdict
from yobu.messages import Call


def their_checker(data):
    sys.path.insert(0, str(data.parents[1]))
    models = sys.modules["bfcl_eval.constants.model_config"] = MagicMock()  # it imports every vendor's client
    models.MODEL_CONFIG_MAPPING.__getitem__.return_value.underscore_to_dot = False
    return importlib.import_module("bfcl_eval.eval_checker.ast_eval.ast_checker")


def pick(allowed, chance):
    if isinstance(allowed, dict):
        chosen = {key: chance.choice(ones) for key, ones in allowed.items() if isinstance(ones, list) and ones}
        return {key: pick(value, chance) for key, value in chosen.items() if value != ""}
    return [pick(item, chance) for item in allowed] if isinstance(allowed, list) else allowed


def spoil(value, chance):
    if isinstance(value, list | dict) and value:
        value, key = copy.copy(value), chance.choice(list(value) if isinstance(value, dict) else range(len(value)))
        if chance.random() < 0.25:
            del value[key]
        else:
            value[key] = spoil(value[key], chance)
        return value
    twins = [int(value), float(value)] if isinstance(value, int | float) else [f" {value}.".upper()]
    return chance.choice([*twins, *twins, str(value), "", None, True, 7, [value]])


def main(data, *runs):
    checker, chance = their_checker(data), random.Random(0)
    paths = [data / "possible_answer" / path.name for path in mix.files(data)]
    answers = {row["id"]: row["ground_truth"] for path in paths if path.exists() for _, row in read_rows(path)}
    replies = [result for path in runs for result in read_results(path)]
    checked, right, differ = 0, 0, []
    for split in mix.SPLITS:
        for row, case in zip(mix.rows(data, split), mix.cases(data, split), strict=True):
            truth = answers.get(case.id, [])
            made = [[Call(n, pick(a, chance)) for call in truth for n, a in call.items()] for _ in range(20) if truth]
            made += [[*calls[1:], Call(calls[0].name, spoil(calls[0].arguments or {"x": 1}, chance))] for calls in made]
            made += [
                [Call(call["name"], call["arguments"]) for call in reply.calls]
                for reply in replies
                if reply.id == case.id and truth
            ]
            for calls in made:
                output = [{call.name: call.arguments} for call in calls]
                try:
                    theirs = checker.ast_checker(
                        row["function"], output, truth, checker.Language.PYTHON, case.category, ""
                    )
                except (AttributeError, TypeError):  # it crashes on a few malformed values
                    continue
                checked, right = checked + 1, right + theirs["valid"]
                differ += [(case.id, output)] if theirs["valid"] != (verdict(case, calls) == RIGHT) else []
    print(*differ[:5], f"{checked} replies, {right} of them right; {len(differ)} verdicts differ", sep="\n")
    return bool(differ)


if __name__ == "__main__":
    sys.exit(main(*map(Path, sys.argv[1:])))
