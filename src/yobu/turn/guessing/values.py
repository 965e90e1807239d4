"""Likely ways to finish a JSON value, by walking its schema along the text written so far."""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from yobu.request import Schema
from yobu.turn.mentions import Mentions, Options, Seen, spell

UNKNOWN = "\ue000"  # stands where a guess gives up; nothing after it is drafted
LEAST_CHANCE = 0.06

_DECODER = json.JSONDecoder()


@dataclass(frozen=True)
class Partial:
    text: str = ""
    chance: float = 1.0
    seen: Seen = ()
    whole: bool = True  # False once it has given up


class Walk:
    def __init__(self, root: Schema, written: str, mentions: Mentions) -> None:
        self._root, self._written, self._mentions = root, written, mentions

    def value(self, schema: Any, key: str, at: Partial) -> Iterator[Partial]:
        schema = self._resolve(schema)
        start = len(at.text)
        with suppress(ValueError):  # a value that is already written needs no guessing
            value, end = _DECODER.raw_decode(self._written, start)
            if end < len(self._written) or isinstance(value, str | list | dict):
                yield replace(at, text=self._written[:end], seen=at.seen + tuple(scalars(key, value)))
                return
        begun = self._written[start:]
        if isinstance(schema.get("properties"), dict):
            yield from self._members(schema, list(schema["properties"]), replace(at, text=at.text + "{"))
            return
        options = self._mentions.options(schema, key, at.seen, begun)
        options = {text: weight for text, weight in options.items() if text.startswith(begun)}
        if begun[-1:].isdigit() and begun[0] not in '"[{':
            options.setdefault(begun, 1)
        if schema.get("type") == "array" and sum(options.values()) < 2:
            yield from self._items(schema.get("items"), key, replace(at, text=at.text + "["))
            return
        total = sum(options.values()) + 1
        left = at.chance
        for text, weight in options.items():
            if (chance := at.chance * weight / total) >= LEAST_CHANCE:
                left -= chance
                yield Partial(at.text + text, chance, (*at.seen, (key, text)))
        if not begun:
            yield self._give_up(replace(at, chance=left), schema)

    def _members(self, schema: Schema, keys: list[str], at: Partial) -> Iterator[Partial]:
        """Keys mostly come in the schema's order. Each optional one is in or out, as it was in the call before."""
        required, earlier = schema.get("required", ()), {key for key, _ in at.seen}
        repeating = not earlier.isdisjoint(keys)
        comma = "" if at.text.endswith("{") else ", "
        labels = {f"{comma}{spell(key)}: ": key for key in keys}
        options, left = {}, 1.0
        for label, key in labels.items():
            chance = 0.96 if key in required or key in earlier else 0.04 if repeating else 0.55
            options[label], left = left * chance + 1e-6, left * (1 - chance)
        for label, after in self._choose(options | {"}": left + 1e-6}, at):
            if label == "}":
                yield after
                continue
            key = labels[label]
            index = keys.index(key)
            rest = keys[index + 1 :] + [other for other in keys[:index] if other in required or self._is_behind(after)]
            for done in self.value(schema["properties"][key], key, after):
                yield from self._members(schema, rest, done) if done.whole else [done]

    def _items(self, schema: Any, key: str, at: Partial) -> Iterator[Partial]:
        with suppress(ValueError):  # skip the items that are written, without a level of recursion for each
            while True:
                value, end = _DECODER.raw_decode(self._written, len(at.text))
                if not self._written.startswith(", ", end):
                    break
                at = replace(at, text=self._written[: end + 2], seen=(*at.seen[-32:], *scalars(key, value)))
        for done in self.value(schema, key, at):
            if not done.whole:
                yield done
                continue
            for label, after in self._choose({", ": 1.5 if self._mentions.unused(done.text) else 0.7, "]": 1}, done):
                yield from [after] if label == "]" else self._items(schema, key, after)

    def _choose(self, options: Options, at: Partial) -> Iterator[tuple[str, Partial]]:
        """The options that agree with the written text, sharing all the chance."""
        start = len(at.text)
        agreeing = {t: w for t, w in options.items() if t.startswith(self._written[start : start + len(t)])}
        total = sum(agreeing.values())
        for text, weight in agreeing.items():
            if (chance := at.chance * weight / total) >= LEAST_CHANCE:
                yield text, replace(at, text=at.text + text, chance=chance)

    def _is_behind(self, at: Partial) -> bool:
        return len(at.text) < len(self._written) - 40

    def _give_up(self, at: Partial, schema: Schema) -> Partial:
        unknown = spell(UNKNOWN) if schema.get("type") == "string" else spell([UNKNOWN])
        return replace(at, text=at.text + unknown, whole=False)

    def _resolve(self, schema: Any) -> Schema:
        """Follow a reference and take a union's first member; a guess need not be exact."""
        for _ in range(4):
            if not isinstance(schema, dict):
                return {}
            if "$ref" in schema:
                schema = self._root.get("$defs", {}).get(schema["$ref"].rpartition("/")[2])
            elif schema.get("anyOf"):
                schema = schema["anyOf"][0]
        return schema if isinstance(schema, dict) else {}


def scalars(key: str, value: Any) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict):
        for inner_key, inner in value.items():
            yield from scalars(inner_key, inner)
    elif isinstance(value, list):
        for item in value[-16:]:
            yield from scalars(key, item)
    if not isinstance(value, dict):
        yield key, spell(value)
