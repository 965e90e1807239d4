"""Cases, read from yobu's JSON Lines or from BFCL's files."""

import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from yobu.errors import RequestError
from yobu.evaluation import bfcl
from yobu.messages import Message, read_messages
from yobu.request import Request, ToolSpec


@dataclass(frozen=True)
class Expected:
    """One right call."""

    name: str
    accepts: Mapping[str, Callable[[Any], bool]]  # every argument that it may have
    needed: frozenset[str]  # those that it must have


@dataclass(frozen=True)
class Case:
    id: str
    category: str
    messages: tuple[Message, ...]
    tools: tuple[ToolSpec, ...]
    expected: tuple[Expected, ...] | None  # in any order; None: any call will do


def read_cases(paths: Sequence[Path], tools: Sequence[ToolSpec] = ()) -> list[Case]:
    """`tools` serve the cases that bring none of their own."""
    cases: dict[str, Case] = {}
    for path in paths:
        answers_path = path.parent / "possible_answer" / path.name
        answers = (
            {row["id"]: row["ground_truth"] for _, row in read_rows(answers_path)} if answers_path.exists() else {}
        )
        for number, row in read_rows(path):
            try:
                case = _bfcl_case(row, answers) if "function" in row else _own_case(row, f"{path.stem}:{number}", tools)
                Request(case.messages, tools=case.tools)  # so that a mistake shows now, not an hour into the run
            except (RequestError, KeyError, TypeError, AttributeError) as error:
                cause = f"it has no {error}" if isinstance(error, KeyError) else error
                raise RequestError(f"{path}, line {number}, is not a case: {cause}") from None
            if cases.setdefault(case.id, case) is not case:
                raise RequestError(f"{path}, line {number}: two cases have the id {case.id!r}.")
    if not cases:
        raise RequestError("There are no cases.")
    return list(cases.values())


def read_rows(path: Path) -> Iterator[tuple[int, dict[str, Any]]]:
    """Each object of a JSON Lines file, with its line number."""
    try:
        lines = path.read_text("utf-8-sig").split("\n")
    except (OSError, UnicodeError) as error:
        raise RequestError(f"Cannot read {path} as UTF-8 text: {error}") from None
    for number, line in enumerate(lines, 1):
        if line.strip():
            try:
                row = json.loads(line)
            except (ValueError, RecursionError) as error:
                raise RequestError(f"{path}, line {number}, is not one JSON object: {error}") from None
            if not isinstance(row, dict):
                raise RequestError(f"{path}, line {number}, is not one JSON object.")
            yield number, row


def _own_case(row: dict[str, Any], id_: str, common_tools: Sequence[ToolSpec]) -> Case:
    tools = tuple(map(ToolSpec.from_dict, row["tools"])) if "tools" in row or not common_tools else tuple(common_tools)
    schemas = {tool.name: tool.parameters.get("properties", {}) for tool in tools}
    expected = []
    for call in row["calls"]:
        if call["name"] not in schemas:
            raise RequestError(f"it expects a call of {call['name']!r}, which is not one of its tools")
        # Writing a default and leaving it out make the same call.
        declared = schemas[call["name"]].items()
        defaults = {key: [s["default"]] for key, s in declared if isinstance(s, dict) and "default" in s}
        given = {key: _alternatives(value) for key, value in call.get("arguments", {}).items()}
        accepts = {key: partial(_is_among, values) for key, values in (defaults | given).items()}
        needed = frozenset(key for key in given if not (key in defaults and accepts[key](defaults[key][0])))
        expected.append(Expected(call["name"], accepts, needed))
    messages = read_messages(row["messages"] if "messages" in row else row["question"])
    return Case(str(row.get("id", id_)), str(row.get("category", "cases")), messages, tools, tuple(expected))


def _alternatives(value: Any) -> list[Any]:
    return list(value["$any"]) if isinstance(value, dict) and list(value) == ["$any"] else [value]


def _is_among(values: list[Any], value: Any) -> bool:
    return any(value == other and isinstance(value, bool) == isinstance(other, bool) for other in values)


def _bfcl_case(row: dict[str, Any], answers: dict[str, Any]) -> Case:
    category = re.sub(r"_[\d-]+$", "", row["id"])
    if len(row["question"]) != 1 or "java" in category:
        raise RequestError("of BFCL's sets, only those of one turn and of Python's types can be scored")
    functions = {function["name"]: function for function in row["function"]}
    tools = [ToolSpec(f["name"], f["description"], bfcl.json_schema(f["parameters"])) for f in functions.values()]
    expected: list[Expected] = []
    if "relevance" not in category:
        if row["id"] not in answers:
            raise RequestError("its answer is not in the folder possible_answer beside it")
        for call in answers[row["id"]]:
            ((name, allowed),) = call.items()
            parameters = functions[name]["parameters"]
            declared = parameters["properties"]
            accepts = {key: partial(bfcl.accepts, declared[key], allowed[key]) for key in allowed if key in declared}
            needed = {*parameters.get("required", ()), *(key for key in allowed if "" not in allowed[key])}
            expected.append(Expected(name, accepts, frozenset(needed)))
    wanted = None if category.endswith("_relevance") else tuple(expected)
    return Case(row["id"], category, read_messages(row["question"][0]), tuple(tools), wanted)
