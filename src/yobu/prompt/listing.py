"""Tools as terse text: a line for each tool and each parameter. It takes about half the tokens of their JSON."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from yobu.request import ToolSpec

# These say nothing that the lines do not. Every other keyword is shown.
_SILENT = {"$schema", "$id", "title", "type", "description", "properties", "required", "$defs", "definitions"}


def list_tools(tools: Sequence[ToolSpec]) -> str:
    return "\n".join(line for tool in tools for line in _tool_lines(tool))


def _tool_lines(tool: ToolSpec) -> Iterator[str]:
    schema = tool.parameters
    notes = _notes(schema)
    yield _line(tool.name, notes, tool.description)
    yield from _property_lines(schema, "")
    for key in ("$defs", "definitions"):
        for name, definition in _mapping(schema.get(key)).items():
            yield from _value_lines(f"type {name}", definition, "", [])


def _property_lines(schema: dict[str, Any], indent: str) -> Iterator[str]:
    required = schema.get("required")
    for name, value in _mapping(schema.get("properties")).items():
        optional = not isinstance(required, list) or name not in required
        yield from _value_lines(f"- {name}", value, indent, ["optional"] if optional else [])


def _value_lines(label: str, schema: Any, indent: str, marks: list[str]) -> Iterator[str]:
    schema = _mapping(schema)
    kind, notes, inner = _describe(schema)
    yield indent + _line(label, [kind, *marks, *notes], schema.get("description"))
    yield from _property_lines(inner, indent + "  ")


def _describe(schema: dict[str, Any]) -> tuple[str, list[str], dict[str, Any]]:
    """A value's type in words, its other keywords, and the object whose properties are listed below it."""
    if isinstance(reference := schema.get("$ref"), str) and reference.count("/") == 2:
        return reference.rpartition("/")[2], _notes(schema, "$ref"), schema
    if schema.get("type") == "array" and isinstance(items := schema.get("items"), dict):
        kind, notes, inner = _describe(items)
        notes += [str(items["description"])] if items.get("description") else []
        return f"array of {kind}", _notes(schema, "items") + [f"each {note}" for note in notes], inner
    if isinstance(options := schema.get("anyOf"), list) and "properties" not in schema:
        described = [_describe(_mapping(option)) for option in options]
        if not any("properties" in inner for _, _, inner in described):
            said = (_mapping(option).get("description") for option in options)
            kinds = [_line(kind, notes, text) for (kind, notes, _), text in zip(described, said, strict=True)]
            return " or ".join(kinds), _notes(schema, "anyOf"), schema
    kind = schema.get("type", "any")
    return " or ".join(map(str, kind)) if isinstance(kind, list) else str(kind), _notes(schema), schema


def _notes(schema: dict[str, Any], *shown: str) -> list[str]:
    return [
        f"{'one of' if key == 'enum' else key} {json.dumps(value, ensure_ascii=False)}"
        for key, value in schema.items()
        if key not in _SILENT and key not in shown and (key, value) != ("additionalProperties", False)
    ]


def _line(label: str, notes: list[str], description: Any) -> str:
    head = f"{label} ({', '.join(notes)})" if notes else label
    return f"{head}: {' '.join(str(description).split())}" if description else head


def _mapping(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}
