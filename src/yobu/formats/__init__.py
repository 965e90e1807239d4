"""Each model family's own syntax: a request becomes a prompt and a grammar, and raw text becomes events."""

from yobu.formats.families import FAMILIES
from yobu.formats.family import Family
from yobu.formats.format import Format
from yobu.formats.grammar import Grammar
from yobu.formats.parser import Parser
from yobu.formats.prompt import Prompt

__all__ = ["FAMILIES", "Family", "Format", "Grammar", "Parser", "Prompt"]
