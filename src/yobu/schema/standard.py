"""A schema without yobu's own formats and marks, for readers that know only JSON Schema."""

import re

from yobu.request import Schema
from yobu.schema.formats import FORMATS
from yobu.schema.patterns import as_written
from yobu.schema.walking import rewrite

_ANCHORS = {r"\A": "^", r"\z": "$"}


def with_usual_names(schema: Schema) -> Schema:
    """One level, with its format and pattern as their author knows them."""
    usual = dict(schema)
    if isinstance(name := usual.get("format"), str) and name in FORMATS:
        usual["format"] = FORMATS[name].standard or name
    if isinstance(usual.get("pattern"), str):
        usual["pattern"] = as_written(usual["pattern"])
    return usual


def for_other_servers(root: Schema) -> Schema:
    """A Python type's schema. What the standard cannot say is left out, and is checked when the tool is called."""
    return rewrite(root, _standard)


def _standard(schema: Schema) -> Schema:
    usual = with_usual_names(schema)
    if usual.get("format") == "decimal":
        del usual["format"]
    pattern = usual.get("pattern", "")
    if re.match(r"\(\?[a-zA-Z]+\)", pattern):  # JSON Schema has no flags, and without them it would allow too little
        del usual["pattern"]
    elif pattern:
        usual["pattern"] = re.sub(r"\\.", lambda escape: _ANCHORS.get(escape[0], escape[0]), pattern)
    return usual
