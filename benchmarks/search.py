"""How often tool search shows the tool that is needed, among 200 in English.

    python benchmarks/search.py MODEL MCP_TOOLS [CASES...]

MCP_TOOLS has the tools of LiveMCPBench, a JSON object a line, for the questions of `search_questions.py`. CASES are
files for `yobu eval` in another language, whose tools have English names. Only those names and their keys are kept.
"""

import argparse
import json
import statistics
import time
from pathlib import Path

from search_questions import QUESTIONS

import yobu
from yobu.evaluation.cases import read_cases
from yobu.request import ToolSpec

SIZE = 200


def english_tools(path):
    tools = (ToolSpec.from_dict(json.loads(line)) for line in path.read_text("utf-8").splitlines())
    return [tool for tool in tools if not any("\u4e00" <= letter <= "\u9fff" for letter in tool.description)]


def undescribed(tool):
    return ToolSpec(tool.name, parameters={"properties": {key: {} for key in tool.parameters.get("properties", ())}})


def catalogue(tools):
    """The first of each name."""
    named = {}
    for tool in tools:
        named.setdefault(tool.name, tool)
    return list(named.values())[:SIZE]


def report(model, label, tools, questions):
    found, counts, seconds = 0, [], []
    for question, needed in questions.items():
        started = time.perf_counter()
        stream = model.stream(question, [tool.to_dict() for tool in tools])
        shown = next(stream).tools_shown
        seconds.append(time.perf_counter() - started)
        stream.close()
        found += needed in shown
        counts.append(len(shown))
    print(f"{label}: {found} of {len(questions)}, among {len(tools)} tools; at most {max(counts)} shown", end="; ")
    print(f"median {statistics.median(seconds):.2f} s", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("mcp_tools", type=Path)
    parser.add_argument("cases", type=Path, nargs="*")
    options = parser.parse_args()
    model, others = yobu.load(options.model, disk_cache=False), english_tools(options.mcp_tools)
    for language, questions in QUESTIONS.items():
        needed = [tool for tool in others if tool.name in questions.values()]
        report(model, language, sorted(catalogue(needed + others), key=lambda tool: tool.name), questions)
    for path in options.cases:
        cases = [case for case in read_cases([path]) if case.expected]
        cases = [case for case in cases if sum(message.role == "user" for message in case.messages) == 1]
        questions = {case.messages[-1].content: case.expected[0].name for case in cases}
        own = [undescribed(tool) for case in cases for tool in case.tools if tool.name in questions.values()]
        report(model, path.stem, sorted(catalogue(own + others), key=lambda tool: tool.name), questions)


if __name__ == "__main__":
    main()
