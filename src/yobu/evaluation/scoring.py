"""Judges a reply's calls against a case."""

from collections import Counter
from collections.abc import Sequence

from yobu.evaluation.cases import Case, Expected
from yobu.messages import Call
from yobu.schema.mending import mended
from yobu.schema.validation import problems

RIGHT = "right"


def verdict(case: Case, calls: Sequence[Call]) -> str:
    """RIGHT, or the kind of failure."""
    if case.expected == ():
        return "needless call" if calls else RIGHT
    if not calls:
        return "no call"
    if case.expected is None:
        return RIGHT
    wanted, made = Counter(one.name for one in case.expected), Counter(call.name for call in calls)
    if made != wanted:
        return "wrong tool" if made.keys() - wanted.keys() else "missing call" if wanted - made else "extra call"
    left = list(calls)
    for expected in case.expected:  # each takes the first call that fits it, as BFCL's checker does
        faults = {at: _faults(expected, call) for at, call in enumerate(left) if call.name == expected.name}
        nearest = min(faults, key=lambda at: len(faults[at]))
        if faults[nearest]:
            return faults[nearest][0]
        del left[nearest]
    return RIGHT


def is_wanted(case: Case, call: Call) -> bool:
    """Whether this one call is among the right ones, whatever else the reply has or lacks."""
    return case.expected is None or any(one.name == call.name and not _faults(one, call) for one in case.expected)


def is_valid(case: Case, call: Call) -> bool:
    """Whether the call names one of the tools and passes its schema, right or not."""
    return any(tool.name == call.name and not problems(mended(tool.parameters), call.arguments) for tool in case.tools)


def _faults(expected: Expected, call: Call) -> list[str]:
    given = call.arguments
    return [
        *("missing argument" for _ in expected.needed - given.keys()),
        *("extra argument" for _ in given.keys() - expected.accepts.keys()),
        *("wrong argument" for key in given if key in expected.accepts and not expected.accepts[key](given[key])),
    ]
