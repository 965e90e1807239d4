"""Drafts and steering read schemas loosely. No legal schema, and nothing that a model writes, may trip them."""

import json

import pytest

from yobu.errors import GenerationError, RequestError
from yobu.testing import scripted_model

QUESTION = "Use 'x' and 「東京」 in New York, 5% of [1, 2] or [a], on May 3rd, 2031, with İ, \\ and \ue000, not -0.5."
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
    {"type": "object", "properties": {"a": {"type": "string", "required": True}}, "required": True},
    {"anyOf": [True, {"$ref": "#"}]},
    {"$ref": "#"},
    {"type": "boolean", "default": {"odd": [1]}},
    {"type": "string", "format": "date", "description": ""},
]


def walk(parameters, family, seeds):
    model = scripted_model(family=family, context=60_000)
    model.format.name = "SmolLM2-360M"  # so that every kind of steering is on
    for seed in seeds:
        try:
            tool = {"name": "use_x", "parameters": parameters}
            options = {"temperature": 1 + seed % 2, "seed": seed, "max_tokens": 160}
            reply = model.chat(QUESTION, [tool], tool_choice="required", **options)
            assert reply.calls or reply.finish == "length"
        except RequestError:  # refused with a reason, before any drafting
            break
        except GenerationError as error:
            assert "no valid call" in str(error)
    model.close()


@pytest.mark.parametrize("family", ["smollm2", "qwen3-coder", "lfm2"])
@pytest.mark.parametrize("value", VALUES, ids=json.dumps)
def test_odd_schemas(value, family):
    walk({"type": "object", "properties": {"date": value, "x": value}, "required": ["x", "other"]}, family, range(4))
    walk({"type": "object", "properties": {"x": value}}, family, range(2))


def test_real_tools(shared):
    for seed, line in enumerate((shared / "cases" / "mcp_tools.jsonl").read_text("utf-8").splitlines()):
        walk(json.loads(line)["inputSchema"], "smollm2", [seed])
