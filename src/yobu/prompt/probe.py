"""Learns a template's family and what it can show, by rendering small conversations and reading them back."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from yobu.events import CallEnd
from yobu.messages import Call, Message
from yobu.prompt.history import Layout
from yobu.prompt.renderer import Conversation, Renderer
from yobu.prompt.template import RenderError, Template
from yobu.request import ToolSpec
from yobu.syntax.families import FAMILIES, GENERIC
from yobu.syntax.family import Family
from yobu.syntax.parser import Parser

_PROPERTIES = {
    "city": {"type": "string", "description": "A city."},
    "days": {"type": "integer", "description": "Days."},
}
_TOOL = ToolSpec("probe_tool", "ProbeDescription", {"type": "object", "properties": _PROPERTIES, "required": ["city"]})
_CALLS = (Call("probe_tool", {"city": "Nara Park", "days": 2}), Call("probe_tool", {"city": "Kobe"}))
_QUESTION = Message("user", "ProbeQuestion")
_FOLLOW_UP = (Message("assistant", "ProbeAnswer"), Message("user", "ProbeFollowUp"))


def detect(template: Template, variables: Mapping[str, Any]) -> Family:
    """The family whose parser reads back the template's own calls, or else the one whose fingerprints it has."""
    probe = Probe(Renderer(template, GENERIC), variables)
    for calls in (_CALLS, _CALLS[:1]):
        for as_text in (False, True):
            text = probe.exchange(Layout(arguments_as_text=as_text), calls)
            if readers := [family for family in FAMILIES.values() if _read(family, text) == list(calls)]:
                return max(readers, key=lambda family: _fit(family, calls, text, template.source))
    return next((family for family in FAMILIES.values() if family.has_fingerprints_in(template.source)), GENERIC)


class Probe:
    def __init__(self, renderer: Renderer, variables: Mapping[str, Any]) -> None:
        self._renderer = renderer
        self._variables = variables

    def layout(self, with_tools: bool) -> Layout:
        """Some templates take another course altogether when they are given no tools."""
        family, source = self._renderer.family, self._renderer.template.source
        plain = Layout(late_system=False, tools=False, calls=False, results=False)
        # A template that shows tools also teaches its own call syntax, which the generic family is not.
        ways = (False, True) if with_tools and family is not GENERIC else ()
        showing = (replace(plain, tools=True, tools_as_text=way) for way in ways)
        layout = next((way for way in showing if _TOOL.description in self._render(way, _QUESTION)), plain)
        # Mistral's older templates show the system text only while the user has the last word.
        texts = (self._render(layout, _QUESTION, *rest, system="ProbeSystem") for rest in ((), _FOLLOW_UP[:1]))
        layout = replace(layout, system=all("ProbeSystem" in text for text in texts))
        late = (_QUESTION, _FOLLOW_UP[0], Message("system", "ProbeLate"), _FOLLOW_UP[1])
        text = self._render(replace(layout, late_system=True), *late, system="ProbeSystem")
        layout = replace(layout, late_system=_in_order(text, "ProbeAnswer", "ProbeLate") and "ProbeSystem" in text)
        native = replace(layout, calls=True, results=True)
        for candidate in (native, replace(native, arguments_as_text=True)):
            text = self.exchange(candidate, _CALLS)
            # A known template may spell calls otherwise than its model does, so long as they are whole.
            if _shows_exchange(text) and (_read(family, text) == list(_CALLS) or family.has_fingerprints_in(source)):
                said = self.exchange(candidate, _CALLS, "ProbeAside", _FOLLOW_UP)
                return replace(candidate, text_with_calls="ProbeAside" in said and _shows_exchange(said))
        # A template that prints any role at all would show results under one that its model never saw.
        knows_role = "tool" in source and family is not GENERIC
        shown = knows_role and _shows_exchange(self.exchange(replace(layout, results=True), _CALLS))
        return replace(layout, results=shown)

    def exchange(self, layout: Layout, calls: tuple[Call, ...], said: str = "", after: tuple[Message, ...] = ()) -> str:
        """What is rendered after the question, for a turn with `calls` and their results."""
        results = [Message("tool", f"ProbeResult{index}") for index in range(len(calls))]
        text = self._render(layout, _QUESTION, Message("assistant", said, calls), *results, *after)
        return text.partition(_QUESTION.content)[2]

    def _render(self, layout: Layout, *messages: Message, system: str = "") -> str:
        try:
            return self._renderer.attempt(Conversation(system, messages, [_TOOL], self._variables), layout)
        except RenderError:
            return ""


def _read(family: Family, text: str) -> list[Call]:
    if family.trigger not in text:
        return []
    parser = Parser(replace(family, anchored=False, answer=None), [_TOOL])
    return [event.call for event in parser.feed(text) + parser.finish(True) if isinstance(event, CallEnd)]


def _fit(family: Family, calls: tuple[Call, ...], text: str, source: str) -> tuple[bool, ...]:
    """Among records that differ only a little, prefer the one that matches in the details."""
    return (
        not family.anchored,
        (family.separator is None) == (len(calls) == 1),
        family.write(calls) in text,
        family.answer is None or family.answer.open in source,
    )


def _shows_exchange(text: str) -> bool:
    return _in_order(text, "Nara Park", "ProbeResult0", "ProbeResult1") and "Kobe" in text


def _in_order(text: str, *marks: str) -> bool:
    places = [text.find(mark) for mark in marks]
    return places[0] >= 0 and places == sorted(places)
