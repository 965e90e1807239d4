"""Schemas with evident slips mean what they evidently mean; a sample of the data is no schema."""

import json

import pytest

import yobu
from yobu.schema.mending import mended
from yobu.testing import scripted_model

STRING, NULL = {"type": "string"}, {"type": "null"}


@pytest.mark.parametrize(
    ("slip", "meant"),
    [
        ({"type": "integer", "nullable": True}, {"type": ["integer", "null"]}),
        ({"type": "string", "enum": ["a"], "x-nullable": True}, {"type": ["string", "null"], "enum": ["a", None]}),
        ({"allOf": [STRING], "nullable": True}, {"anyOf": [{"allOf": [STRING]}, NULL]}),
        (
            {"properties": {"a": STRING | {"required": False}, "b": STRING | {"required": True}}},
            {"properties": {"a": STRING, "b": STRING}, "required": ["b"]},
        ),
        (
            {"type": "OBJECT", "properties": [], "required": "a"},
            {"type": "object", "properties": {}, "required": ["a"]},
        ),
        ({"type": "list", "items": "str", "maxItems": "3"}, {"type": "array", "items": STRING, "maxItems": 3}),
        ({"type": "int | None", "enum": None}, {"type": ["integer", "null"]}),
        ({"properties": {"a": "string", "b": {"type": "any"}}}, {"properties": {"a": STRING, "b": {}}}),
        ({"city": STRING, "type": STRING}, {"type": "object", "properties": {"city": STRING, "type": STRING}}),
    ],
)
def test_an_evident_slip_is_mended(slip, meant):
    assert mended(slip) == meant == mended(meant)


def test_legal_schemas_are_left_alone(shared):
    files = (shared / "cases" / "json_schema_suite").glob("*.json")
    schemas = [group["schema"] for path in files for group in json.loads(path.read_text("utf-8"))]
    tools = (shared / "cases" / "mcp_tools.jsonl").read_text("utf-8").splitlines()
    schemas += [json.loads(line)["inputSchema"] for line in tools if '"nullable"' not in line and '""' not in line]
    assert len(schemas) > 500
    assert [schema for schema in schemas if isinstance(schema, dict) and mended(schema) != schema] == []


@pytest.mark.parametrize(
    "sample",
    [
        {"vendor": "string", "items": [{"name": "string", "price": "number"}]},
        {"type": "invoice", "total": 12.5},
        {"title": "string", "description": "string"},
        {"items": [{"name": "string"}]},
        {"name": "Receipt", "schema": {"type": "object"}},
        {"type": "object", "properties": {"address": {"street": "string"}}},
    ],
)
def test_a_sample_of_the_data_gets_a_message(sample):
    with scripted_model("{}") as model, pytest.raises(yobu.RequestError, match="sample of the data, not a JSON Schema"):
        model.extract("Go", sample)


def test_a_nullable_value_that_is_absent_arrives_as_null():
    schema = {"type": "object", "properties": {"age": {"type": "integer", "nullable": True}}, "required": ["age"]}
    with scripted_model(
        '{"age": null}', '<tool_call>\n{"name": "f", "arguments": {"age": null}}\n</tool_call>'
    ) as model:
        assert model.extract("Go", schema) == {"age": None}
        reply = model.chat("Go", [{"name": "f", "parameters": schema}], tool_choice="required")
        assert reply.calls[0].arguments == {"age": None}
