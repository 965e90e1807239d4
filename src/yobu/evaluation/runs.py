"""A run's results: one line a case, appended as it finishes, so that an interrupted run resumes."""

import hashlib
import json
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from yobu.errors import GenerationError, RequestError
from yobu.evaluation.cases import Case, parse_rows
from yobu.evaluation.scoring import is_valid, is_wanted, verdict
from yobu.evaluation.targets import Target, withheld_from
from yobu.messages import Call, Withheld
from yobu.request import ToolSpec
from yobu.resumable import ResumableFile
from yobu.texts import read_text

VERSION = 1  # of the file's format
_OPENING = f'{{"version": {VERSION}, "target": '
_KEYS = {"target", "asked", "id", "category", "verdict", "invalid_calls", "seconds", "calls", "error"}


@dataclass(frozen=True)
class CaseResult:
    id: str
    category: str
    verdict: str
    invalid_calls: int
    seconds: float
    calls: list[dict[str, Any]]
    error: str | None = None
    withheld: list[dict[str, Any]] = field(default_factory=list)  # a row may lack this key


def attempt(case: Case, target: Target) -> CaseResult:
    started = time.perf_counter()
    try:
        calls, error = target(case), None
    except (GenerationError, RequestError) as failure:
        calls, error = (), str(failure)
    return judge(case, calls, time.perf_counter() - started, error)


def judge(case: Case, written: Sequence[Call], seconds: float, error: str | None = None) -> CaseResult:
    calls = [call for call in written if not isinstance(call, Withheld)]
    withheld = [call.to_record() | {"right": is_wanted(case, call)} for call in written if isinstance(call, Withheld)]
    made = [
        {"name": call.name, "arguments": call.arguments, "confidence": call.confidence, "right": is_wanted(case, call)}
        for call in calls
    ]
    invalid = sum(not is_valid(case, call) for call in calls)
    outcome = "error" if error else verdict(case, calls)
    return CaseResult(case.id, case.category, outcome, invalid, seconds, made, error, withheld)


def run(
    cases: Sequence[Case], target: Target, label: str, path: Path, first_specs: Mapping[str, ToolSpec] | None = None
) -> Iterator[CaseResult]:
    """Each case's result. `label` names the target and its settings; replies that it already gave are only rescored.

    `first_specs` has tools as the first files hashed them, each under the repr of its spec today.
    """
    file = ResumableFile(path, _OPENING)
    rows = _rows(file.text, path)
    if others := {row["target"] for row in rows} - {label}:
        raise RequestError(f"{path} holds results of {others.pop()}. Name another file for this run.")
    file.append()  # so that a file that cannot be written shows now
    answered = {(row["id"], row["asked"]): row for row in rows if not row["error"]}
    for case in cases:
        asked = _digest(case, case.tools)
        first_tools = tuple(first_specs.get(repr(tool), tool) for tool in case.tools) if first_specs else case.tools
        if row := answered.get((case.id, asked)) or answered.get((case.id, _digest(case, first_tools))):
            calls = [Call(call["name"], call["arguments"], confidence=call["confidence"]) for call in row["calls"]]
            withheld = map(withheld_from, row.get("withheld", ()))
            result = judge(case, [*calls, *withheld], row["seconds"])
        else:
            result = attempt(case, target)
        if not row or (row["verdict"], row["calls"]) != (result.verdict, result.calls):
            file.append(json.dumps({"version": VERSION, "target": label, "asked": asked} | asdict(result)))
        yield result


def _digest(case: Case, tools: tuple[ToolSpec, ...]) -> str:
    conversation = [(m.role, m.content, [(c.name, c.arguments) for c in m.calls]) for m in case.messages]
    plain = tuple(ToolSpec(tool.name, tool.description, tool.parameters) for tool in tools)  # a repr names its class
    return hashlib.sha256(repr((conversation, plain)).encode()).hexdigest()[:16]


def read_results(path: Path) -> list[CaseResult]:
    """The latest result of each case."""
    latest = {row["id"]: row for row in _rows(read_text(path), path)}
    return [CaseResult(**{key: row[key] for key in CaseResult.__match_args__ if key in row}) for row in latest.values()]


def _rows(text: str, path: Path) -> list[dict[str, Any]]:
    rows = [row for _, row in parse_rows(text, path)]
    if not all(row.get("version") == VERSION and row.keys() >= _KEYS for row in rows):
        raise RequestError(f"{path} is not a file of results that this version of yobu can read.")
    return rows
