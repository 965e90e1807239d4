"""Cases, read from yobu's JSON Lines or from BFCL's files."""

import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from yobu.errors import RequestError
from yobu.evaluation import bfcl
from yobu.messages import Message, read_messages
from yobu.request import Request, Schema, ToolSpec
from yobu.schema.mending import mended
from yobu.schema.places import Place
from yobu.schema.validation import problems, validator
from yobu.texts import filled_lines, read_text

_ARGUMENTS = ("arguments", "args", "parameters", "input")
_WRAPPING = ("function", "id", "call_id", "index", "type")
# A case may have keys of the user's own. These would change what the model is asked.
_MISPLACED = {"functions": "tools", "system": "messages", "system_prompt": "messages", "history": "messages"}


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
            except (RequestError, KeyError, TypeError, AttributeError, RecursionError) as error:
                cause = f"it has no {error}" if isinstance(error, KeyError) else error
                raise RequestError(f"{path}, line {number}, is not a case: {cause}") from None
            if cases.setdefault(case.id, case) is not case:
                raise RequestError(f"{path}, line {number}: two cases have the id {case.id!r}.")
    if not cases:
        raise RequestError("There are no cases.")
    return list(cases.values())


def read_rows(path: Path) -> Iterator[tuple[int, dict[str, Any]]]:
    """Each object of a JSON Lines file, with its line number."""
    return parse_rows(read_text(path), path)


def parse_rows(text: str, path: Path) -> Iterator[tuple[int, dict[str, Any]]]:
    for number, line in filled_lines(text):
        try:
            row = json.loads(line)
        except (ValueError, RecursionError) as error:
            raise RequestError(f"{path}, line {number}, is not one JSON object: {error}") from None
        if not isinstance(row, dict):
            raise RequestError(f"{path}, line {number}, is not one JSON object.")
        yield number, row


def _own_case(row: dict[str, Any], id_: str, common_tools: Sequence[ToolSpec]) -> Case:
    row = {key.strip().lower(): value for key, value in row.items()}
    for key, place in _MISPLACED.items():
        if row.get(key):
            raise RequestError(f"it has {key!r}, which belongs in {place!r}")
    tools = tuple(map(ToolSpec.from_dict, row["tools"])) if "tools" in row or not common_tools else tuple(common_tools)
    if not isinstance(row["calls"], list):
        raise RequestError("its 'calls' must be a list; [] means that no call is right")
    expected = tuple(_expected(call, tools) for call in row["calls"])
    messages = read_messages(row["messages"] if "messages" in row else row["question"])
    return Case(str(row.get("id", id_)), str(row.get("category", "cases")), messages, tools, expected)


def _expected(call: Any, tools: Sequence[ToolSpec]) -> Expected:
    name, arguments = _read_call(call)
    tool = next((tool for tool in tools if tool.name == name), None)
    if tool is None:
        raise RequestError(f"it expects a call of {name!r}, which is not one of its tools")
    schema = mended(tool.parameters)
    _check_reachable(name, arguments, schema)
    # Writing a default and leaving it out make the same call.
    declared = schema.get("properties", {}).items()
    defaults = {key: each["default"] for key, each in declared if isinstance(each, dict) and "default" in each}
    accepts = {key: partial(_matches, value) for key, value in (defaults | arguments).items()}
    needed = frozenset(key for key in arguments if not (key in defaults and accepts[key](defaults[key])))
    return Expected(name, accepts, needed)


def _check_reachable(name: str, arguments: dict[str, Any], schema: Schema) -> None:
    """Refuse the slips that no valid call could match."""
    validator(schema)
    declared = Place.root(schema).keys
    spellings = {key.casefold(): key for key in declared}
    for key, value in arguments.items():
        if key not in declared and (meant := spellings.get(key.strip().casefold())):
            raise RequestError(f"it expects an argument {key!r}, which {name!r} spells {meant!r}")
        # Such as "2" for a number, as a spreadsheet exports it.
        faults = [] if isinstance(value, dict) else problems(schema, {key: value})
        if mistyped := [fault for fault in faults if (fault.keyword, fault.path) == ("type", (key,))]:
            raise RequestError(f"it expects a value that {name!r} does not take. {mistyped[0].sentence}")


def _read_call(call: Any) -> tuple[str, dict[str, Any]]:
    """As OpenAI, Anthropic, LangChain or Llama writes one. A key passed over would make a right call look wrong."""
    function = call.get("function", call) if isinstance(call, dict) else None
    if not isinstance(function, dict):
        raise RequestError(f"a call must be an object with a 'name' and 'arguments', not {call!r}")
    fields = {key.strip().lower(): value for key, value in (call | function).items()}
    key = next((key for key in _ARGUMENTS if key in fields), "arguments")
    if unknown := sorted(fields.keys() - {"name", key, *_WRAPPING}):
        raise RequestError(f"a call has the key {unknown[0]!r}, where only 'name' and 'arguments' belong")
    arguments = fields.get(key) or {}
    if isinstance(arguments, str):
        with suppress(ValueError):
            arguments = json.loads(arguments)
    if not isinstance(arguments, dict):
        raise RequestError(f"a call's {key!r} must be a JSON object, not {arguments!r}")
    _check_choices(arguments)
    return fields["name"], arguments


def _check_choices(value: Any) -> None:
    if isinstance(value, dict) and "$any" in value and not (len(value) == 1 and isinstance(value["$any"], list)):
        raise RequestError('"$any" must stand alone and hold a list, as in {"$any": ["Osaka", "Kobe"]}')
    if isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            _check_choices(inner)


def _matches(wanted: Any, value: Any) -> bool:
    match wanted, value:
        case {"$any": choices}, _:
            return any(_matches(choice, value) for choice in choices)
        case dict(), dict():
            return wanted.keys() == value.keys() and all(_matches(wanted[key], value[key]) for key in wanted)
        case list(), list():
            return len(wanted) == len(value) and all(map(_matches, wanted, value))
    return bool(wanted == value) and isinstance(wanted, bool) == isinstance(value, bool)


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
