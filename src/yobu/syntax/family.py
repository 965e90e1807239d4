"""One record describes a family's syntax. Its grammar, its parser and its history all come from that record.

A turn is `[reasoning] [text] open call (separator call)* close`.
"""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

from yobu.messages import Call
from yobu.request import Request
from yobu.syntax.codecs import Codec, JsonObject

SLOT = re.compile(r"(\$name|\$arguments|\$id|\$index)")


@dataclass(frozen=True)
class Markers:
    open: str
    close: str


@dataclass(frozen=True)
class Opening:
    """Where a prompt leaves the model."""

    reasoning: Markers | None = None  # None: it cannot reason in this turn
    thinking: bool = False  # its reasoning is already open
    after_reasoning: bool = False


@dataclass(frozen=True)
class Family:
    name: str
    call: str  # fixed text, and the slots $name, $arguments, $id (nine characters) and $index (a counter)
    arguments: Codec = field(default_factory=JsonObject)
    open: str = ""
    separator: str | None = ""  # None: one call a turn
    close: str = ""
    anchored: bool = False  # no marker tells a call from text, so calls may only start the turn
    empty_list: bool = False  # `open` and `close` with nothing between is how a call is declined
    nests: bool = False  # an argument may be a call
    text_last: bool = False  # text follows the calls
    reasoning: Markers | None = None  # None: whichever of the usual markers the template has
    answer: Markers | None = None  # what text is wrapped in
    history_id: str = "$id"  # how templates want a past call's id
    fingerprints: tuple[str, ...] = ()  # these texts identify a template whose calls cannot be read back

    @cached_property
    def head(self) -> str:
        """The fixed text that every call starts with, short of a quotation mark round its first slot."""
        return SLOT.split(self.call)[0].removesuffix('"')

    @cached_property
    def body(self) -> list[str]:
        """The rest of a call: fixed texts and slots, by turns."""
        return SLOT.split(self.call[len(self.head) :])

    @cached_property
    def trigger(self) -> str:
        """The text after which only a call can follow: the first tag of the first call."""
        opening = (self.open if self.open and not self.anchored else self.open + self.head).strip()
        tag = re.match(r"<[^>]*>|\[[A-Z_]+\]", opening)
        return tag[0] if tag else opening

    @cached_property
    def after_trigger(self) -> str:
        return (self.open + self.head).partition(self.trigger)[2]

    def has_fingerprints_in(self, template: str) -> bool:
        return bool(self.fingerprints) and all(mark in template for mark in self.fingerprints)

    def spell(self, name: str) -> str:
        """A tool's name as a call has it."""
        return json.dumps(name, ensure_ascii=False)[1:-1] if '"$name"' in self.call else name

    def write(self, calls: Sequence[Call], first_index: int = 0) -> str:
        """The text that the model would write for `calls`."""
        written = [self.fill(self.call, call, index) for index, call in enumerate(calls, first_index)]
        separator = "\n" if self.separator is None else self.separator
        return self.open + separator.join(written) + self.close if calls else ""

    def fill(self, pattern: str, call: Call, index: int) -> str:
        slots = {"$name": self.spell(call.name), "$id": f"call{index:05}", "$index": str(index)}
        return SLOT.sub(lambda slot: slots.get(slot[0]) or self.arguments.write(call.arguments), pattern)


@dataclass(frozen=True)
class ReplySpec:
    """All that decides what a reply may look like. Its grammar and its parser are both made from this."""

    request: Request
    family: Family
    opening: Opening = Opening()
