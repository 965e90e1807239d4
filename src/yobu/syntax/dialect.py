"""How a family spells values: as JSON, as Python literals, or in Gemma's way."""

import json
import re
from dataclasses import dataclass
from typing import Any

from yobu import exact

# Not `\w`: Python and llguidance disagree about it, and it is slow to compile.
WORD = r"[0-9A-Za-z_.\-\u00a1-\U0010ffff]"
BARE_KEY = re.compile(f"{WORD}+")


@dataclass(frozen=True)
class Dialect:
    comma: str = ", "
    colon: str = ": "
    quotes: str = '"'  # the quotation marks that the model may use; history gets the first
    constants: tuple[tuple[str, str, str], ...] = (("true", "false", "null"),)  # likewise
    delimiter: str = ""  # if set, strings are written raw between two of these, and keys are bare

    def write(self, value: Any) -> str:
        if isinstance(value, dict):
            pairs = (f"{self.key(str(key))}{self.colon}{self.write(item)}" for key, item in value.items())
            return f"{{{self.comma.join(pairs)}}}"
        if isinstance(value, list | tuple):
            return f"[{self.comma.join(map(self.write, value))}]"
        if isinstance(value, int | float) and not isinstance(value, bool):
            return exact.dumps(value)
        return self.spellings(value)[0]

    def key(self, key: str) -> str:
        return key if self.delimiter and BARE_KEY.fullmatch(key) else self.write(key)

    def spellings(self, value: Any) -> list[str]:
        """Every way to write a value."""
        if value is None or isinstance(value, bool):
            return [names[(True, False, None).index(value)] for names in self.constants]
        if isinstance(value, dict | list | tuple | int | float):
            return [self.write(value)]
        if self.delimiter:
            return [f"{self.delimiter}{value}{self.delimiter}"]
        double = json.dumps(str(value), ensure_ascii=False)
        single = "'" + double[1:-1].replace('\\"', '"').replace("'", "\\'") + "'"
        return [double if mark == '"' else single for mark in self.quotes]


_JSON_CONSTANTS, _PYTHON_CONSTANTS = ("true", "false", "null"), ("True", "False", "None")

JSON = Dialect()
LOOSE_JSON = Dialect(constants=(_JSON_CONSTANTS, _PYTHON_CONSTANTS))
PYTHON = Dialect(quotes="\"'", constants=(_PYTHON_CONSTANTS, _JSON_CONSTANTS))
PYTHON_REPR = Dialect(quotes="'\"", constants=(_PYTHON_CONSTANTS, _JSON_CONSTANTS))
