"""Arguments as one JSON object: `{"city": "Osaka", "days": 2}`."""

from dataclasses import dataclass
from typing import Any

from yobu.request import Schema
from yobu.schema.places import Place
from yobu.syntax.cursor import Reading
from yobu.syntax.dialect import JSON, Dialect
from yobu.syntax.literals import Literals


@dataclass(frozen=True)
class JsonObject:
    dialect: Dialect = JSON

    def write(self, arguments: dict[str, Any]) -> str:
        return self.dialect.write(arguments)

    def read(self, literals: Literals, schema: Schema) -> Reading[dict[str, Any]]:
        return literals.braced(Place.root(schema))
