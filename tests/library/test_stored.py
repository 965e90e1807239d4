"""Files that a release wrote resume whole: nothing is asked again, and no line is lost or changed."""

import shutil
from pathlib import Path

import pytest

STORED = Path(__file__).parents[1] / "stored"


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("records-v1.jsonl", ["extract", "MODEL", "--schema", "order.py", "orders.csv", "-o"]),
        ("results-v1.jsonl", ["eval", "MODEL", "cases.jsonl", "--tools", "garden.py", "--output"]),
    ],
)
def test_a_stored_file_resumes_whole(script, command, name, arguments):
    shutil.copytree(STORED, ".", dirs_exist_ok=True)
    model = script("This must not be asked for.")
    run = command(*arguments, name)
    assert (run.status, model.generator.prompts) == (0, []), run.err
    assert Path(name).read_text("utf-8") == (STORED / name).read_text("utf-8")


def test_stored_results_can_be_compared_with(script, command):
    shutil.copytree(STORED, ".", dirs_exist_ok=True)
    script("Hello.")
    run = command("eval", "MODEL", "cases.jsonl", "--tools", "garden.py", "--against", "results-v1.jsonl")
    assert "on 3 cases: 0 gained, 1 lost" in run.out
