"""One model's syntax, behind the three steps of a turn: prompt, grammar, parser."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from yobu import clock
from yobu.cache import Recent, tools_key
from yobu.errors import LoadError
from yobu.grammar.turn import Grammar, TurnGrammar
from yobu.messages import Call
from yobu.prompt.probe import detect
from yobu.prompt.prompter import Prompt, Prompter
from yobu.prompt.renderer import Renderer
from yobu.prompt.stand_ins import stand_in_template
from yobu.prompt.template import Template
from yobu.request import Request
from yobu.schema.validation import schema_text
from yobu.syntax.families import FAMILIES, REASONING_MARKERS
from yobu.syntax.family import Opening
from yobu.syntax.parser import Parser
from yobu.vocabulary import Vocabulary


class Format:
    def __init__(
        self,
        vocabulary: Vocabulary,
        template: str | None,
        *,
        family: str | None = None,
        name: str = "",
        variables: Mapping[str, Any] | None = None,
    ) -> None:
        """`family` overrides detection. `name` is the model's, and is a hint where there is no template."""
        if family is not None and family not in FAMILIES:
            raise LoadError(f"Unknown format {family!r}; use one of {', '.join(sorted(FAMILIES))}.")
        self.vocabulary = vocabulary
        self.name = name
        self.template = template or stand_in_template(vocabulary, family or name)
        variables = {"bos_token": vocabulary.bos, "eos_token": vocabulary.eos, **(variables or {})}
        compiled = Template(self.template)
        self.family = FAMILIES[family] if family else detect(compiled, variables)
        if any(size in name.lower() for size in self.family.untrained):
            self.family = replace(self.family, preamble="generic")
        usual = (markers for markers in REASONING_MARKERS if markers.close in self.template)
        self.reasoning = self.family.reasoning or next(usual, None)
        self._prompter = Prompter(vocabulary, Renderer(compiled, self.family, self.reasoning), variables)
        self._grammars: Recent[Grammar] = Recent()

    def prompt(self, request: Request) -> Prompt:
        """It depends on the tools but not on the choice among them, so the prefix cache survives a new choice."""
        return self._prompter.chat(request) if request.raw_prompt is None else self._prompter.raw(request.raw_prompt)

    def grammar(self, request: Request, prompt: Prompt) -> Grammar:
        opening = self._opening(request, prompt)
        form = (request.schema is not None and schema_text(request.schema), request.grammar, request.regex)
        options = (request.choice, request.parallel, request.nested, request.reasoning, request.raw_prompt is None)
        key = (tools_key(request.callable_tools), bool(request.tools), form, options, opening)
        with clock.timed(clock.COMPILING):
            return self._grammars.get(key, lambda: TurnGrammar(request, self.family, self.vocabulary, opening).build())

    def parser(self, request: Request, prompt: Prompt) -> Parser:
        if request.raw_prompt is not None:
            return Parser(None)
        return Parser(
            self.family,
            request.callable_tools,
            self._opening(request, prompt),
            structured=(request.schema, request.grammar, request.regex) != (None, None, None),
            nested=request.nested and self.family.nests,
        )

    def close_reasoning(self, prompt: Prompt, written: str) -> tuple[Prompt, str]:
        """`prompt` followed by the unfinished reasoning in `written` and by the text that closes it; and that text."""
        return self._prompter.close_reasoning(prompt, written, self.reasoning) if self.reasoning else (prompt, "")

    def encode(self, calls: Sequence[Call]) -> str:
        """The raw text that the model would write for `calls`."""
        return self.family.write(calls)

    def _opening(self, request: Request, prompt: Prompt) -> Opening:
        if request.raw_prompt is not None or prompt.after_reasoning:
            return Opening(after_reasoning=prompt.after_reasoning)
        return Opening(self.reasoning, prompt.thinking)
