"""Reads a turn's raw text into events, for any family and under any chunking."""

import re
from bisect import bisect_left
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Self

from yobu.events import ArgumentDelta, CallEnd, CallStart, Event, Reasoning, Text
from yobu.messages import Call, new_call_id
from yobu.request import Form, JsonForm, ToolSpec
from yobu.schema.places import Place
from yobu.syntax.cursor import Cursor, Emit, MalformedError, Reading
from yobu.syntax.dialect import JSON
from yobu.syntax.family import Family, Opening, ReplySpec
from yobu.syntax.literals import Literals
from yobu.syntax.position import Position

_PLAIN_OPENING = Opening()
_ID = re.compile(r"[\w\-]*")


@dataclass(frozen=True)
class Garbled(Text):
    """Markup that turned out not to be a call of a declared tool. It is handed on, so that nothing vanishes."""


class Parser:
    def __init__(
        self,
        family: Family | None,  # None: the text is raw, and has no markup
        tools: Sequence[ToolSpec] = (),
        opening: Opening = _PLAIN_OPENING,
        *,
        form: Form | None = None,  # of the text, in which markup is then data
        nested: bool = False,
    ) -> None:
        self.position = Position()
        self._cursor = Cursor()
        self._events: list[Event] = []
        self._complete = False
        self._count = 0
        self._nested = nested
        self._form = form
        self._tools = {family.spell(tool.name): tool for tool in tools} if family else {}
        self._names = sorted(self._tools)
        if family:
            self._family = family
            self._reading = self._turn(opening)
        else:
            self._reading = self._rest()
        next(self._reading)  # up to its first wait, so that the position is right before any text

    @classmethod
    def of(cls, spec: ReplySpec) -> Self:
        request, family = spec.request, spec.family
        if request.raw_prompt is not None:
            return cls(None, form=request.form)
        nested = request.nested and family.nests
        return cls(family, request.callable_tools, spec.opening, form=request.form, nested=nested)

    def feed(self, text: str) -> list[Event]:
        self._cursor.feed(text)
        next(self._reading, None)
        events, self._events = self._events, []
        return events

    def finish(self, complete: bool) -> list[Event]:
        """`complete` is whether the model ended its turn, as against being cut off."""
        self._complete = complete
        self._cursor.ended = True
        return self.feed("")

    def _turn(self, opening: Opening) -> Reading[None]:
        cursor, family, reasoning = self._cursor, self._family, opening.reasoning
        expects_markup = reasoning or opening.after_reasoning or family.answer or self._tools
        gap = (yield from cursor.spaces()) if expects_markup else ""
        if reasoning and (opening.thinking or (yield from cursor.take(reasoning.open))):
            yield from self._reasoning(reasoning.close)
            gap = ""
        closer = ""
        anchored = family.anchored or self._form is not None
        if family.answer and (yield from cursor.take(family.answer.open)):
            gap, closer = "", family.answer.close
        elif self._tools and anchored and (yield from cursor.take(family.trigger)):
            yield from self._section(gap)
            gap = ""
        trigger = family.trigger if self._tools and not anchored else ""
        yield from self._text_and_calls("" if opening.after_reasoning else gap, closer, trigger)

    def _text_and_calls(self, gap: str, closer: str, trigger: str) -> Reading[None]:
        if not closer and not trigger:
            self._text(gap)
            return (yield from self._rest())
        while True:
            text = _Trimmed(self._text, gap)
            marker = yield from self._cursor.until(tuple(filter(None, (closer, trigger))), text)
            if not marker:
                return self._text(text.held)
            if marker == trigger:
                yield from self._section(text.held)
            gap = ""

    def _rest(self) -> Reading[None]:
        if isinstance(self._form, JsonForm) and not self.position.calls:
            yield from self._json_answer(self._form)
        yield from self._cursor.until((), self._text)

    def _json_answer(self, form: JsonForm) -> Reading[None]:
        """The text is passed on as it is, and read as a value only to keep the position."""
        cursor = self._cursor
        self.position.part = "answer"
        cursor.mark()
        with suppress(MalformedError):  # validation will say what is wrong
            for _ in Literals(cursor, position=self.position).value(Place.root(form.schema)):
                self._text(cursor.since_mark())
                cursor.mark()
                yield
        self._text(cursor.since_mark())
        self.position.part = "text"

    def _reasoning(self, closer: str) -> Reading[None]:
        self.position.part = "reasoning"
        yield from self._cursor.spaces()
        self._cursor.mark()
        closed = yield from self._cursor.until((closer,), _Trimmed(lambda text: self._events.append(Reasoning(text))))
        if not closed and self._complete and self._tools and not self._family.anchored:
            # Calls inside closed reasoning are rehearsals, but calls that end the turn are meant.
            _, trigger, calls = self._cursor.since_mark().partition(self._family.trigger)
            tail = Parser(self._family, list(self._tools.values()), nested=self._nested)
            events = tail.feed(trigger + calls) + tail.finish(True)
            if events and isinstance(events[-1], CallEnd):
                self._events += [event for event in events if not isinstance(event, Text)]
        self.position.part = "opening"
        yield from self._cursor.spaces()

    def _section(self, gap: str) -> Reading[None]:
        """Calls, from just after the trigger."""
        cursor, family = self._cursor, self._family
        self.position.part = "calls"
        cursor.mark()
        unread = gap + family.trigger
        try:
            if not (family.empty_list and (yield from self._pass_empty_list())):
                yield from cursor.expect(family.after_trigger)
                while True:
                    yield from self._call()
                    cursor.mark()
                    unread = ""
                    if not (yield from self._another()):
                        break
            yield from cursor.spaces()
        except MalformedError:
            if family.anchored and not self._count:  # no marker said that this would be a call
                self._text(unread + cursor.since_mark())
            elif cursor.ended and not self._complete:
                yield from cursor.until((), len)
                return
            elif garbled := unread + cursor.since_mark():
                self._events.append(Garbled(garbled))
            self.position = Position("text", self.position.calls)

    def _pass_empty_list(self) -> Reading[bool]:
        empty = self._family.open.removeprefix(self._family.trigger) + self._family.close
        return (yield from self._cursor.accept(empty)) or (yield from self._pass_unfinished(empty))

    def _another(self) -> Reading[bool]:
        cursor, family = self._cursor, self._family
        separator = family.separator or ""
        yield from cursor.spaces()
        if family.close and (
            (yield from cursor.accept(family.close)) or (yield from cursor.accept(separator + family.close))
        ):
            return False
        if (yield from self._pass_unfinished(family.close, separator + family.head)):
            return False
        return (yield from cursor.accept(separator + family.head))

    def _pass_unfinished(self, *markups: str) -> Reading[bool]:
        """Pass the start of some markup if the text ends inside it, as it does when a closer ends the turn."""
        wanted = ["".join(markup.split()) for markup in markups]
        seen, ahead = "", 0
        while character := (yield from self._cursor.peek(ahead)):
            seen += character.strip()
            ahead += 1
            if ahead > 256 or not any(markup.startswith(seen) and markup != seen for markup in wanted):
                return False
        yield from self._cursor.until((), len)
        return True

    def _call(self) -> Reading[None]:
        cursor, family, index = self._cursor, self._family, self._count
        call, position = None, self.position
        for piece in family.body:
            if piece == "$name":
                tool = position.tool = yield from self._tool()
            elif piece in ("$id", "$index"):
                yield from cursor.span(_ID)
            elif piece == "$arguments":
                call = Call(tool.name, {}, new_call_id())
                self._count += 1
                self._events.append(CallStart(index, call.id, call.name))
                literals = self._literals(lambda text: self._events.append(ArgumentDelta(index, text)))
                call = replace(call, arguments=(yield from family.arguments.read(literals, tool.parameters)))
                position.finished = call.arguments
            elif (yield from cursor.accept(piece)):
                continue
            elif not (call and (yield from self._pass_unfinished(piece)) and self._complete):
                raise MalformedError
        if call:
            position.calls.append(call)
            position.tool = position.finished = None
            self._events.append(CallEnd(index, call))

    def _tool(self) -> Reading[ToolSpec]:
        """Names are matched against the declared ones, so they may hold any character."""
        name = self.position.name = ""
        yield from self._cursor.spaces()
        while character := (yield from self._cursor.peek()):
            at = bisect_left(self._names, name + character)
            if at == len(self._names) or not self._names[at].startswith(name + character):
                break
            name += yield from self._cursor.next()
            self.position.name = name
        self.position.name = None
        if name not in self._tools or character.isalnum() or character == "_":
            raise MalformedError
        return self._tools[name]

    def _literals(self, emit: Emit) -> Literals:
        def inner_call(name: str) -> Reading[Call]:
            if name not in self._tools:
                raise MalformedError
            emit(f'{{"name": {JSON.write(name)}, "arguments": ')
            yield from self._cursor.expect("(")
            arguments = yield from self._family.arguments.read(literals, self._tools[name].parameters)
            yield from self._cursor.expect(")")
            emit("}")
            return Call(name, arguments)

        dialect = self._family.arguments.dialect
        literals = Literals(self._cursor, dialect, emit, inner_call if self._nested else None, self.position)
        return literals

    def _text(self, text: str) -> None:
        if text:
            if self.position.part != "answer":
                self.position.part = "text"
            self._events.append(Text(text))


class _Trimmed:
    """Passes text on, but holds back white space at its end, which may belong to the markup that follows."""

    def __init__(self, emit: Emit, held: str = "") -> None:
        self._emit = emit
        self._held = [held]

    def __call__(self, text: str) -> None:
        if kept := text.rstrip():
            self._emit(self.held + kept)
            self._held = []
        self._held.append(text[len(kept) :])

    @property
    def held(self) -> str:
        return "".join(self._held)
