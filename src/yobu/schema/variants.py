"""Resolves `$ref`, `allOf`, `anyOf` and `oneOf`, so that a schema is a list of plain variants that a value may take."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from itertools import combinations
from typing import Any

from yobu import clock, limits
from yobu.request import Schema
from yobu.schema.references import follow
from yobu.schema.validation import validator
from yobu.schema.walking import subschemas

TYPES = ("string", "number", "integer", "boolean", "null", "array", "object")
_SCALAR_KEYWORDS = {"type", "enum", "const", "minLength", "maxLength", "format", "multipleOf"}
_SCALAR_KEYWORDS |= {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"}
_WITHOUT_RULES = {"$ref", "allOf", "anyOf", "oneOf", "$defs", "title", "description", "default"}
_KINDS: dict[str, Any] = {
    **dict.fromkeys(("allOf", "anyOf", "oneOf", "prefixItems", "required", "enum"), list),
    **dict.fromkeys(("minLength", "maxLength", "minItems", "maxItems", "minProperties"), int | float),
    **dict.fromkeys(("$ref", "pattern", "format"), str),
    "properties": dict,
    "type": str | list,
}
# These may ask for keys that `properties` does not declare.
_INVITING = ("patternProperties", "propertyNames", "if", "dependencies", "dependentRequired", "dependentSchemas")
_UNKNOWN: Schema = {"additionalProperties": True}  # stands for rules that were not followed, and may declare any key
_MOST_VARIANTS = 500  # llguidance's parser has room for 2,000 choices at one place


@dataclass(frozen=True)
class Variant:
    """Schemas that must all hold. Their combining keywords are already dealt with."""

    parts: tuple[Schema, ...] = ()

    def all(self, keyword: str) -> list[Any]:
        return [part[keyword] for part in self.parts if keyword in part]

    def bounds(self, low: str, high: str) -> tuple[int, int | None]:
        return int(max(self.all(low), default=0)), min(map(int, self.all(high)), default=None)

    def types(self) -> list[str]:
        allowed = set(TYPES)
        for stated in self.all("type"):
            names = {stated} if isinstance(stated, str) else set(stated)
            allowed &= names | ({"integer"} if "number" in names else set())
        if "number" in allowed:
            allowed.discard("integer")
        # A schema that lists properties but states no type is meant for objects.
        if not self.all("type") and self.all("properties"):
            return ["object"]
        return [name for name in TYPES if name in allowed]

    def constants(self) -> list[Any] | None:
        """The only values allowed, if they are listed. Patterns may be slow, so only validation applies them."""
        source = next((part for part in self.parts if "const" in part or "enum" in part), None)
        if source is None:
            return None
        listed, keyword = ([source["const"]], "const") if "const" in source else (source["enum"], "enum")
        rules = [
            {key: part[key] for key in part if key in _SCALAR_KEYWORDS and not (part is source and key == keyword)}
            for part in self.parts
        ]
        fits = validator({"allOf": rules}).is_valid
        return [value for value in listed if fits(Decimal(repr(value)) if isinstance(value, float) else value)]

    def keys(self) -> list[str]:
        """The declared keys, required ones first."""
        return list(dict.fromkeys([*self.required(), *(key for keys in self.all("properties") for key in keys)]))

    def invites_keys(self) -> bool:
        """Whether the schema asks for keys beside those that it declares."""
        extras = [*self.all("additionalProperties"), *self.all("unevaluatedProperties"), *self.all("$dynamicRef")]
        too_few = max(self.all("minProperties"), default=0) > len(self.keys())
        return too_few or any(extra is not False for extra in extras) or any(map(self.all, _INVITING))

    def required(self) -> list[str]:
        return list(dict.fromkeys(key for keys in self.all("required") for key in keys))

    def member(self, key: str | None) -> list[Any]:
        """The schemas of one key's value. None stands for any key that is not declared."""
        clock.check()
        return [
            part["properties"][key] if key in part.get("properties", ()) else part.get("additionalProperties", True)
            for part in self.parts
            if key in part.get("properties", ()) or not part.get("patternProperties")
        ]

    def prefix_length(self) -> int:
        return max((len(_items(part)[0]) for part in self.parts), default=0)

    def item(self, index: int) -> list[Any]:
        return [prefix[index] if index < len(prefix) else rest for prefix, rest in map(_items, self.parts)]


