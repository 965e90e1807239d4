"""Pydantic's schemas as a person would write them: fewer tokens, and nothing for the model to look up."""

import math

from yobu.request import Schema
from yobu.schema.walking import map_children

_FIRST = ("type", "description", "properties", "required")  # Pydantic sorts keys
_NOISE = ("title", "discriminator")


def described(schema: Schema, *notes: str) -> Schema:
    """With `notes` after the description that it has."""
    texts = [text for text in dict.fromkeys([schema.get("description", ""), *notes]) if text]
    ended = [text if text.endswith((".", "!", "?", "。")) else f"{text}." for text in texts[:-1]]
    return schema | {"description": " ".join([*ended, texts[-1]])} if texts else schema


def tidied(root: Schema, every_description: bool = True) -> Schema:
    """Without titles, and with every definition that is not recursive written in place.

    Without `every_description`, a field's description takes the place of its type's.
    """
    definitions = root.get("$defs", {})
    recursive: Schema = {}

    def tidy(schema: Schema, within: tuple[str, ...]) -> Schema:
        kept = {key: schema[key] for key in (*_FIRST, *schema) if key in schema and key not in _NOISE}
        if isinstance(kept.get("default"), float) and not math.isfinite(kept["default"]):
            del kept["default"]
        kept = map_children(kept, lambda child: tidy(child, within))
        name = kept.get("$ref", "").removeprefix("#/$defs/")
        if name in definitions and name not in (*within, *recursive):
            del kept["$ref"]
            definition = tidy(definitions[name], (*within, name))
            return described(definition | kept, definition.get("description", "") if every_description else "")
        if name in definitions and name not in recursive:
            recursive[name] = {}  # claimed first, so that its own references stay references
            recursive[name] = tidy(definitions[name], ())
        return kept

    whole = tidy({key: value for key, value in root.items() if key != "$defs"}, ())
    return whole | ({"$defs": recursive} if recursive else {})
