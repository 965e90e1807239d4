"""What a schema says of one place in a value, with its references and unions resolved."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, Self

from yobu.request import Schema
from yobu.schema.variants import Resolver, Variant


class Place:
    """Nothing is resolved until it is asked for. Where a value may take several variants, they are pooled."""

    def __init__(self, resolver: Resolver, alternatives: list[list[Any]]) -> None:
        self._resolver = resolver
        self._alternatives = alternatives  # each is a list of schemas that must all hold
        self._inner: dict[str | int, Place] = {}

    @classmethod
    def root(cls, schema: Schema) -> Self:
        return cls(Resolver(schema), [[schema]])

    def member(self, key: str) -> "Place":
        if key not in self._inner:
            self._inner[key] = Place(self._resolver, [variant.member(key) for variant in self._of_type("object")])
        return self._inner[key]

    def item(self, index: int) -> "Place":
        arrays = self._of_type("array")
        index = min(index, max((variant.prefix_length() for variant in arrays), default=0))  # the rest are alike
        if index not in self._inner:
            self._inner[index] = Place(self._resolver, [variant.item(index) for variant in arrays])
        return self._inner[index]

    def at(self, path: Sequence[str | int]) -> "Place":
        place = self
        for step in path:
            place = place.member(step) if isinstance(step, str) else place.item(step)
        return place

    @cached_property
    def variants(self) -> list[Variant]:
        found = (variant for schemas in self._alternatives for variant in self._resolver.variants(schemas))
        # Without this, a recursive union would double at each level.
        return list({frozenset(map(id, variant.parts)): variant for variant in found}.values())

    @cached_property
    def kind(self) -> str | None:
        """The first type that is stated, null aside."""
        typed = (variant for variant in self.variants if variant.all("type") or variant.all("properties"))
        return next((name for variant in typed for name in variant.types() if name != "null"), None)

    @cached_property
    def choices(self) -> list[Any]:
        """The values that are listed, if any are."""
        return [value for variant in self.variants for value in variant.constants() or ()]

    @cached_property
    def wants_integers(self) -> bool:
        """Whether every number that may stand here is an integer."""
        kinds = {name for variant in self.variants if variant.constants() is None for name in variant.types()}
        kinds |= {{int: "integer", float: "number"}.get(type(value), "") for value in self.choices}
        return "integer" in kinds and "number" not in kinds

    @cached_property
    def keys(self) -> list[str]:
        """The declared keys, in the schema's order."""
        declared = (properties for variant in self._of_type("object") for properties in variant.all("properties"))
        return list(dict.fromkeys(key for properties in declared for key in properties))

    @cached_property
    def required(self) -> set[str]:
        """The keys that every variant needs."""
        needs = [set(variant.required()) for variant in self._of_type("object")]
        return set.intersection(*needs) if needs else set()

    def stated(self, keyword: str) -> list[Any]:
        """Every value that is given for a keyword here, such as `default` or `minItems`."""
        outer = [schema for schemas in self._alternatives for schema in schemas if isinstance(schema, dict)]
        parts = [*outer, *(part for variant in self.variants for part in variant.parts)]
        return [part[keyword] for part in parts if keyword in part]

    @property
    def description(self) -> str:
        return str(next(iter(self.stated("description")), ""))

    def _of_type(self, name: str) -> list[Variant]:
        return [variant for variant in self.variants if name in variant.types()]
