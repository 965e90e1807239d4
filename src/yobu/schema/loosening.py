"""Schemas in forms that an upstream's own converter can take. Whatever is left out here, validation still checks."""

import re

from yobu.request import Schema
from yobu.schema.formats import FORMATS
from yobu.schema.patterns import as_written
from yobu.schema.walking import rewrite

# llama.cpp unrolls a bound into that many rules, and a grammar that it cannot build kills Ollama's runner.
_MOST_REPEATS = 100
_BOUNDS = ("minLength", "maxLength", "minItems", "maxItems")
_STRUCTURE = (
    "type",
    "properties",
    "required",
    "items",
    "enum",
    "const",
    "anyOf",
    "oneOf",
    "$ref",
    "$defs",
    "definitions",
)
_CLASSES = {"\\d": "0-9"}  # not `\w`, which would cut Zoë to Zo


def ever_looser(schema: Schema) -> list[Schema]:
    """To be tried in turn: all that is safe to send, then its structure, then its type."""
    forms: list[Schema] = [
        rewrite(schema, _safe),
        rewrite(schema, _structure),
        {key: schema[key] for key in ("type", "enum") if key in schema},
    ]
    return [form for index, form in enumerate(forms) if form not in forms[:index]]


def _safe(schema: Schema) -> Schema:
    kept = {key: value for key, value in schema.items() if key not in _BOUNDS or value <= _MOST_REPEATS}
    if "pattern" in kept and (pattern := _plain_pattern(as_written(kept.pop("pattern")))):
        kept["pattern"] = pattern
    if str(kept.get("format")) in FORMATS and FORMATS[kept["format"]].standard:  # theirs would allow too little
        del kept["format"]
    return kept


def _structure(schema: Schema) -> Schema:
    return {key: value for key, value in schema.items() if key in _STRUCTURE}


def _plain_pattern(pattern: str) -> str | None:
    """The pattern in the few signs that every converter knows, if it can be written in them."""

    def spelled_out(match: re.Match[str]) -> str:
        if match[0].startswith("["):
            return re.sub(r"\\.", lambda escape: _CLASSES.get(escape[0], escape[0]), match[0])
        return f"[{_CLASSES[match[0]]}]" if match[0] in _CLASSES else "(" if match[0] == "(?:" else match[0]

    pattern = re.sub(r"\[(?:\\.|[^\]\\])*\]|\\.|\(\?:", spelled_out, pattern)
    exotic = re.search(r"\\[^.+*?(){}|]|\(\?|[{,]\d{3}|[*+?}]\?", pattern)
    return pattern if pattern.startswith("^") and pattern.endswith("$") and not exotic else None
