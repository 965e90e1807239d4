"""Where in a JSON list of calls the model has got to."""

import json
import re
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from yobu.request import Schema

_PIECE = re.compile(r'"(?:[^"\\]|\\.)*+"|[^"]', re.DOTALL)


@dataclass
class Level:
    """An open object or array."""

    schema: Schema
    is_object: bool
    keys: list[str] = field(default_factory=list)
    strings: list[str] = field(default_factory=list)
    in_value: bool = False

    @property
    def inner(self) -> Schema:
        """The schema of the value that is being written."""
        found: Any = self.schema.get("items")
        if self.is_object:
            found = self.schema.get("properties", {}).get(self.keys[-1]) if self.keys else None
        return found if isinstance(found, dict) else {}


class Position:
    def __init__(self, schemas: dict[str, Schema]) -> None:
        self._schemas = schemas
        self._read = 0
        self.levels: list[Level] = []  # the list of calls, a call, its arguments, and so on
        self.names: list[str] = []
        self.string: str | None = None  # what there is of a string that is still open

    def follow(self, written: str) -> None:
        while piece := _PIECE.match(written, self._read):
            self._read = piece.end()
            self._take(piece[0])
        self.string = written[self._read + 1 :] if self._read < len(written) else None

    def _take(self, piece: str) -> None:
        level = self.levels[-1] if self.levels else None
        if piece in "[{":
            schema = self._schemas.get(self.names[-1], {}) if len(self.levels) == 2 else level.inner if level else {}
            self.levels.append(Level(schema, piece == "{"))
        elif level is None:
            return
        elif piece in "]}":
            self.levels.pop()
        elif piece in ":,":
            level.in_value = piece == ":"
        elif piece[0] == '"':
            with suppress(ValueError):
                is_key = level.is_object and not level.in_value
                kept = level.keys if is_key else self.names if len(self.levels) == 2 else level.strings
                kept.append(json.loads(piece))
