"""Schemas as people and real clients write them, turned into what they evidently mean. Legal rules stay as they are."""

import re
from dataclasses import replace
from typing import Any

from yobu import limits
from yobu.cache import Cache
from yobu.errors import RequestError
from yobu.request import JsonForm, Request, Schema, ToolSpec
from yobu.schema.patterns import with_literal_hyphens
from yobu.schema.validation import about_tool, depth, schema_text
from yobu.schema.variants import TYPES
from yobu.schema.walking import map_children, subschemas

_TYPE_NAMES = {
    **{name: name for name in TYPES},
    **dict.fromkeys(("int", "long", "int32", "int64"), "integer"),
    **dict.fromkeys(("float", "double"), "number"),
    **dict.fromkeys(("list", "tuple"), "array"),
    **{"str": "string", "bool": "boolean", "dict": "object", "none": "null"},
}
_NUMERIC = re.compile(r"(min|max)(imum|Length|Items|Properties)|exclusiveM(in|ax)imum|multipleOf")
_BOOLEAN = ("required", "nullable", "additionalProperties", "uniqueItems")
# Each of these shows that an object is a schema. `type`, `items`, `title` and such are also the names of fields.
_TELLING = {
    *("$schema", "$ref", "$dynamicRef", "allOf", "anyOf", "oneOf", "not", "if", "enum", "const", "prefixItems"),
    *("properties", "patternProperties", "additionalProperties", "propertyNames"),
}
_KEYWORD = re.compile(
    r"(\$|x-|min[A-Z]|max[A-Z]|content[A-Z]|dependent[A-Z]|unevaluated[A-Z]).*|type|items|additionalItems|uniqueItems"
    r"|contains|required|pattern|format|title|description|default|examples?|definitions|dependencies|then|else"
    rf"|nullable|deprecated|readOnly|writeOnly|{_NUMERIC.pattern}"
)
_mended: Cache[Schema | None] = Cache(8 << 20, bytes_per_character=8)


def mended_request(request: Request) -> Request:
    form = JsonForm(mended(request.form.schema)) if isinstance(request.form, JsonForm) else request.form
    return replace(request, tools=tuple(map(mended_tool, request.tools)), form=form)


def mended_tool(tool: ToolSpec) -> ToolSpec:
    with about_tool(tool.name):
        return replace(tool, parameters=mended(tool.parameters))


def mended(schema: Schema) -> Schema:
    """Raises RequestError for a sample of the data, which as a schema would allow anything."""

    def build() -> Schema | None:
        limits.check("levels in a schema", depth(schema))
        is_bare = _is_foreign(schema) and all(isinstance(each, dict) and _has_type(each) for each in schema.values())
        whole = {"type": "object", "properties": schema} if is_bare else schema
        _refuse_samples(whole)
        return None if (result := _mend(whole)) == schema else result

    changed = _mended.get(schema_text(schema), build)
    return schema if changed is None else changed


def _mend(schema: Schema) -> Schema:
    # Ollama's clients write absent keywords as null or "".
    given = {key: value for key, value in schema.items() if value not in (None, "") or key in ("const", "default")}
    kept = {key: _mend_keyword(key, value) for key, value in given.items()}
    if kept.get("type") == "any":
        del kept["type"]
    return _with_null(map_children(_with_required_listed(kept), _mend))


def _mend_keyword(key: str, value: Any) -> Any:
    match key, value:
        case "type", _:
            return _type(value) or value
        case "properties", []:  # PHP's empty object
            return {}
        case "properties", dict():
            return {name: _as_schema(each) for name, each in value.items()}
        case _, "true" | "false" if key in _BOOLEAN:
            return value == "true"
        case "items" | "additionalProperties", str():
            return _as_schema(value)
        case "pattern", str():
            return with_literal_hyphens(value)
        case "required" | "examples", str():
            return [value]
        case "required", list() if all(isinstance(name, str) for name in value):
            return list(dict.fromkeys(value))
        case _, str() if _NUMERIC.fullmatch(key) and re.fullmatch(r"-?[0-9]{1,30}(\.[0-9]{1,30})?", value):
            return float(value) if "." in value else int(value)
    return value


def _as_schema(value: Any) -> Any:
    return {"type": value} if isinstance(value, str) and _type(value) else value


def _type(value: Any) -> str | list[str] | None:
    """From Python's names, Gemini's capitals, or a union such as "integer, string". None if it names no type."""
    words = re.split(r"\s*[,|]\s*", value) if isinstance(value, str) else value if isinstance(value, list) else []
    names = list(dict.fromkeys(_TYPE_NAMES.get(str(word).lower(), "") for word in words))
    if not names or "" in names:
        return None
    if isinstance(value, list):
        return names
    return names[0] if len(names) == 1 else sorted(names)


def _with_required_listed(schema: Schema) -> Schema:
    """Draft 3 had `"required": true` in each property, and people still write that."""
    kept = {key: value for key, value in schema.items() if not (key == "required" and isinstance(value, bool))}
    properties, listed = kept.get("properties"), kept.get("required", [])
    if not isinstance(properties, dict) or not isinstance(listed, list):
        return kept
    marked = [
        name for name, each in properties.items() if isinstance(each, dict) and each.get("required") in (True, "true")
    ]
    return kept | {"required": [*listed, *(name for name in marked if name not in listed)]} if marked else kept


def _with_null(schema: Schema) -> Schema:
    """OpenAPI's `nullable`, and Swagger's `x-nullable`."""
    if True not in (schema.get("nullable"), schema.get("x-nullable")):
        return schema
    kept = {key: value for key, value in schema.items() if key not in ("nullable", "x-nullable")}
    if applied := {key: kept.pop(key) for key in ("$ref", "allOf", "anyOf", "oneOf", "const") if key in kept}:
        branches = applied["anyOf"] if applied.keys() == {"anyOf"} and isinstance(applied["anyOf"], list) else [applied]
        kept["anyOf"] = [*branches, {"type": "null"}]
    if isinstance(kinds := kept.get("type", "object" if "properties" in kept else None), str | list):
        kinds = [kinds] if isinstance(kinds, str) else kinds
        kept["type"] = kinds if "null" in kinds else [*kinds, "null"]
    if isinstance(kept.get("enum"), list) and None not in kept["enum"]:
        kept["enum"] = [*kept["enum"], None]
    return kept


def _refuse_samples(root: Schema) -> None:
    for schema in subschemas(root):
        if names := _sample_keys(schema, is_root=schema is root):
            raise RequestError(
                f"This looks like a sample of the data, not a JSON Schema: {names[0]!r} sets no rule, so nothing would "
                f'be enforced. Write {{"type": "object", "properties": {{"{names[0]}": {{"type": ...}}}}}}.'
            )


def _sample_keys(schema: Schema, is_root: bool) -> list[str]:
    """Odd keywords are common enough, so most count only where they are set to a type's name."""
    if schema.keys() & _TELLING or (_has_type(schema) and not is_root):
        return []
    typed = [key for key, value in schema.items() if isinstance(value, str) and value in _TYPE_NAMES]
    odd = [key for key in schema if not _KEYWORD.fullmatch(str(key))]
    if is_root and not _has_type(schema):
        return odd or (typed if len(typed) == len(schema) else [])
    return [key for key in odd if key in typed]


def _is_foreign(schema: Schema) -> bool:
    is_evidently_a_schema = _has_type(schema) or schema.keys() & _TELLING
    return not is_evidently_a_schema and not all(_KEYWORD.fullmatch(str(key)) for key in schema)


def _has_type(schema: Schema) -> bool:
    return bool(_type(schema.get("type")))
