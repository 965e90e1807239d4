"""The three ways in which families write a call's arguments."""

from typing import TypeAlias

from yobu.syntax.codecs.json import JsonObject
from yobu.syntax.codecs.keywords import Keywords
from yobu.syntax.codecs.tagged import Tagged

# Each has `write` for history and `read` for the parser. Their grammars are in `grammar/arguments.py`.
Codec: TypeAlias = JsonObject | Keywords | Tagged

__all__ = ["Codec", "JsonObject", "Keywords", "Tagged"]
