"""All that is known of one model's text, behind the three steps of a turn: prompt, grammar, parser."""

from collections.abc import Mapping
from typing import Any

from yobu import clock
from yobu.cache import Cache
from yobu.grammar.turn import Grammar, TurnGrammar
from yobu.prompt.probe import detect
from yobu.prompt.profile import Profile, profile_for
from yobu.prompt.prompter import Prompt, Prompter
from yobu.prompt.renderer import Renderer
from yobu.prompt.stand_ins import stand_in_template
from yobu.prompt.template import Template
from yobu.request import JsonForm, Request
from yobu.schema.validation import schema_text, tools_text
from yobu.syntax.families import REASONING_MARKERS, family_named
from yobu.syntax.family import Opening, ReplySpec
from yobu.vocabulary import Vocabulary


class Format:
    def __init__(
        self,
        vocabulary: Vocabulary,
        template: str | None,
        *,
        family: str | None = None,
        width: int | None = None,
        profile: Profile | None = None,
        variables: Mapping[str, Any] | None = None,
    ) -> None:
        """`family` and `profile` override detection. `width` is that of the model's hidden states."""
        named = None if family is None else family_named(family)
        self.vocabulary = vocabulary
        self.template = template or stand_in_template(vocabulary, named)
        variables = {"bos_token": vocabulary.bos, "eos_token": vocabulary.eos, **(variables or {})}
        compiled = Template(self.template)
        self.family = named or detect(compiled, variables)
        self.profile = profile or profile_for(self.family, width)
        usual = (markers for markers in REASONING_MARKERS if markers.close in self.template)
        self.reasoning = self.family.reasoning or next(usual, None)
        self._prompter = Prompter(vocabulary, Renderer(compiled, self.family, self.reasoning, self.profile), variables)
        self._grammars: Cache[Grammar] = Cache(8 << 20, bytes_per_character=2)

    def prompt(self, request: Request, with_boundaries: bool = False) -> Prompt:
        """The tools' part does not depend on the choice among them, so the prefix cache survives a new choice."""
        if request.raw_prompt is not None:
            return self._prompter.raw(request.raw_prompt)
        return self._prompter.chat(request, with_boundaries)

    def spec(self, request: Request, prompt: Prompt) -> ReplySpec:
        if request.raw_prompt is not None or prompt.after_reasoning:
            return ReplySpec(request, self.family, Opening(after_reasoning=prompt.after_reasoning))
        return ReplySpec(request, self.family, Opening(self.reasoning, prompt.thinking))

    def grammar(self, spec: ReplySpec) -> Grammar:
        request = spec.request
        form = schema_text(request.form.schema) if isinstance(request.form, JsonForm) else request.form
        options = (request.choice, request.parallel, request.nested, request.reasoning, request.raw_prompt is None)
        key = tools_text(request.callable_tools) + repr((bool(request.tools), form, options, spec.opening))
        with clock.timed(clock.COMPILING):
            return self._grammars.get(
                key, TurnGrammar(spec, self.vocabulary).build, lambda built: len(built.lark or "")
            )

    def close_reasoning(self, prompt: Prompt, written: str) -> Prompt:
        """`prompt`, followed by the unfinished reasoning in `written` and by the text that closes it."""
        return self._prompter.close_reasoning(prompt, written, self.reasoning) if self.reasoning else prompt
