"""Schemas as the first files of `eval` and `extract -o` hashed them. Without these, such a file could not resume.

They are Pydantic's own schemas, tidied, with a docstring's text only up to its first section.
"""

import inspect
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import docstring_parser
from pydantic import TypeAdapter
from pydantic.json_schema import GenerateJsonSchema

from yobu.request import Schema, ToolSpec
from yobu.schema.tidying import tidied
from yobu.tools.functions import Tool
from yobu.tools.signatures import Signature
from yobu.tools.type_schemas import FaithfulSchemas


def first_schema(source: Any) -> Schema | None:
    """None for a type that could not be used then."""
    if isinstance(source, Mapping):
        return dict(source)
    adapter: TypeAdapter[Any] = TypeAdapter(source)
    if not adapter.pydantic_complete:
        return None
    return tidied(adapter.json_schema(schema_generator=_PlainSchemas), every_description=False)


def first_spec(tool: Tool) -> ToolSpec:
    source, spec = tool.source, tool.spec
    if source is None:
        return spec
    if isinstance(source, Mapping):
        return replace(spec, parameters=ToolSpec.from_dict(source).parameters)
    if isinstance(source, type):
        schema = first_schema(source) or spec.parameters
        return replace(spec, parameters={key: value for key, value in schema.items() if key != "description"})
    signature = Signature(source)
    if not (parameters := first_schema(signature.model)):
        return spec
    docstring = docstring_parser.parse(inspect.getdoc(signature.source) or "")
    for each in docstring.params:
        if each.description and (name := each.arg_name.lstrip("*")) in parameters["properties"]:
            parameters["properties"][name]["description"] = " ".join(each.description.split())
    is_own = spec.description == signature.description
    return ToolSpec(spec.name, (docstring.description or "").strip() if is_own else spec.description, parameters)


class _PlainSchemas(GenerateJsonSchema):
    ignored_warning_kinds = FaithfulSchemas.ignored_warning_kinds
