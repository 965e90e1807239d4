"""Compiles a JSON Schema to grammar rules in any dialect, with every object's keys in any order."""

import json
from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

from yobu.grammar import numbers, strings
from yobu.grammar.lark import ANY, NOTHING, Lark, but_not, either, plain, quote, without
from yobu.request import Schema
from yobu.schema.endless import EndlessSchemas
from yobu.schema.validation import validator
from yobu.schema.variants import Resolver, Variant
from yobu.syntax.dialect import WORD, Dialect

# The rule for one key and its value, or None if no value fits. Given a list for a key: any key but those.
Pair: TypeAlias = Callable[[str | list[str], list[Any]], str | None]

_BEYOND_GRAMMARS = {
    *("not", "if", "$dynamicRef", "$recursiveRef", "uniqueItems", "contains", "unevaluatedItems"),
    *("propertyNames", "patternProperties", "minProperties", "maxProperties", "unevaluatedProperties"),
    *("dependencies", "dependentRequired", "dependentSchemas"),
}
_IDLE = (("uniqueItems", False), ("minProperties", 0), ("propertyNames", {"type": "string"}))
_STRUCTURE = ("properties", "required", "additionalProperties", "items", "prefixItems", "minItems", "maxItems")
_TRACKED_KEYS = 64  # a parametric rule remembers this many bits
_MOST_KEYS = 1000  # llguidance's parser has room for 2,000 choices at one place
_LONGEST_TUPLE = 32
_MOST_COUNTED_ITEMS = 10_000
_DEEPEST = 64
_FEW = 100  # spellings of listed values, which any grammar has room for


