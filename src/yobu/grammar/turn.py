"""The grammar of a whole turn: reasoning, then text, calls, or an answer of a given form."""

from dataclasses import dataclass, field
from functools import cached_property

from yobu import limits
from yobu.errors import RequestError
from yobu.grammar import user
from yobu.grammar.arguments import arguments_rule
from yobu.grammar.lark import ANY, NOTHING, Lark, either, plain, without
from yobu.grammar.values import Values
from yobu.request import GrammarForm, JsonForm, RegexForm, ToolSpec
from yobu.schema.validation import about_tool
from yobu.syntax.dialect import BARE_KEY, JSON
from yobu.syntax.family import ReplySpec
from yobu.vocabulary import Vocabulary

_GAP = r"/[ \n]{0,4}/"
_SLOTS = {"$id": "/[a-zA-Z0-9]{9}/", "$index": "/[0-9]{1,5}/"}


@dataclass(frozen=True)
class Grammar:
    lark: str | None  # None when nothing needs constraining
    # By tool name, or "" for the output schema: what only validation checks. A tool that is absent cannot fail it.
    unenforced: dict[str, list[str]] = field(default_factory=dict)


class TurnGrammar:
    def __init__(self, spec: ReplySpec, vocabulary: Vocabulary) -> None:
        self._request, self._family, self._opening = spec.request, spec.family, spec.opening
        self._vocabulary = vocabulary
        self._lark = Lark(vocabulary)
        self._unenforced: dict[str, list[str]] = {}
        self._silenced = spec.request.reasoning is False and not spec.opening.thinking

    def build(self) -> Grammar:
        request, reasoning = self._request, self._opening.reasoning
        answer = self._answer
        guards_markup = request.raw_prompt is None and (request.tools or (reasoning and self._silenced))
        if answer is None and not guards_markup:
            return Grammar(None)
        if request.raw_prompt is not None:
            start = answer or NOTHING
        elif reasoning is None or self._silenced:
            start = self._reply(answer, spaced=self._opening.after_reasoning)
        else:
            thought = self._lark.then(without(ANY, [reasoning.close]), reasoning.close)
            start = f"{thought} {self._reply(answer, spaced=True)}"
            if not self._opening.thinking:
                start = f"{self._lark.then(_GAP, reasoning.open)} {start} | {self._reply(answer, spaced=False)}"
        options = '%llguidance {"no_forcing": true}\n' if self._spells_a_control_token() else ""
        return Grammar(options + self._lark.source(start), self._unenforced)

    def _spells_a_control_token(self) -> bool:
        """llguidance would turn such fixed text into the token itself, which the grammar then refuses."""
        request = self._request
        sources = [request.form, *((t.name, t.parameters) for t in request.tools)]
        return bool(self._vocabulary.control_pattern.search(repr(sources).replace("\\", "")))

    def _reply(self, answer: str | None, spaced: bool) -> str:
        """What follows any reasoning. White space may come first only where the model is used to it."""
        lark, family, request = self._lark, self._family, self._request
        gap = _GAP if spaced else NOTHING
        calls = self._calls if request.callable_tools else None
        # As one lexeme, a bare trigger would shadow an answer that starts like it.
        trigger = lark.markup(family.trigger) if family.anchored and answer else lark.then(gap, family.trigger)
        if request.choice == "required":
            return lark.named("reply", f"{trigger} {calls}")
        if calls and family.empty_list and not answer:
            calls = either([calls, lark.markup(family.open.removeprefix(family.trigger) + family.close)])
        opener = lark.then(gap, family.answer.open) if family.answer else ""
        if answer:
            closer = f"({lark.markup(family.answer.close)})?" if family.answer else ""
            choices = [f"{opener or lark.named('GAP', gap)} {answer} {closer}"]
        else:
            choices = self._free_text(opener, calls)
        if calls and (answer or family.anchored or family.answer):  # otherwise, calls follow a text that is empty
            choices.append(f"{trigger} {calls}")
        return lark.named("reply", either(choices))

    def _free_text(self, opener: str, calls: str | None) -> list[str]:
        """Text that runs to the end of the turn, to its closing marker, or to calls."""
        lark, family, text = self._lark, self._family, self._text()
        choices = [f"{opener} {lark.named('TEXT', text)}"]
        if family.answer and family.answer.close:
            choices.append(f"{opener} {lark.then(text, family.answer.close)}")
        # Where text and calls each have a channel, as in Harmony, a turn is one or the other.
        has_channels = family.answer and not lark.is_spelled(family.trigger)
        if calls and not family.anchored and not has_channels:
            choices.append(f"{opener} {lark.then(text, family.trigger)} {calls}")
        return choices

    def _text(self) -> str:
        """Text with no markup in it."""
        family, request, reasoning = self._family, self._request, self._opening.reasoning
        anywhere = [family.answer.close] if family.answer else []
        first = [reasoning.open] if reasoning else []
        if request.tools:
            (first if family.anchored else anywhere).append(family.trigger)
            if family.trigger.startswith("<") and family.trigger.endswith(">"):
                anywhere.append(f"</{family.trigger[1:]}")
            # A model that is kept from spelling its marker's end would start the marker all the same, then garble it.
            if not request.callable_tools and family.trigger[0] == "<" and self._lark.is_spelled(family.trigger):
                first.append("<")
        return without(ANY, anywhere, first)

    @cached_property
    def _calls(self) -> str:
        """Calls, from just after the trigger."""
        lark, family, request = self._lark, self._family, self._request
        limits.check("tools in a grammar", len(request.callable_tools))
        nested = request.nested and family.nests
        rules = {tool.name: self._call(tool, "inner_call" if nested else "") for tool in request.callable_tools}
        lark.define("call", "\n  | ".join(rules.values()))
        if nested:
            inner = [rule for name, rule in rules.items() if BARE_KEY.fullmatch(name)]
            lark.define("inner_call", "\n  | ".join(inner) or '"None"')
        parts = [lark.markup(family.after_trigger), "call"]
        if request.parallel and family.separator is not None:
            # Unbounded: the step holds the limit, and can then say that the model wanted more.
            parts.append(f"({lark.markup(family.separator + family.head)} call)*")
        parts.append(lark.markup(family.close))
        if family.text_last and request.choice == "auto" and not self._answer:
            parts.append(lark.named("TEXT", self._text()))
        return lark.named("calls", " ".join(parts))

    def _call(self, tool: ToolSpec, inner_call: str) -> str:
        lark, family = self._lark, self._family
        with about_tool(tool.name):
            values = Values(lark, family.arguments.dialect, tool.parameters, inner_call)
            arguments = lark.named("arguments", arguments_rule(family.arguments, values))
        if relaxed := [*values.relaxed, *(["the results of inner calls"] if inner_call else [])]:
            self._unenforced[tool.name] = relaxed
        name = family.spell(tool.name)
        # A quoted name is one lexeme, like any other JSON string.
        quoted = '"$name"' in family.call
        slots = {"$arguments": arguments, "$name": plain(f'"{name}"' if quoted else name)}
        pieces = list(family.body)
        if quoted:
            at = pieces.index("$name")
            pieces[at - 1], pieces[at + 1] = pieces[at - 1][:-1], pieces[at + 1][1:]
        return " ".join(
            slots.get(piece) or (lark.named("ID", _SLOTS[piece]) if piece in _SLOTS else lark.markup(piece))
            for piece in pieces
            if piece
        )

    @cached_property
    def _answer(self) -> str | None:
        """The form that the request gives to the reply's text, if any."""
        match self._request.form:
            case JsonForm(schema):
                values = Values(self._lark, JSON, schema)
                if not (rule := values.value([schema])):
                    raise RequestError("No value can satisfy the output schema.")
                if values.relaxed:
                    self._unenforced[""] = list(values.relaxed)
                return rule
            case RegexForm(pattern):
                return user.regex(pattern, self._vocabulary)
            case GrammarForm(source):
                return self._lark.named("answer", user.grammar(source, self._vocabulary))
        return None
