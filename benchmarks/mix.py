"""The standard mix of BFCL's cases. Only even-numbered cases are used; the odd ones are kept for others to check with.

    python benchmarks/mix.py BFCL_DATA OUT [--split held-out|tuning] [--catalogue 200]

writes the mix as one file for `yobu eval`. BFCL_DATA is the folder `bfcl_eval/data` of the `bfcl-eval` wheel.
"""

import argparse
import json
import random
import re
from pathlib import Path

from yobu.evaluation.cases import read_cases, read_rows

CATEGORIES = ("simple_python", "multiple", "parallel", "parallel_multiple", "live_simple", "irrelevance")
SPLITS = {"tuning": 0, "held-out": 2}  # a case's number modulo 4


def files(data):
    return [data / f"BFCL_v4_{category}.json" for category in CATEGORIES]


def rows(data, split, each=50):
    """Equal parts of each category, taking turns, so that any first part of the list is a fair mix too."""
    columns = []
    for path in files(data):
        column = [row for _, row in read_rows(path) if int(re.search(r"\d+", row["id"])[0]) % 4 == SPLITS[split]]
        random.Random(0).shuffle(column)
        columns.append(column[:each])
    return [row for group in zip(*columns, strict=True) for row in group]


def cases(data, split):
    by_id = {case.id: case for case in read_cases(files(data))}
    return [by_id[row["id"]] for row in rows(data, split)]


def with_catalogue(listed, size):
    """The cases that need a call, each among `size` tools: its own, and the first of the other cases'."""
    listed = [row for row in listed if not row["id"].startswith("irrelevance")]
    pool = {function["name"]: function for row in reversed(listed) for function in row["function"]}
    order = list(dict.fromkeys(function["name"] for row in listed for function in row["function"]))
    for row in listed:
        own = {function["name"]: function for function in row["function"]}
        tools = [*own.values(), *(pool[name] for name in order if name not in own)][:size]
        yield row | {"function": sorted(tools, key=lambda function: function["name"])}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--split", choices=SPLITS, default="held-out")
    parser.add_argument("--catalogue", type=int)
    parser.add_argument("--first", type=int, help="keep only this many cases")
    options = parser.parse_args()
    listed = rows(options.data, options.split)
    listed = list(with_catalogue(listed, options.catalogue)) if options.catalogue else listed
    answers = [options.data / "possible_answer" / path.name for path in files(options.data)]
    answered = [row for path in answers if path.exists() for _, row in read_rows(path)]
    (options.out.parent / "possible_answer").mkdir(parents=True, exist_ok=True)
    written = {
        options.out: listed[: options.first],
        options.out.parent / "possible_answer" / options.out.name: answered,
    }
    for path, content in written.items():
        path.write_text("".join(json.dumps(row) + "\n" for row in content))


if __name__ == "__main__":
    main()
