"""Notices where the grammar bent a value: the model was writing "12 January", and was made to write 1201-01-20."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import reduce
from itertools import takewhile
from operator import getitem
from typing import Any

from yobu.errors import GenerationError
from yobu.events import Token
from yobu.generator import Piece
from yobu.request import Schema
from yobu.schema.forms import form_of
from yobu.schema.places import Place
from yobu.schema.walking import subschemas
from yobu.syntax.position import ValuePath
from yobu.turn.course import spelling
from yobu.turn.mentions import Mentions

_LEAST_ALLOWED = 0.05  # of the model's probability; with more, what it wrote was among its own ideas
_CONTENT = re.compile(rb"[\w\x80-\xff]")  # as against the punctuation and spaces of a syntax
_MARKUP = "\"'=:,]}[{ \n"
CONTENT_RULES = {
    *("format", "pattern", "minLength", "maxLength"),
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"),
}


@dataclass(frozen=True)
class Bend:
    path: ValuePath
    form: str  # that the value must take, in words
    meant: str  # the start of what the model was writing
    allowed: float  # the share of its probability that the grammar left
    is_choice: bool  # the model has the list before it, so to tell it again would not help

    @property
    def name(self) -> str:
        return next((step for step in reversed(self.path) if isinstance(step, str)), "the value")

    @property
    def complaint(self) -> str:
        return f"The model set out to write {self.meant!r} for {self.name}, which must be {self.form}."

    @property
    def advice(self) -> str:
        return f"Write {self.name} as {self.form}."


def can_bend(schema: Schema) -> bool:
    """Whether it narrows a text or a number."""
    return any(not CONTENT_RULES.isdisjoint(part) for part in subschemas(schema))


def was_overruled(token: Token) -> bool:
    return token.allowed < _LEAST_ALLOWED


class BendWatch:
    """Over one call's arguments, or one JSON answer."""

    def __init__(self, schema: Schema, advised: Sequence[Bend], mentions: Mentions, may_ask: bool) -> None:
        """`advised` are the bends of earlier tries. With `may_ask`, one that stays is put to the user, not raised."""
        self._root, self._advised, self._mentions, self._may_ask = Place.root(schema), advised, mentions, may_ask
        self._found: dict[ValuePath, Bend] = {}

    def worth_rewriting(self, pieces: Sequence[Piece], can_go_back: bool) -> Bend | None:
        """Sees each piece as it comes, since whatever the model writes after a bend is wasted."""
        bend = _bend_at_end(pieces, self._root)
        if bend is None or bend.path in self._found:
            return None
        if can_go_back and not bend.is_choice and all(bend.advice != earlier.advice for earlier in self._advised):
            return bend
        self._keep(bend)
        return None

    def left_in(self, value: Any) -> list[Bend]:
        """Told that 250 must be at most 100, a model writes 100. That is no other spelling, and so it is still bent."""
        for bend in self._advised:
            place = self._root.at(bend.path)
            with suppress(LookupError, TypeError):  # this try has no such value
                if reduce(getitem, bend.path, value) in (*place.stated("minimum"), *place.stated("maximum")):
                    self._keep(bend)
        return list(self._found.values())

    def _keep(self, bend: Bend) -> None:
        """A value that the model made up may take any shape. One that it was copying is now wrong."""
        self._found[bend.path] = bend
        was_copied = bend.meant == "-" or self._mentions.has_text(bend.meant)
        if was_copied and not bend.is_choice and not self._may_ask:
            raise GenerationError(bend.complaint)


def _bend_at_end(pieces: Sequence[Piece], root: Place) -> Bend | None:
    token, spot = pieces[-1].token, pieces[-1].spot
    if not token or not was_overruled(token) or not (form := form_of(place := root.at(spot.path))):
        return None
    backwards = takewhile(lambda piece: piece.spot == spot, reversed(pieces))
    before = spelling(list(backwards)[::-1]).removesuffix(token.bytes)
    if not _changes_content(token, before, place):
        return None
    meant = (before + (token.wanted or b"")).decode(errors="ignore").strip(_MARKUP)
    return Bend(spot.path, form, meant, token.allowed, bool(place.choices))


def _changes_content(token: Token, before: bytes, place: Place) -> bool:
    """One mark for another changes nothing: 2026/07 as 2026-07, or a number without the quotes that it wanted."""
    wanted = token.wanted or b""
    begun, wanted_content, got_content = (bool(_CONTENT.search(text)) for text in (before, wanted, token.bytes))
    if begun:
        return wanted_content or got_content
    lost_sign = wanted.endswith(b"-")
    return lost_sign or (got_content and (wanted_content or place.kind == "string"))
