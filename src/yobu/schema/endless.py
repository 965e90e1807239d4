"""Finds schemas that no value fits because they require themselves, such as a node that must have a next node."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, TypeAlias

from yobu.schema.variants import Resolver, Variant

_Key: TypeAlias = frozenset[int]  # of a list of schemas that must all hold


class EndlessSchemas:
    def __init__(self, resolver: Resolver) -> None:
        self._resolver = resolver
        self._seen: set[_Key] = set()
        self._finite: set[_Key] = set()
        # For each key, the ways that wait for it: whose way it is, and all that it still lacks.
        self._waiting: dict[_Key, list[tuple[_Key, set[_Key]]]] = defaultdict(list)

    def __contains__(self, schemas: list[Any]) -> bool:
        unseen = [schemas]
        while unseen:
            if (key := _key(current := unseen.pop())) not in self._seen:
                self._seen.add(key)
                unseen += self._explore(key, current)
        return _key(schemas) not in self._finite

    def _explore(self, key: _Key, schemas: list[Any]) -> list[list[Any]]:
        """Gives the inner schemas on which the answer depends."""
        ways = [inner for variant in self._resolver.variants(schemas) for inner in _needs(variant)]
        lacking = [set(map(_key, inner)) - self._finite for inner in ways]
        if not ways or not all(lacking):  # where there is no way at all, recursion is not the reason
            self._mark_finite(key)
            return []
        for needed in lacking:
            for inner_key in needed:
                self._waiting[inner_key].append((key, needed))
        return [each for inner in ways for each in inner]

    def _mark_finite(self, key: _Key) -> None:
        found = [key]
        while found:
            self._finite.add(key := found.pop())
            for outer, needed in self._waiting.pop(key, ()):
                needed.remove(key)
                if not needed:
                    found.append(outer)


def _needs(variant: Variant) -> Iterator[list[list[Any]]]:
    """For each type that the variant allows, the schemas of the values that must be inside."""
    for kind in variant.types():
        if kind == "object":
            yield [variant.member(key) for key in variant.required()]
        elif kind == "array":
            fewest, _ = variant.bounds("minItems", "maxItems")
            yield [variant.item(index) for index in range(min(fewest, variant.prefix_length() + 1))]
        else:
            yield []


def _key(schemas: list[Any]) -> _Key:
    return frozenset(map(id, schemas))
