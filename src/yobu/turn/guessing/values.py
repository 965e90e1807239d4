"""Likely ways to finish a value, from where the parser stands in it."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from yobu.messages import leaves
from yobu.schema.places import Place
from yobu.syntax.position import Level, Position
from yobu.turn.guessing.candidates import Seen, candidates
from yobu.turn.mentions import Mentions, spell

_T = TypeVar("_T")

UNKNOWN = "\ue000"  # stands where a guess gives up; nothing after it is drafted
LEAST_CHANCE = 0.06

# The chance that a key is written: a required or earlier one, one that the call before left out, any other.
_EXPECTED_KEY, _SKIPPED_KEY, _OPTIONAL_KEY = 0.96, 0.04, 0.55
_OUT_OF_ORDER = 1e-6  # it counts only once the text has ruled out all else
_NOT_EMPTY = 0.95  # of an array
_MORE_ITEMS, _MORE_WHILE_UNUSED = 0.4, 0.6
_COPIED_LIST = 0.8  # that an array which has begun like a list in the question is that list
_LIKELY_LIST = 2.0  # the weight from which a whole list is guessed, and not its items
_REMEMBERED = 32  # values


@dataclass(frozen=True)
class Guess:
    value: Any = None
    chance: float = 1.0
    seen: Seen = ()
    whole: bool = True  # False once it has given up


def shares(weights: Mapping[_T, float], chance: float) -> Iterator[tuple[_T, float]]:
    """`chance` shared out by weight, without the shares that are too small to draft."""
    total = sum(weights.values())
    return ((option, share) for option, weight in weights.items() if (share := chance * weight / total) >= LEAST_CHANCE)


def seen_in(value: Any, key: str = "") -> Seen:
    """The latest scalars in a value, each with its key."""
    if isinstance(value, dict):
        return tuple(pair for name, inner in value.items() for pair in seen_in(inner, name))[-_REMEMBERED:]
    if isinstance(value, list):
        items = tuple(pair for item in value[-_REMEMBERED:] for pair in seen_in(item, key))
        return (*items, (key, spell(value))) if len(value) < _REMEMBERED and _is_flat(value) else items
    return ((key, spell(value)),) if _is_flat([value]) else ()


def _is_flat(items: list[Any]) -> bool:
    return all(isinstance(item, str | int | float | None) for item in items)


class Completer:
    def __init__(self, mentions: Mentions) -> None:
        self._mentions = mentions

    def from_position(self, position: Position, seen: Seen) -> Iterator[Guess]:
        """Ways to finish the outermost level that is open."""
        return self._finish(position, position.levels, "", Guess(seen=seen))

    def value(self, place: Place, key: str, at: Guess, begun: str = "") -> Iterator[Guess]:
        """Values for a place, whose JSON has `begun`."""
        if place.keys and not begun:
            yield from self._members(place, replace(at, value={}))
            return
        weights = candidates(self._mentions, place, key, at.seen, begun)
        if begun[-1:].isdigit() and not begun.startswith('"'):
            weights.setdefault(begun, 1)
        if place.kind == "array" and not begun and sum(weights.values()) < _LIKELY_LIST:
            yield from self._next_item(place, key, replace(at, value=[], chance=at.chance * _NOT_EMPTY))
            return
        left = at.chance
        for text, chance in shares(weights | {UNKNOWN: 1}, at.chance):
            if text != UNKNOWN and (read := _read(text)):
                left -= chance
                yield Guess(read[0], chance, (*at.seen, (key, text)))
        if not begun:
            yield _given_up(place, replace(at, chance=left))

    def _finish(self, position: Position, levels: Sequence[Level], key: str, at: Guess) -> Iterator[Guess]:
        level, *deeper = levels
        at = replace(at, value=level.value, seen=at.seen + seen_in(level.value, key))
        if isinstance(level.value, list) and (copied := self._copied_list(level.value, at.seen)):
            yield Guess(copied, at.chance * _COPIED_LIST, at.seen + seen_in(copied, key))
            at = replace(at, chance=at.chance * (1 - _COPIED_LIST))
        step = level.step
        inner_key = step if isinstance(step, str) else key
        if deeper:
            inner = self._finish(position, deeper, inner_key, at)
        elif step is not None:
            begun = spell(position.partial)[:-1] if position.scalar == "string" else position.partial
            inner = self.value(level.inner, inner_key, at, begun)
        elif isinstance(level.value, dict):
            yield from self._members(level.place, at, position.partial if level.begun else None)
            return
        else:
            yield from (self._items if level.value else self._next_item)(level.place, key, at)
            return
        for guess in inner:
            yield from self._after(level.place, key, level.value, step, guess)

    def _after(self, place: Place, key: str, container: Any, step: Any, member: Guess) -> Iterator[Guess]:
        """Put a member in its container, and go on from there."""
        is_object = isinstance(container, dict)
        grown = replace(member, value=container | {step: member.value} if is_object else [*container, member.value])
        if not grown.whole:
            return iter([grown])
        return self._members(place, grown) if is_object else self._items(place, key, grown)

    def _members(self, place: Place, at: Guess, begun: str | None = None) -> Iterator[Guess]:
        """The rest of an object. `begun` is what there is of a key that is sure to come."""
        weights = self._next_keys(place, at)
        if begun is not None:
            weights = {key: weight for key, weight in weights.items() if key is not None and key.startswith(begun)}
        for key, chance in shares(weights, at.chance):
            if key is None:
                yield replace(at, chance=chance)
                continue
            for member in self.value(place.member(key), key, replace(at, chance=chance)):
                yield from self._after(place, "", at.value, key, member)

    def _next_keys(self, place: Place, at: Guess) -> dict[str | None, float]:
        """Keys mostly come in the schema's order, and as in the call before. None is the object's end."""
        written, keys = at.value, place.keys
        last = next(reversed(written), None)
        start = keys.index(last) + 1 if last in keys else 0
        due = keys[start:] + [key for key in keys[:start] if key in place.required]
        earlier = {key for key, _ in at.seen} - written.keys()
        optional = _OPTIONAL_KEY if earlier.isdisjoint(keys) else _SKIPPED_KEY
        weights: dict[str | None, float] = {key: _OUT_OF_ORDER for key in keys if key not in written}
        left = 1.0
        for key in (key for key in due if key not in written):
            chance = _EXPECTED_KEY if key in place.required or key in earlier else optional
            weights[key] += left * chance
            left *= 1 - chance
        return weights | {None: left + _OUT_OF_ORDER}

    def _items(self, place: Place, key: str, at: Guess) -> Iterator[Guess]:
        """The rest of an array, after an item."""
        written = " ".join([*(text for _, text in at.seen), *map(str, leaves(at.value[-_REMEMBERED:]))])
        more = _MORE_WHILE_UNUSED if self._mentions.unused(written) else _MORE_ITEMS
        for goes_on, chance in shares({True: more, False: 1 - more}, at.chance):
            branch = replace(at, chance=chance)
            yield from self._next_item(place, key, branch) if goes_on else [branch]

    def _next_item(self, place: Place, key: str, at: Guess) -> Iterator[Guess]:
        if at.chance >= LEAST_CHANCE:  # or an array of itself would never end
            for item in self.value(place.item(len(at.value)), key, at):
                yield from self._after(place, key, at.value, None, item)

    def _copied_list(self, items: list[Any], seen: Seen) -> list[Any] | None:
        used = {text for _, text in seen} - {spell(items)} if _is_flat(items) else set()
        lists = (json.loads(mention.json) for mention in self._mentions.lists if mention.json not in used)
        return next((listed for listed in lists if listed and listed[: len(items)] == items), None)


def _read(text: str) -> list[Any]:
    """The value that a candidate spells, in a list that is empty if it spells none, as 007 does not."""
    try:
        return [json.loads(text)]
    except ValueError:
        return []


def _given_up(place: Place, at: Guess) -> Guess:
    """Of a string, the opening quotation mark is still known."""
    return replace(at, value=UNKNOWN if place.kind == "string" else [UNKNOWN], whole=False)