class Values:
    """The rules of one schema. A rule is None where no value fits."""

    def __init__(self, lark: Lark, dialect: Dialect, root: Schema, inner_call: str = "") -> None:
        validator(root)  # from here on, the schema is known to be legal
        self.lark = lark
        self.dialect = dialect
        self.inner_call = inner_call  # the rule of a call that may stand in for an argument
        self.resolver = Resolver(root)
        self.relaxed = self.resolver.relaxed
        self._endless = EndlessSchemas(self.resolver)
        self._rules: dict[frozenset[int], str | None] = {}
        # llguidance compiles rules recursively, so a long chain of references would overflow its stack.
        self._heights: dict[frozenset[int], int] = {}
        self._depth = self._deepest = 0

    def value(self, schemas: list[Any]) -> str | None:
        """A value that satisfies all of `schemas`."""
        schemas = [schema for schema in schemas if schema is not True and schema != {}]
        key = frozenset(map(id, schemas))
        if schemas and self._depth + self._heights.get(key, 0) > _DEEPEST:
            self.relaxed["$ref"] = None
            return self.value([])
        if key not in self._rules and schemas in self._endless:
            self._rules[key] = None
        if key not in self._rules:
            name = self._rules[key] = self.lark.new_name("value")  # known before its body, which may refer to it
            variants = self.variants(schemas)
            depth, deepest = self._depth, self._deepest
            self._depth = self._deepest = (
                depth + 1 + max((variant.prefix_length() for variant in variants), default=0) // 2
            )
            body = any_of(rule for variant in variants for rule in self.choices(variant).values())
            self._heights[key], self._depth, self._deepest = self._deepest - depth, depth, deepest
            self.lark.define(name, body or '"null"')
            if body is None:
                self._rules[key] = None
        self._deepest = max(self._deepest, self._depth + self._heights.get(key, 0))
        return self._rules[key]

    def variants(self, schemas: list[Any]) -> list[Variant]:
        variants = self.resolver.variants(schemas)
        stated = (item for variant in variants for part in variant.parts for item in part.items())
        self.relaxed |= {key: None for key, rule in stated if key in _BEYOND_GRAMMARS and (key, rule) not in _IDLE}
        return variants

    def choices(self, variant: Variant) -> dict[str, str | None]:
        """A variant's rules by type. Listed values come under "string" and "other"."""
        if (constants := variant.constants()) is None:
            return {kind: self._typed(kind, variant) for kind in variant.types()}
        if any(isinstance(value, dict | list) for value in constants):
            self.relaxed |= {keyword: None for keyword in _STRUCTURE if variant.all(keyword)}
        if variant.all("pattern"):
            self.relaxed["pattern"] = None
        others = [value for value in constants if not isinstance(value, str)]
        texts = self._string(variant) if len(others) < len(constants) else None
        return {"string": texts, "other": self._listed(others)}

    def arguments(self, pair: Pair, separator: str) -> str:
        """The members of the root object: a tool's arguments."""
        variants = [variant for variant in self.variants([self.resolver.root]) if "object" in variant.types()]
        self.relaxed |= {key: None for variant in variants for key in ("enum", "const") if variant.all(key)}
        # With `properties: {}` a tool means that it takes nothing, where a nested object means that it takes anything.
        takes_any = [not variant.all("properties") and bool(self.resolver.root) for variant in variants]
        rule = any_of(self._members(*case, pair, separator) for case in zip(variants, takes_any, strict=True))
        if rule is None:
            self.relaxed["a schema that no object fits"] = None
        return rule or NOTHING

    def pair(self, key: str | list[str], schemas: list[Any]) -> str | None:
        value = self.value(schemas)
        return value and f"{self._key(key)} {plain(self.dialect.colon)} {value}"

    def other_key(self, taken: list[str], bare: bool) -> str:
        """Any key but those `taken`, as a string or, where the syntax has that, `bare`."""
        lark, delimiter = self.lark, self.dialect.delimiter
        forms = [lark.named("KEY", but_not(f"/{WORD}+/", taken))] if bare else []
        if delimiter:
            forms.append(f"{lark.markup(delimiter)} {lark.then(but_not(without(ANY, [delimiter]), taken), delimiter)}")
        elif taken:  # only the escapes that are needed, since any other could spell a declared key again
            free = either(rf"/{m}([^{m}\\\x00-\x1F]|\\[{m}\\bfnrt])*{m}/" for m in self.dialect.quotes)
            forms.append(lark.named("KEY", but_not(free, [t for key in taken for t in self.dialect.spellings(key)])))
        else:
            forms.append(lark.named("KEY", strings.quoted(Variant(), self.dialect.quotes, {})))
        return either(forms)

    def raw_string(self, variant: Variant, closer: str, banned: list[str]) -> str | None:
        """A string that runs up to `closer`, and so cannot contain any of `banned`."""
        if (constants := variant.constants()) is not None:
            texts = [text for text in constants if isinstance(text, str) and not any(b in text for b in banned)]
            return self.lark.then(either(map(quote, texts)), closer) if texts else None
        low, high = variant.bounds("minLength", "maxLength")
        if high is not None and low > high:
            return None
        return self.lark.then(strings.raw(variant, banned, self.relaxed), closer)

    def _typed(self, kind: str, variant: Variant) -> str | None:
        if kind == "object":
            members = self._members(variant, not any(variant.all("properties")), self.pair, plain(self.dialect.comma))
            return members and f'"{{" {members} "}}"'
        if kind == "array":
            return self._array(variant)
        if kind == "string":
            return self._string(variant)
        if kind in ("boolean", "null"):
            return self._listed([True, False] if kind == "boolean" else [None])
        body = numbers.number(kind, variant, self.relaxed)
        if body and not self.lark.affords(body):
            self.relaxed |= {keyword: None for keyword in numbers.BOUNDS if variant.all(keyword)}
            body = numbers.number(kind, Variant(), {})
        return body and self.lark.named(kind.upper(), body)

    def _string(self, variant: Variant) -> str | None:
        if delimiter := self.dialect.delimiter:
            body = self.raw_string(variant, delimiter, [delimiter])
            return body and f"{self.lark.markup(delimiter)} {body}"
        if (constants := variant.constants()) is not None:
            return self._listed([value for value in constants if isinstance(value, str)])
        low, high = variant.bounds("minLength", "maxLength")
        if high is not None and low > high:
            return None
        return self.lark.named("STRING", strings.quoted(variant, self.dialect.quotes, self.relaxed))

    def _listed(self, values: list[Any]) -> str | None:
        # One lexeme for all the scalars, or a long enum would overflow the parser's rows.
        scalars = [value for value in values if not isinstance(value, dict | list)]
        simple = [form for value in scalars for form in self._forms(value)]
        if len(simple) > _FEW and not self.lark.affords(either(simple)):
            simple = [quote(text) for value in scalars for text in self.dialect.spellings(value)]
        rules = [self._constant(value) for value in values if isinstance(value, dict | list)]
        return any_of([self.lark.named("ONE_OF", either(simple)) if simple else None, *rules])

    def _forms(self, scalar: Any) -> list[str]:
        if isinstance(scalar, int | float) and not isinstance(scalar, bool):
            return [numbers.spellings_of(scalar)]
        escaped = [json.dumps(scalar)] if isinstance(scalar, str) else []
        return [quote(text) for text in (*self.dialect.spellings(scalar), *escaped)]

    def _constant(self, value: Any) -> str | None:
        comma = plain(self.dialect.comma)
        if isinstance(value, list):
            return f'"[" {f" {comma} ".join(self._constant(item) or NOTHING for item in value)} "]"'
        if isinstance(value, dict) and len(value) <= _TRACKED_KEYS:

            def pair(key: Any, schemas: list[Any]) -> str:
                return f"{self._key(key)} {plain(self.dialect.colon)} {self._constant(value[key])}"

            return f'"{{" {self._members(Variant(({"required": list(value)},)), False, pair, comma)} "}}"'
        if isinstance(value, dict) or (isinstance(value, str) and self.dialect.delimiter):
            return self._fixed(self.dialect.write(value))
        return self._listed([value])

    def _fixed(self, text: str) -> str:
        if not (delimiter := self.dialect.delimiter):
            return plain(text)
        return f" {self.lark.markup(delimiter)} ".join(map(plain, text.split(delimiter)))

    def _key(self, key: str | list[str]) -> str:
        if isinstance(key, list):
            return self.other_key(key, bare=bool(self.dialect.delimiter))
        if self.dialect.delimiter:
            return self._fixed(self.dialect.key(key))
        return either(map(quote, self.dialect.spellings(key)))

    def _array(self, variant: Variant) -> str | None:
        low, high = variant.bounds("minItems", "maxItems")
        if low > _MOST_COUNTED_ITEMS:
            low, self.relaxed["minItems"] = 1, None
        if high is not None and high > _MOST_COUNTED_ITEMS:
            high, self.relaxed["maxItems"] = None, None
        if variant.prefix_length() > _LONGEST_TUPLE:
            variant, self.relaxed["prefixItems"] = Variant(), None
        # The last of these repeats.
        items = [self.value(variant.item(index)) for index in range(variant.prefix_length() + 1)]
        if None in items:
            high = items.index(None) if high is None else min(high, items.index(None))
        if high is not None and low > high:
            return None
        comma = plain(self.dialect.comma)
        singles = max(len(items) - 1, 1) if high is None else min(max(len(items) - 1, 1), high)
        more = f"{{{max(low - singles, 0)},{'' if high is None else high - singles}}}"
        rule = NOTHING if high == singles else f"({comma} {items[-1]}){more}"
        for index in reversed(range(singles)):
            rest = f"({comma if index else ''} {items[index]} {rule}){'?' if index >= low else ''}"
            rule = self.lark.named("items", rest)
        return f'"[" {rule} "]"'

    def _members(self, variant: Variant, takes_any: bool, pair: Pair, separator: str) -> str | None:
        """Each declared key at most once and in any order, the required ones without fail."""
        keys, required = variant.keys(), variant.required()
        if len(keys) > _MOST_KEYS:
            self.relaxed["properties"] = None
            return self._members(Variant(), True, pair, separator)
        pairs = [pair(key, variant.member(key)) for key in keys]
        if None in pairs[: len(required)]:
            return None
        fitting = [rule for rule in pairs if rule]
        tracked, repeatable = fitting[:_TRACKED_KEYS], fitting[_TRACKED_KEYS:]
        if len(required) > _TRACKED_KEYS:
            self.relaxed["required"] = None
        if (takes_any or variant.invites_keys()) and (other := pair(keys, variant.member(None))):
            repeatable.append(other)
        if not tracked:
            return f"({repeatable[0]} ({separator} {repeatable[0]})*)?" if repeatable else NOTHING
        # The rules' parameter has one bit for each key that has been written.
        member, rest = self.lark.new_name("member"), self.lark.new_name("rest")
        choices = [f"{rule} {rest}::set_bit({bit}) %if bit_clear({bit})" for bit, rule in enumerate(tracked)]
        self.lark.define(f"{member}::_", "\n  | ".join(choices + [f"{rule} {rest}::_" for rule in repeatable]))
        if_any_left = "" if repeatable else f" %if not(is_ones([0:{len(tracked)}]))"
        if_complete = f" %if is_ones([0:{min(len(required), _TRACKED_KEYS)}])" if required else ""
        self.lark.define(f"{rest}::_", f"{separator} {member}::_{if_any_left} | {NOTHING}{if_complete}")
        return f"{member}::0" if required else f"({member}::0)?"


def any_of(rules: Iterable[str | None]) -> str | None:
    fitting = [rule for rule in rules if rule]
    return either(fitting) if fitting else None
