"""Arguments as in a Python call: `city="Osaka", days=2`."""

from dataclasses import dataclass
from typing import Any

from yobu.messages import Call
from yobu.request import Schema
from yobu.schema.places import Place
from yobu.syntax.cursor import Reading
from yobu.syntax.dialect import BARE_KEY, PYTHON, Dialect
from yobu.syntax.literals import Literals


@dataclass(frozen=True)
class Keywords:
    dialect: Dialect = PYTHON
    commas: tuple[str, ...] = (", ",)  # those that the model may use; history gets the first

    def write(self, arguments: dict[str, Any]) -> str:
        return self.commas[0].join(f"{self.key(key)}={self._value(value)}" for key, value in arguments.items())

    def read(self, literals: Literals, schema: Schema) -> Reading[dict[str, Any]]:
        return literals.members(Place.root(schema), "=", ")")

    def key(self, key: str) -> str:
        return key if BARE_KEY.fullmatch(key) else self.dialect.write(key)

    def _value(self, value: Any) -> str:
        return f"{value.name}({self.write(value.arguments)})" if isinstance(value, Call) else self.dialect.write(value)
