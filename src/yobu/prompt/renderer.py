"""Renders a conversation through a model's own template, putting back whatever the template would drop."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from typing import Any

from yobu import clock
from yobu.errors import RequestError
from yobu.messages import Message
from yobu.prompt import preamble
from yobu.prompt.history import Layout, arrange, for_template
from yobu.prompt.profile import Profile
from yobu.prompt.template import RenderError, Template
from yobu.request import ToolSpec
from yobu.schema.forms import with_forms
from yobu.syntax.family import Family, Markers

_RULES = {
    "code": {"type": "string", "description": "A code.", "pattern": "ProbePattern"},
    "size": {"type": "number", "description": "A size.", "maximum": 73519},
}
_WITH_RULES = ToolSpec("probe_tool", "A tool.", {"type": "object", "properties": _RULES, "required": list(_RULES)})


@dataclass(frozen=True)
class Conversation:
    system: str
    messages: Sequence[Message]
    tools: Sequence[ToolSpec]
    variables: Mapping[str, Any]
    in_words: bool = False  # the model is on its cue to answer


@dataclass(frozen=True)
class Renderer:
    template: Template
    family: Family
    reasoning: Markers | None = None
    profile: Profile = field(default_factory=Profile)
    _hides_rules: dict[bool, bool] = field(default_factory=dict, init=False, repr=False, compare=False)

    def render(self, conversation: Conversation, layouts: Iterable[Layout]) -> str:
        """If the template refuses this history or these tools, it is given ever plainer ones."""
        reasons = []
        for candidate in _with_plainer(layouts):
            try:
                return self.attempt(conversation, candidate)
            except RenderError as error:
                reasons.append(str(error))
        raise RequestError(f"The chat template cannot render this conversation: {reasons[0]}")

    def attempt(self, conversation: Conversation, layout: Layout) -> str:
        rules = bool(conversation.tools) and layout.tools and self._leaves_out_rules(conversation, layout)
        with clock.timed(clock.COMPILING):
            told = [replace(tool, parameters=with_forms(tool.parameters, rules)) for tool in conversation.tools]
        return self._render(replace(conversation, tools=told), layout)

    def _leaves_out_rules(self, conversation: Conversation, layout: Layout) -> bool:
        """Some templates show only a parameter's type and description."""
        if layout.tools_as_text not in self._hides_rules:
            probe = Conversation("", [Message("user", "Hi")], [_WITH_RULES], conversation.variables)
            text = self._render(probe, layout)
            self._hides_rules[layout.tools_as_text] = "ProbePattern" not in text or "73519" not in text
        return self._hides_rules[layout.tools_as_text]

    def _render(self, conversation: Conversation, layout: Layout) -> str:
        system, tools = conversation.system, conversation.tools
        if tools and not layout.tools:
            system, tools = (
                preamble.system_text(self.profile.style, self.family, tools, system, conversation.in_words),
                (),
            )
        messages = arrange(system, conversation.messages, self.family, layout)
        shown = [tool.to_dict() for tool in tools]
        variables = {
            "datetime": date.today().isoformat(),
            "functions": "[]",
            "tools": None,
            **conversation.variables,
            "messages": [for_template(message, layout, self.reasoning) for message in messages],
            "add_generation_prompt": True,
        }
        if shown and layout.tools_as_text:
            variables["functions"] = json.dumps([tool["function"] for tool in shown], ensure_ascii=False)
            if not system:
                variables["messages"].insert(0, {"role": "system", "content": ""})
            variables["messages"][0]["tools"] = variables["functions"]
        elif shown:
            variables |= {"tools": shown, "xml_tools": shown}  # the second is SmolLM3's name for them
        try:
            return self.template.render(variables)
        except RenderError:
            if shown:
                raise
            return self.template.render(variables | {"tools": []})  # some templates always loop over them


def _with_plainer(layouts: Iterable[Layout]) -> Iterator[Layout]:
    for layout in layouts:
        yield layout
        yield replace(layout, late_system=False, calls=False, results=False, alternating=True)
    yield Layout(system=False, late_system=False, tools=False, calls=False, results=False, alternating=True)