class Resolver:
    """The variants of one schema's parts. Keywords that it could not honour are collected in `relaxed`."""

    def __init__(self, root: Schema) -> None:
        self.root = root
        self.relaxed: dict[str, None] = {}
        self._expanded: dict[int, list[Variant]] = {}

    def variants(self, schemas: Iterable[Any], trail: tuple[int, ...] = ()) -> list[Variant]:
        """The ways to satisfy all of `schemas` at once."""
        variants = [Variant()]
        for schema in schemas:
            variants = self._both(variants, self._expand(schema, trail))
        return variants

    def _expand(self, schema: Any, trail: tuple[int, ...]) -> list[Variant]:
        if not isinstance(schema, dict):
            return [] if schema is False else [Variant()]
        if id(schema) in self._expanded:
            return self._expanded[id(schema)]
        if id(schema) in trail or len(trail) > limits.LIMITS["levels in a schema"]:
            self.relaxed["$ref"] = None
            return [Variant()]
        if schema is not self.root and _moves_references(schema):
            self.relaxed["$id"] = None
            return [Variant((_UNKNOWN,))]
        trail = (*trail, id(schema))
        original, schema = schema, _well_formed(schema)
        variants = [Variant(() if schema.keys() <= _WITHOUT_RULES else (schema,))]
        if inner := [*schema.get("allOf", ()), *([self._target(schema["$ref"])] if "$ref" in schema else [])]:
            variants = self._both(variants, self.variants(inner, trail))
        for keyword in ("anyOf", "oneOf"):
            if keyword in schema and (values := _titled_enum(schema[keyword])):
                variants = self._both(variants, [Variant(({"enum": values},))])
            elif keyword in schema:
                branches = [variant for branch in schema[keyword] for variant in self._expand(branch, trail)]
                variants = self._both(variants, branches)
                if keyword == "oneOf" and not _disjoint(variants):
                    self.relaxed["oneOf"] = None
                variants = list({frozenset(map(id, variant.parts)): variant for variant in variants}.values())
        self._expanded[id(original)] = variants
        return variants

    def _both(self, left: list[Variant], right: list[Variant]) -> list[Variant]:
        clock.check()
        if len(left) * len(right) > _MOST_VARIANTS:
            self.relaxed["anyOf"] = None
            return [Variant((*variant.parts, _UNKNOWN)) for variant in left]
        return [Variant(tuple({id(part): part for part in a.parts + b.parts}.values())) for a in left for b in right]

    def _target(self, reference: str) -> Any:
        if (target := follow(self.root, reference)) is None:
            self.relaxed["$ref"] = None
        return _UNKNOWN if target is None else target


def _moves_references(schema: Schema) -> bool:
    """Under an `$id`, references start from there and not from the root."""
    has_address = not str(schema.get("$id", "#")).startswith("#")
    return has_address and any("$ref" in inner for inner in subschemas(schema))


def _well_formed(schema: Schema) -> Schema:
    """Validation passes over keywords of other drafts, and a `$ref` may point at anything. Either may hold nonsense."""
    kept = {key: value for key, value in schema.items() if isinstance(value, _KINDS.get(key, object))}
    names = [kept["type"]] if isinstance(kept.get("type"), str) else kept.get("type", [])
    if not all(isinstance(name, str) for name in [*names, *kept.get("required", ())]):
        return {}
    return kept


def _titled_enum(branches: list[Any]) -> list[str] | None:
    """Different constants, each in a branch of its own only so that it can have a title."""
    if not all(isinstance(b, dict) and b.keys() - {"title", "description"} == {"const"} for b in branches):
        return None
    values = [branch["const"] for branch in branches]
    return values if all(isinstance(value, str) for value in values) and len(set(values)) == len(values) else None


def _items(schema: Schema) -> tuple[list[Any], Any]:
    """The schemas of an array's first items and of the rest, in the old spelling or the new."""
    if isinstance(schema.get("items"), list):
        return schema["items"], schema.get("additionalItems", True)
    return schema.get("prefixItems", []), schema.get("items", True)


def _disjoint(variants: Sequence[Variant]) -> bool:
    """Whether no value can take two of the variants, going by types, constants and discriminating keys."""
    return len(variants) <= _MOST_VARIANTS and all(
        not a_types & b_types or any(not a_tags[key] & b_tags[key] for key in a_tags.keys() & b_tags.keys())
        for (a_types, a_tags), (b_types, b_tags) in combinations(map(_signature, variants), 2)
    )


def _signature(variant: Variant) -> tuple[set[str], dict[str | None, set[str]]]:
    types = {"number" if name == "integer" else name for name in variant.types()} if variant.all("type") else set(TYPES)
    tagged: dict[str | None, Variant] = {None: variant}
    if types == {"object"}:
        tagged |= {
            key: Variant(tuple(s for s in variant.member(key) if isinstance(s, dict))) for key in variant.required()
        }
    constants = {key: inner.constants() for key, inner in tagged.items()}
    return types, {key: set(tags) for key, tags in constants.items() if tags and all(type(t) is str for t in tags)}
