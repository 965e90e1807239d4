"""A turn for an upstream that takes no Lark: free text, and a JSON Schema wherever a form must be kept.

From a call's marker on, nothing is delivered until the call is whole and valid. The model first writes it freely, in
its own syntax and key order. If that goes wrong, it writes the name and then the arguments again under a JSON Schema.
Either way the call is spelled out anew in the family's syntax, for the one parser to read.
"""

import math
from collections.abc import AsyncGenerator
from typing import Any

from llguidance.gbnf_to_lark import is_lark_syntax

from yobu import exact
from yobu.errors import GenerationError, RequestError
from yobu.events import CallEnd, CallStart, Event, Text
from yobu.generator import Job
from yobu.messages import Call
from yobu.remote.deltas import Complete, Delta
from yobu.remote.transcript import Transcript
from yobu.request import GrammarForm, JsonForm, RegexForm, Schema
from yobu.schema.validation import problems
from yobu.syntax.family import ReplySpec
from yobu.syntax.parser import Parser
from yobu.vocabulary import Vocabulary

Deltas = AsyncGenerator[Delta, None]


class Stages:
    """A `DeltaStream` made of several plain completions."""

    def __init__(self, spec: ReplySpec, vocabulary: Vocabulary, job: Job, complete: Complete, takes_gbnf: bool) -> None:
        self._family, self._request, self._opening = spec.family, spec.request, spec.opening
        request, form = spec.request, spec.request.form
        if isinstance(form, GrammarForm) and (not takes_gbnf or is_lark_syntax(form.source.removeprefix("\ufeff"))):
            kinds = "GBNF, a JSON Schema" if takes_gbnf else "a JSON Schema"
            raise RequestError(f"This upstream cannot enforce that grammar. It takes {kinds} or a regular expression.")
        self._structured = form is not None
        self._schemas = {tool.name: tool.parameters for tool in request.callable_tools}
        self._calls: list[Call] = []
        self._reply = Transcript(vocabulary, job, complete)
        self._deltas = self._turn()

    async def next(self) -> Delta:
        return await anext(self._deltas)

    def cancel(self) -> None:
        self._reply.forget()

    async def _turn(self) -> Deltas:
        chat = [self._think, self._speak] if self._request.raw_prompt is None else []
        for stage in (*chat, self._answer):
            if not self._reply.cut_off:
                async for delta in stage():
                    yield delta
        yield self._reply.end()

    async def _think(self) -> Deltas:
        reply, markers = self._reply, self._opening.reasoning
        if not markers or not (self._opening.thinking or await reply.passes(markers.open)):
            return
        if not self._opening.thinking:
            yield reply.markup(markers.open)
        if self._request.reasoning is not False:
            async for delta in reply.until(markers.close):
                yield delta
        if not await reply.passes(markers.close):
            owed = self._request.reasoning is False or self._request.choice == "required" or self._structured
            if reply.cut_off or not owed:
                return
            reply.forget()
        yield reply.markup(markers.close)

    async def _speak(self) -> Deltas:
        """Text and calls."""
        reply, request, family = self._reply, self._request, self._family
        if request.choice == "required":
            reply.forget(but_start_with=family.trigger)
        elif self._structured and not self._schemas:
            return
        else:
            wrapped = family.answer is not None and await reply.opens(family.answer.open)
            if self._structured and (wrapped or not await reply.opens(family.trigger)):
                return
            if family.answer and wrapped and await reply.passes(family.answer.open):
                yield reply.markup(family.answer.open)
            if wrapped or not (request.tools and await reply.opens(family.trigger)):
                async for delta in reply.until(family.trigger if request.tools and not family.anchored else ""):
                    yield delta
                if not await reply.opens(family.trigger):
                    return
        if self._schemas:
            async for delta in self._call():
                yield delta
        elif not reply.has_words:  # it may not call, and nothing but a constraint keeps it from the marker
            text = await self._json('{"answer":', {"type": "string", "minLength": 1})
            yield reply.text(str(text or "").partition(family.trigger)[0])

    async def _call(self) -> Deltas:
        """Calls, from the trigger on."""
        reply, request, family = self._reply, self._request, self._family
        most = math.inf if request.parallel and family.separator is not None else 1  # the step holds the limit
        after: list[str] = []
        while len(self._calls) < most:
            name, garbled = None, False
            async for event in self._free_calls():
                match event:
                    case CallStart(index=index) if index >= len(self._calls):
                        name = event.name
                    case CallEnd(call=call) if name and self._fits(call):
                        name = None
                        yield self._deliver(call)
                        if len(self._calls) == most:
                            break
                    case CallEnd() if name:
                        break
                    case Text(text):
                        marker = "".join(((family.separator or "") + family.head).split())
                        marker = marker if self._calls else "".join(family.trigger.split())
                        garbled = bool(marker) and "".join(text.split()).startswith(marker)
                        if garbled or name or not (family.text_last and self._calls):
                            break
                        after.append(text)
            owed = request.choice == "required" and not self._calls
            if not (name or owed or (garbled and (self._calls or not self._structured))):
                break
            if not (constrained := await self._constrained_call(name)):
                break
            yield self._deliver(constrained)
        if self._calls and not reply.cut_off:
            yield reply.markup(family.close)
            yield reply.text("".join(after))

    async def _free_calls(self) -> AsyncGenerator[Event, None]:
        """What a parser makes of the calls so far and of the model's next words."""
        family = self._family
        parser = Parser(family, self._request.callable_tools)
        parser.feed(family.write(self._calls).removesuffix(family.close))
        while text := await self._reply.take():
            for event in parser.feed(text):
                yield event
        for event in parser.finish(complete=not self._reply.cut_off):
            yield event

    def _fits(self, call: Call) -> bool:
        """Like the grammar, this allows keys that a schema does not declare only where it asks for them."""
        schema = self._schemas[call.name]
        combined = schema.keys() & {"allOf", "anyOf", "oneOf", "$ref", "if"}
        closed = {"additionalProperties": False} if schema.get("properties") and not combined else {}
        return not problems(closed | schema, call.arguments)

    async def _constrained_call(self, name: str | None) -> Call | None:
        """None if it was cut off."""

        def before(slot: str) -> str:
            written = self._spell(self._reply.hide(Call(name or "", {})), self._family.call.partition(slot)[0])
            return written.removesuffix('"').rstrip() if slot == "$name" else written.rstrip()

        names = list(self._schemas)
        name = name or (names[0] if len(names) == 1 else await self._json(before("$name"), {"enum": names}))
        if name is None:
            return None
        if name not in names:
            raise GenerationError("The upstream did not keep to the list of tools.")
        arguments = await self._json(before("$arguments"), self._schemas[name] | {"type": "object"})
        return Call(name, arguments) if isinstance(arguments, dict) else None

    def _spell(self, call: Call, pattern: str) -> str:
        family, index = self._family, len(self._calls)
        return ((family.separator or "") if index else family.open) + family.fill(pattern, call, index)

    def _deliver(self, call: Call) -> Delta:
        text, safe = (self._spell(version, self._family.call) for version in (call, self._reply.hide(call)))
        self._calls.append(call)
        return self._reply.markup(text, safe)

    async def _answer(self) -> Deltas:
        """Text of the form that the request gives."""
        reply, request = self._reply, self._request
        if not self._structured or self._calls:
            return
        if self._family.answer and request.raw_prompt is None:
            yield reply.markup(self._family.answer.open)
        match request.form:
            case JsonForm(schema):
                yield reply.text((await reply.constrained("", schema)).strip())
            case GrammarForm(source):
                reply.forget(constraint=source.removeprefix("\ufeff"))
                async for delta in reply.until(""):
                    yield delta
            case RegexForm(pattern):
                schema = {"type": "string", "pattern": f"^({pattern.removeprefix('^').removesuffix('$')})$"}
                if (text := await self._json("", schema)) is not None:
                    if problems(schema, text):
                        raise GenerationError("This upstream cannot enforce that regular expression.")
                    yield reply.text(text)

    async def _json(self, opening: str, schema: Schema) -> Any:
        """None if it was cut off."""
        text = await self._reply.constrained(opening, schema)
        try:
            value = exact.loads(text, strict=False)
        except ValueError:
            if self._reply.cut_off:
                return None
            raise GenerationError("The upstream did not keep to a JSON Schema.") from None
        return value
