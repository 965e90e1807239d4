"""Arguments as one JSON object: `{"city": "Osaka", "days": 2}`."""

from dataclasses import dataclass
from typing import Any

from yobu.grammar.lark import plain
from yobu.grammar.values import Values
from yobu.request import Schema
from yobu.syntax.cursor import Reading
from yobu.syntax.dialect import JSON, Dialect
from yobu.syntax.literals import Literals


@dataclass(frozen=True)
class JsonObject:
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
