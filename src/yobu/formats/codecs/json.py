"""Arguments as one JSON object: `{"city": "Osaka", "days": 2}`."""

from dataclasses import dataclass
from typing import Any

from yobu.formats.cursor import Reading
from yobu.formats.dialect import JSON, Dialect
from yobu.formats.lark import plain
from yobu.formats.literals import Literals
from yobu.formats.values import Values
from yobu.request import Schema


@dataclass(frozen=True)
class Json:
    dialect: Dialect = JSON

    def write(self, arguments: dict[str, Any]) -> str:
        return self.dialect.write(arguments)

    def rule(self, values: Values) -> str:
        return f'"{{" {values.arguments(values.pair, plain(self.dialect.comma))} "}}"'

    def read(self, literals: Literals, schema: Schema) -> Reading[dict[str, Any]]:
        yield from literals.cursor.expect("{")
        arguments = yield from literals.members(":", "}")
        yield from literals.cursor.expect("}")
        return arguments
