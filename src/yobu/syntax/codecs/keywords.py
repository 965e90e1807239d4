"""Arguments as in a Python call: `city="Osaka", days=2`."""

from dataclasses import dataclass
from typing import Any

from yobu.grammar.lark import plain
from yobu.grammar.values import Values, any_of
from yobu.messages import Call
from yobu.request import Schema
from yobu.syntax.cursor import Reading
from yobu.syntax.dialect import BARE_KEY, PYTHON, Dialect
from yobu.syntax.literals import Literals


@dataclass(frozen=True)
class Keywords:
    dialect: Dialect = PYTHON
    commas: tuple[str, ...] = (", ",)  # those that the model may use; history gets the first

    def write(self, arguments: dict[str, Any]) -> str:
        return self.commas[0].join(f"{self._key(key)}={self._value(value)}" for key, value in arguments.items())

    def rule(self, values: Values) -> str:
        def pair(key: str | list[str], schemas: list[Any]) -> str | None:
            value = values.value(schemas)
            name = values.bare_key(key) if isinstance(key, list) else plain(self._key(key))
            return value and f'{name} "=" {any_of([value, values.inner_call])}'

        return values.arguments(pair, any_of(map(plain, self.commas)) or "")

    def read(self, literals: Literals, schema: Schema) -> Reading[dict[str, Any]]:
        return literals.members("=", ")")

    def _key(self, key: str) -> str:
        return key if BARE_KEY.fullmatch(key) else self.dialect.write(key)

    def _value(self, value: Any) -> str:
        return f"{value.name}({self.write(value.arguments)})" if isinstance(value, Call) else self.dialect.write(value)
