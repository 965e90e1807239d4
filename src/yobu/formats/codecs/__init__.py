"""The three ways in which families write a call's arguments."""

from typing import TypeAlias

from yobu.formats.codecs.json import Json
from yobu.formats.codecs.keywords import Keywords
from yobu.formats.codecs.tagged import Tagged

# Each has `write` for history, `rule` for the grammar and `read` for the parser.
Codec: TypeAlias = Json | Keywords | Tagged

__all__ = ["Codec", "Json", "Keywords", "Tagged"]
