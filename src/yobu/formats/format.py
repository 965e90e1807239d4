"""One model's syntax, behind the three steps of a turn: prompt, grammar, parser."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from os.path import commonprefix
from typing import Any, Generic, TypeVar

from yobu import limits
from yobu.errors import LoadError, RequestError
from yobu.formats.families import FAMILIES, REASONING_MARKERS
from yobu.formats.grammar import Grammar, Opening, TurnGrammar
from yobu.formats.history import Layout, split_system
from yobu.formats.parser import Parser
from yobu.formats.probe import Probe, detect
from yobu.formats.prompt import Prompt
from yobu.formats.renderer import Conversation, Renderer
from yobu.formats.shield import Shield, restore
from yobu.formats.stand_ins import stand_in_template
from yobu.formats.template import Template
from yobu.formats.validation import depth, schema_text
from yobu.messages import Call, Message
from yobu.request import Request, ToolSpec
from yobu.vocabulary import Vocabulary

_T = TypeVar("_T")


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
        """`family` overrides detection. `name` is the model's, and helps where there is no template."""
        if family is not None and family not in FAMILIES:
            raise LoadError(f"Unknown format {family!r}; use one of {', '.join(sorted(FAMILIES))}.")
        self.vocabulary = vocabulary
        self.name = name
        self.template = template or stand_in_template(vocabulary, family or name)
        self._variables = {"bos_token": vocabulary.bos, "eos_token": vocabulary.eos, **(variables or {})}
        compiled = Template(self.template)
        self.family = FAMILIES[family] if family else detect(compiled, self._variables)
        usual = (markers for markers in REASONING_MARKERS if markers.close in self.template)
        self.reasoning = self.family.reasoning or next(usual, None)
        self._renderer = Renderer(compiled, self.family, self.reasoning)
        # Templates cut a message at these, whether or not they are control tokens.
        self._shield = Shield(vocabulary, [self.reasoning.open, self.reasoning.close] if self.reasoning else [])
        self._tools: _Recent[list[ToolSpec]] = _Recent()
        self._heads: _Recent[list[int]] = _Recent()
        self._grammars: _Recent[Grammar] = _Recent()

    def prompt(self, request: Request) -> Prompt:
        if request.raw_prompt is not None:
            return self._raw_prompt(request.raw_prompt)
        tools_key = _tools_key(request.tools)
        conversation = self._conversation(request, tools_key)
        text = self._renderer.render(conversation, self._layout)
        if self.family.answer:  # Functionary's prompt ends with the start of both a call and an answer
            text = text.removesuffix(self.family.trigger)
        thinking = self.reasoning is not None and text.rstrip().endswith(self.reasoning.open)
        if self.reasoning and thinking and request.reasoning is False:
            text, thinking = text + self.reasoning.close, False
        after_reasoning = self.reasoning is not None and text.rstrip().endswith(self.reasoning.close)
        tokens = self.vocabulary.encode(text, restore)
        shared = 0
        if request.tools:
            key = (tools_key, conversation.system, repr(conversation.variables))
            head = self._heads.get(key, lambda: self._head(conversation))
            shared = min(len(commonprefix([head, tokens])), len(tokens) - 1)
        return Prompt(restore(text), tuple(tokens), shared, thinking, after_reasoning)

    def grammar(self, request: Request, prompt: Prompt) -> Grammar:
        opening = self._opening(request, prompt)
        form = (request.schema is not None and schema_text(request.schema), request.grammar, request.regex)
        options = (request.choice, request.parallel, request.nested, request.reasoning, request.raw_prompt is None)
        key = (_tools_key(request.callable_tools), bool(request.tools), form, options, opening)
        return self._grammars.get(key, TurnGrammar(request, self.family, self.vocabulary, opening).build)

    def parser(self, request: Request, prompt: Prompt) -> Parser:
        if request.raw_prompt is not None:
            return Parser(None)
        opening = self._opening(request, prompt)
        return Parser(
            self.family,
            request.callable_tools,
            reasoning=opening.reasoning,
            thinking=opening.thinking,
            after_reasoning=opening.after_reasoning,
            structured=(request.schema, request.grammar, request.regex) != (None, None, None),
            nested=request.nested and self.family.nests,
        )

    def close_reasoning(self, prompt: Prompt, written: str) -> tuple[Prompt, str]:
        """`prompt` followed by the reasoning `written` so far and the text that closes it; and that text."""
        if self.reasoning is None:
            return prompt, ""
        opener, closer = self.reasoning.open, self.reasoning.close
        gap = "" if prompt.thinking else written[: len(written) - len(written.lstrip())]
        markup = "" if prompt.thinking else gap + opener
        missing = markup[len(written) :]  # the budget may run out before the block is even open
        thought = written[len(markup) :]
        begun = max((size for size in range(len(closer)) if thought.endswith(closer[:size])), default=0)
        spacing = "\n" if not begun and not thought.endswith("\n") else ""
        text = markup + self._shield.hide(thought[: len(thought) - begun]) + spacing + closer
        # After a control token, a SentencePiece tokenizer adds no leading space.
        tokens = self.vocabulary.encode(self.vocabulary.eos + text, restore)[
            len(self.vocabulary.encode(self.vocabulary.eos)) :
        ]
        closed = Prompt(prompt.text + restore(text), prompt.tokens + tuple(tokens), prompt.shared, after_reasoning=True)
        return closed, missing + spacing + closer[begun:]

    def encode(self, calls: Sequence[Call]) -> str:
        """The raw text that the model would write for `calls`."""
        return self.family.write(calls)

    @cached_property
    def _layout(self) -> Layout:
        return Probe(self._renderer, self._variables).layout()

    def _opening(self, request: Request, prompt: Prompt) -> Opening:
        if request.raw_prompt is not None or prompt.after_reasoning:
            return Opening(after_reasoning=prompt.after_reasoning)
        return Opening(self.reasoning, prompt.thinking)

    def _raw_prompt(self, text: str) -> Prompt:
        vocabulary = self.vocabulary
        try:
            text.encode()
        except UnicodeEncodeError:
            raise RequestError("The prompt has half of a surrogate pair in it, which is not text.") from None
        tokens = vocabulary.encode(text)
        if vocabulary.bos in vocabulary.controls and (
            not text or (vocabulary.add_bos and not text.startswith(vocabulary.bos))
        ):
            tokens.insert(0, vocabulary.controls[vocabulary.bos])
        if not tokens:
            raise RequestError("The prompt is empty.")
        return Prompt(text, tuple(tokens))

    def _conversation(self, request: Request, tools_key: Hashable) -> Conversation:
        hide = self._shield.hide
        for values in (request.template_variables, *(c.arguments for m in request.messages for c in m.calls)):
            limits.check("levels in a value", depth(values))
        system, messages = split_system(request.messages)
        hidden = [
            Message(m.role, hide(m.content), tuple(hide(m.calls)), hide(m.reasoning), m.call_id, hide(m.name))
            for m in messages
        ]
        tools = self._tools.get(tools_key, lambda: [self._hidden(tool) for tool in request.tools])
        switches = (
            {} if request.reasoning is None else dict.fromkeys(("enable_thinking", "thinking"), request.reasoning)
        )
        return Conversation(hide(system), hidden, tools, self._variables | switches | hide(request.template_variables))

    def _hidden(self, tool: ToolSpec) -> ToolSpec:
        limits.check("levels in a schema", depth(tool.parameters))
        return ToolSpec(*self._shield.hide([tool.name, tool.description, tool.parameters]))

    def _head(self, conversation: Conversation) -> list[int]:
        """The tokens that any conversation with this system text and these tools starts with."""
        texts = [
            self._renderer.render(replace(conversation, messages=[Message("user", question)]), self._layout)
            for question in ("A", "B")
        ]
        tokens = self.vocabulary.encode(commonprefix(texts), restore)
        # The last token may merge with the question's first characters, unless it is a control token.
        return tokens if tokens[-1:] and tokens[-1] in self.vocabulary.controls.values() else tokens[:-1]


class _Recent(Generic[_T]):
    """The last few values that were built, by key."""

    def __init__(self, size: int = 32) -> None:
        self._size = size
        self._values: OrderedDict[Hashable, _T] = OrderedDict()
        self._lock = threading.Lock()

    def get(self, key: Hashable, build: Callable[[], _T]) -> _T:
        with self._lock:
            value = self._values.pop(key, None)
        if value is None:
            value = build()
        with self._lock:
            self._values[key] = value
            if len(self._values) > self._size:
                self._values.popitem(last=False)
        return value


def _tools_key(tools: Sequence[ToolSpec]) -> Hashable:
    return tuple((tool.name, tool.description, schema_text(tool.parameters)) for tool in tools)
