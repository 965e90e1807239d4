"""Drafts and grounding read schemas loosely. No legal schema, and nothing that a model writes, may trip them."""

import json

import pytest

from yobu.errors import GenerationError
from yobu.prompt.profile import profile_for
from yobu.syntax.families import FAMILIES
from yobu.testing import scripted_model

QUESTION = (
    "It's 'x', 「東京」, New York, 5% of [1, 2] or [a] or [\"\\ud83d\"], "
    "007 on May 3rd, 2031, İ, \\, \ue000, \ud83d, -0.5."
)
VALUES = [
    True,
    {},
    {"type": ["string", "null"]},
    {"enum": [1, None, "x", "", ["y"], {"z": 1}]},
    {"type": "array", "items": {"enum": ["x", "York", 2]}},
    {"type": "array", "items": True},
    {"type": "array", "items": [{"type": "integer"}]},
    {"type": "array", "items": {"type": "array", "items": {"type": "object"}}},
    {"type": "object", "properties": {"name": {"type": "string"}, "a": True}},
    {"type": "array", "items": {"$ref": "#/properties/x"}},
    {"anyOf": [True, {"$ref": "#"}]},
    {"$ref": "#"},
    {"type": "boolean", "default": {"odd": [1]}},
    {"type": "string", "format": "date", "description": ""},
]


def walk(parameters, family, seeds):
    """How many replies had calls. A schema that is refused, or a fault in a drafter, fails the test."""
    with scripted_model(family=family, context=60_000) as model:
        model.format.profile = profile_for(FAMILIES["smollm2"], 960)  # it has every kind of leaning
        made = 0
        for seed in seeds:
            tool = {"name": "use_x", "parameters": parameters}
            options = {"temperature": 1 + seed % 2, "seed": seed, "max_tokens": 160}
            try:
                reply = model.chat(QUESTION, [tool], tool_choice="required", **options)
            except GenerationError as error:
                assert "no valid call" in str(error)
            else:
                assert reply.calls or reply.finish == "length"
                made += bool(reply.calls)
        return made


@pytest.mark.parametrize("family", ["smollm2", "qwen3-coder", "lfm2"])
@pytest.mark.parametrize("value", VALUES, ids=json.dumps)
def test_odd_schemas(value, family):
    walk({"type": "object", "properties": {"date": value, "x": value}, "required": ["x", "other"]}, family, range(4))
    walk({"type": "object", "properties": {"x": value}}, family, range(2))


def test_real_tools(shared):
    lines = (shared / "cases" / "mcp_tools.jsonl").read_text("utf-8").splitlines()
    made = sum(walk(json.loads(line)["inputSchema"], "smollm2", [seed]) for seed, line in enumerate(lines))
    assert made > len(lines) / 2
