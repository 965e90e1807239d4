"""Where Pydantic's JSON Schema of a type allows less than the type does, or leaves out what its author wrote."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from enum import Enum, Flag
from functools import reduce
from operator import or_
from typing import Annotated, Any, get_args, get_origin, get_type_hints

from pydantic.json_schema import GenerateJsonSchema

from yobu.request import Schema
from yobu.schema.forms import MEMBER_NAMES
from yobu.schema.patterns import from_python
from yobu.schema.tidying import described
from yobu.tools.scopes import names_around

# Pydantic takes more than these standard formats do.
_WIDER = {
    **{name: f"python-{name}" for name in ("time", "date-time", "duration", "uri", "uuid", "regex", "ipv6")},
    **{f"uuid{version}": "python-uuid" for version in range(1, 9)},
    "email": "idn-email",
}


class FaithfulSchemas(GenerateJsonSchema):
    ignored_warning_kinds = {"skipped-choice", "non-serializable-default"}  # noqa: RUF012

    def generate_inner(self, schema: Any) -> Schema:
        made = super().generate_inner(schema)
        if made.get("format") == "date-time" and schema.get("tz_constraint") in ("naive", "aware"):
            return made | {"format": f"python-{schema['tz_constraint']}-date-time"}
        return made | {"format": _WIDER[made["format"]]} if made.get("format") in _WIDER else made

    def str_schema(self, schema: Any) -> Schema:
        made = super().str_schema(schema)
        return made | {"pattern": from_python(schema["pattern"])} if "pattern" in schema else made

    def decimal_schema(self, schema: Any) -> Schema:
        made = super().decimal_schema(schema)
        text = {"type": "string", "format": "python-decimal"}
        return made | {"anyOf": [text if each["type"] == "string" else each for each in made["anyOf"]]}

    def dict_schema(self, schema: Any) -> Schema:
        """Pydantic's `patternProperties` lets other keys through, with any value. Its keys may be numbers."""
        made = super().dict_schema(schema)
        keys = self.resolve_ref_schema(made.get("propertyNames", {}))
        if keys.get("type") in ("integer", "number") and "enum" in keys:
            made["propertyNames"] = keys | {"type": "string", "enum": list(map(str, keys["enum"]))}
        for pattern, values in made.pop("patternProperties", {}).items():
            made["propertyNames"] = made.get("propertyNames", {}) | {"pattern": pattern}
            made["additionalProperties"] = values
        return made

    def enum_schema(self, schema: Any) -> Schema:
        made, members = super().enum_schema(schema), schema["members"]
        if not issubclass(schema["cls"], Flag):
            return made | _member_names(members, made)
        del made["enum"]
        names = ", ".join(f"{member.name} = {member.value}" for member in members)
        bounds = {"minimum": 0, "maximum": reduce(or_, (member.value for member in members))}
        return described(made | bounds, f"The sum of any of {names}.")

    def literal_schema(self, schema: Any) -> Schema:
        made = super().literal_schema(schema)
        return made | _member_names(schema["expected"], made)

    def model_schema(self, schema: Any) -> Schema:
        hints = {}
        for name, field in schema["cls"].__pydantic_fields__.items():
            key = field.validation_alias if isinstance(field.validation_alias, str) else name
            hints[key] = Annotated[(field.annotation, None, *field.metadata)]
        return _with_notes(super().model_schema(schema), hints)

    def dataclass_schema(self, schema: Any) -> Schema:
        return _with_notes(super().dataclass_schema(schema), _hints(schema["cls"]))

    def typed_dict_schema(self, schema: Any) -> Schema:
        return _with_notes(super().typed_dict_schema(schema), _hints(schema.get("cls")))


def notes_in(hint: Any) -> Iterator[str]:
    """The texts in `Annotated[str, "a note"]`, wherever that stands in a hint."""
    inner = get_args(hint)
    if get_origin(hint) is Annotated:
        texts = (getattr(each, "documentation", each) for each in inner[1:])  # typing_extensions.Doc
        yield from (text for text in texts if isinstance(text, str))
        inner = inner[:1]
    for each in inner:
        yield from notes_in(each)


def _hints(kind: Any) -> dict[str, Any]:
    with suppress(NameError, TypeError):  # Pydantic has ways to find names that Python has not
        return get_type_hints(kind, localns=names_around(kind), include_extras=True)
    return {}


def _with_notes(schema: Schema, hints: Mapping[str, Any]) -> Schema:
    properties = schema.get("properties", {})
    for key in hints.keys() & properties.keys():
        properties[key] = described(properties[key], *notes_in(hints[key]))
    return schema


def _member_names(members: Sequence[Any], made: Schema) -> Schema:
    """Only where they say more than the values do."""
    if "enum" not in made or not all(isinstance(member, Enum) for member in members):
        return {}
    if all(_letters(member.name) in _letters(str(member.value)) for member in members):
        return {}
    return {MEMBER_NAMES: [member.name for member in members]}


def _letters(text: str) -> str:
    return re.sub(r"[\W_]", "", text).casefold()
