"""What the listing and the place of the tools in SmolLM2's prompt cost in right calls, with nothing withheld.

    python benchmarks/listings.py CASES... [--listing terse|json] [--tools-at end|middle]

`--listing json --tools-at middle` is the prompt of the model's card.
"""

import argparse
import json
from pathlib import Path

import yobu
from yobu.evaluation.cases import read_cases
from yobu.evaluation.runs import attempt
from yobu.evaluation.scoring import RIGHT
from yobu.evaluation.targets import model_target
from yobu.prompt import preamble
from yobu.prompt.listing import list_tools

LISTINGS = {
    "terse": lambda tools: f"\n{list_tools(tools)}\n",
    "json": lambda tools: json.dumps([tool.to_dict() for tool in tools], ensure_ascii=False),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("cases", type=Path, nargs="+")
    parser.add_argument("--listing", choices=LISTINGS, default="terse")
    parser.add_argument("--tools-at", choices=["end", "middle"], default="middle")
    options = parser.parse_args()
    task, output = preamble.SMOLLM2_PROMPT.split("\n\n$tools\n\n")

    def system_text(style, family, tools, system, in_words):
        shown = f"You have access to the following tools:\n<tools>{LISTINGS[options.listing](tools)}</tools>"
        parts = [task, output, shown] if options.tools_at == "end" else [task, shown, output]
        return "\n\n".join(filter(None, [*parts, system]))

    preamble.system_text = system_text
    target = model_target(yobu.load("HuggingFaceTB/SmolLM2-1.7B-Instruct", disk_cache=False), 256, withhold=False)
    for path in options.cases:
        results = [attempt(case, target) for case in read_cases([path]) if case.expected != ()]
        right, seconds = sum(result.verdict == RIGHT for result in results), sum(result.seconds for result in results)
        print(f"{path.stem}: {right} of {len(results)} right, in {seconds:.0f} s", flush=True)


if __name__ == "__main__":
    main()
