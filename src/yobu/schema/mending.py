"""Schemas as real clients write them, turned into what they evidently mean."""

from yobu.request import Schema
from yobu.schema.walking import rewrite


def mended(schema: Schema) -> Schema:
    """Ollama's clients write absent keywords as null or "", and a union as `"type": "integer, string"`."""
    return rewrite(schema, _mend)


def _mend(schema: Schema) -> Schema:
    kept = {key: value for key, value in schema.items() if value not in (None, "") or key in ("const", "default")}
    if isinstance(kind := kept.get("type"), str) and "," in kind:
        kept["type"] = sorted(name.strip() for name in kind.split(","))
    return kept
