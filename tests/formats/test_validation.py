"""Validation says where a value fails, and is held to its limits whatever the schema."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from yobu import limits
from yobu.errors import LimitError
from yobu.schema.validation import problems

NODE = {"$ref": "#/$defs/node"}
BRANCHES = [{"type": "object", "properties": {"a": NODE, "z": {"const": number}}} for number in range(6)]
RECURSIVE = NODE | {"$defs": {"node": {"anyOf": [{"type": "integer"}, *BRANCHES]}}}
CODE = {"type": "string", "pattern": "^[A-Z]+$"}


def nested(levels, leaf):
    return {"a": nested(levels - 1, leaf)} if levels else leaf


@pytest.mark.parametrize("levels", [8, 60])
def test_a_bad_leaf_deep_in_a_recursive_union_is_found(levels):
    assert [problem.sentence for problem in problems(RECURSIVE, nested(levels, "x"))] == [
        "The value does not fit the schema."
    ]
    assert problems(RECURSIVE, nested(levels, 1)) == []


def test_a_pattern_that_backtracks_meets_the_limit(monkeypatch):
    monkeypatch.setitem(limits.LIMITS, "milliseconds to validate a value", 50)
    with pytest.raises(LimitError, match="milliseconds to validate a value: 50"):
        problems({"pattern": "(?=.*x)(?=.*y)"}, "a" * 200_000)
    assert problems(CODE, "AB") == []


def validating_processes():
    problems(CODE, "AB")
    return [child for child in psutil.Process(os.getpid()).children() if "yobu.schema.problems" in child.cmdline()]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux holds a process to a limit on memory")
def test_the_system_holds_validation_to_its_memory():
    assert {child.rlimit(psutil.RLIMIT_DATA)[0] for child in validating_processes()} == {512 * 2**20}


def test_errors_that_multiply_cost_only_the_reasons():
    twice = {"type": "object", "allOf": [{"properties": {"a": {"$ref": "#"}}, "title": title} for title in "AB"]}
    assert problems(twice, nested(40, "x" * 10_000))


@pytest.mark.parametrize(
    ("branches", "value", "path", "keyword"),
    [
        ([{"type": "number", "multipleOf": 2}, {"type": "null"}], 3, (), "multipleOf"),
        (
            [{"properties": {"kind": {"const": kind}, "code": CODE}} for kind in "ab"],
            {"kind": "b", "code": "x"},
            ("code",),
            "pattern",
        ),
        ([{"type": "string"}, {"type": "null"}], 3, (), "anyOf"),
    ],
)
def test_a_union_blames_the_branch_that_was_meant(branches, value, path, keyword):
    (problem,) = problems({"anyOf": branches}, value)
    assert (problem.path, problem.keyword) == (path, keyword)


def test_threads_get_their_own_verdicts():
    texts = ["AB", "ab"] * 40
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda text: not problems(CODE, text), texts)) == [text.isupper() for text in texts]


def test_a_validating_process_that_has_ended_is_replaced():
    own = validating_processes()
    assert own
    for child in own:
        child.kill()
        child.wait()
    assert len(problems(CODE, "ab")) == 1
