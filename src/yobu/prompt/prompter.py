"""Turns a request into the tokens that the model is given."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

from yobu import clock, limits
from yobu.cache import Cache
from yobu.errors import RequestError
from yobu.messages import Call, Message
from yobu.prompt import preamble
from yobu.prompt.history import split_system
from yobu.prompt.probe import Probe
from yobu.prompt.renderer import Conversation, Renderer
from yobu.prompt.shield import Shield, restore
from yobu.request import JsonForm, Request, ToolSpec
from yobu.schema.validation import about_tool, depth, tools_text, validator
from yobu.syntax.family import Markers
from yobu.vocabulary import Vocabulary


@dataclass(frozen=True)
class Prompt:
    text: str
    tokens: tuple[int, ...]
    shared: int = 0  # how many leading tokens depend only on the system text and the tools; 0 with no tools
    thinking: bool = False  # it ends inside an open block of reasoning
    after_reasoning: bool = False  # it ends with a closed one
    boundaries: tuple[int, ...] = ()  # how many leading tokens the conversation's later prompts will have, if asked


@dataclass(frozen=True)
class _Head:
    """How every conversation with one system text and one set of tools starts."""

    tokens: list[int]
    settled_text: str  # up to its last control token, where tokenising can start afresh
    settled_tokens: list[int]


class Prompter:
    def __init__(self, vocabulary: Vocabulary, renderer: Renderer, variables: Mapping[str, Any]) -> None:
        self._vocabulary = vocabulary
        self._renderer = renderer
        self._variables = variables
        # Templates cut a message at these, whether or not they are control tokens.
        reasoning = renderer.reasoning
        self._shield = Shield(vocabulary, [reasoning.open, reasoning.close] if reasoning else [])
        self._layout = cache(Probe(renderer, variables).layout)
        self._tools: Cache[list[ToolSpec]] = Cache(8 << 20, bytes_per_character=8)
        self._heads: Cache[_Head] = Cache(8 << 20, bytes_per_character=32)

    def chat(self, request: Request, with_boundaries: bool = False) -> Prompt:
        if self._renderer.profile.cues and request.choice == "none" and not request.just_answered:
            request = replace(request, tools=(), allowed=None)  # under its prompt for tools, it would only refuse
        family, reasoning, key = self._renderer.family, self._renderer.reasoning, tools_text(request.tools)
        conversation = self._conversation(request, key)
        text = self._render(conversation)
        if family.answer:  # Functionary's template ends with the start of both a call and an answer
            text = text.removesuffix(family.trigger)
        if reasoning and request.reasoning is False and text.rstrip().endswith(reasoning.open):
            text += reasoning.close
        if request.tools:
            key += repr((conversation.system, conversation.variables, conversation.in_words))
            tokens, shared = self._after_head(text, self._heads.get(key, lambda: self._head(conversation)))
        else:
            tokens, shared = self._vocabulary.encode(text, restore), 0
        thinking = reasoning is not None and text.rstrip().endswith(reasoning.open)
        after_reasoning = reasoning is not None and text.rstrip().endswith(reasoning.close)
        boundaries = self._boundaries(conversation, text, tokens) if with_boundaries else ()
        return Prompt(restore(text), tuple(tokens), shared, thinking, after_reasoning, boundaries)

    def raw(self, text: str) -> Prompt:
        vocabulary = self._vocabulary
        try:
            text.encode()
        except UnicodeEncodeError:
            raise RequestError("The prompt has half of a surrogate pair in it, which is not text.") from None
        wants_start = not text or (vocabulary.add_bos and not text.startswith(vocabulary.bos))
        start = [vocabulary.controls[vocabulary.bos]] if wants_start and vocabulary.bos in vocabulary.controls else []
        if not start and not text:
            raise RequestError("The prompt is empty.")
        return Prompt(text, (*start, *vocabulary.encode(text)))

    def close_reasoning(self, prompt: Prompt, written: str, markers: Markers) -> Prompt:
        opener = "" if prompt.thinking else "".join(written.partition(markers.open)[:2])
        thought = written[len(opener) :]
        begun = max(size for size in range(len(markers.close)) if thought.endswith(markers.close[:size]))
        spacing = "" if begun or thought.endswith("\n") else "\n"
        text = opener + self._shield.hide(thought[: len(thought) - begun]) + spacing + markers.close
        # Encoded as if after a control token, or a SentencePiece tokenizer would put a space first.
        anchor = next(iter(self._vocabulary.controls), "")
        tokens = self._vocabulary.encode(anchor + text, restore)[bool(anchor) :]
        longer = replace(prompt, text=prompt.text + restore(text), tokens=(*prompt.tokens, *tokens))
        return replace(longer, thinking=False, after_reasoning=True)

    def _render(self, conversation: Conversation) -> str:
        return self._renderer.render(conversation, map(self._layout, (True, False) if conversation.tools else (False,)))

    def _conversation(self, request: Request, key: str) -> Conversation:
        hide = self._shield.hide
        for values in (request.template_variables, *(c.arguments for m in request.messages for c in m.calls)):
            limits.check("levels in a value", depth(values))
        system, messages = split_system(self._messages(request))
        hidden = [
            Message(m.role, hide(m.content), tuple(hide(m.calls)), hide(m.reasoning), m.call_id, hide(m.name))
            for m in messages
        ]
        with clock.timed(clock.COMPILING):
            tools = self._tools.get(key, lambda: [self._hidden(tool) for tool in request.tools])
        switches = () if request.reasoning is None else ("enable_thinking", "thinking")
        variables = {**self._variables, **dict.fromkeys(switches, request.reasoning)}
        in_words = self._renderer.profile.only_refuses and request.choice == "none"
        return Conversation(hide(system), hidden, tools, variables | hide(request.template_variables), in_words)

    def _messages(self, request: Request) -> Sequence[Message]:
        messages: Sequence[Message] = request.messages
        if request.tools and self._renderer.profile.cues:
            messages = list(preamble.with_cues(request))
        if isinstance(request.form, JsonForm):
            validator(request.form.schema)
            messages = preamble.with_schema(messages, request.form.schema)
        return messages

    def _hidden(self, tool: ToolSpec) -> ToolSpec:
        with about_tool(tool.name):
            validator(tool.parameters)  # so that whatever shows a tool may rely on a legal schema
        return ToolSpec(*self._shield.hide([tool.name, tool.description, tool.parameters]))

    def _boundaries(self, conversation: Conversation, text: str, tokens: list[int]) -> tuple[int, ...]:
        """Templates rewrite the past, as by dropping reasoning, so only rendering what may follow tells what stays."""
        question = [Message("assistant", "A"), Message("user", "B")]
        result = [Message("assistant", calls=(Call("a", {}),)), Message("tool", "B")]
        # Tokenising starts afresh at a control token, so those are the places that are sure to be the same.
        ids = set(self._vocabulary.controls.values())
        indices = (index for index, token in enumerate(tokens) if token in ids)
        controls = list(zip(self._vocabulary.control_pattern.finditer(text), indices, strict=False))
        found = set()
        for sequel in (question, result):
            kept = _common_length(text, self._render(replace(conversation, messages=[*conversation.messages, *sequel])))
            found.add(max((index for match, index in controls if match.end() <= kept), default=0))
        return tuple(sorted(found - {0}))

    def _head(self, conversation: Conversation) -> _Head:
        first, second = (self._render(replace(conversation, messages=[Message("user", question)])) for question in "AB")
        text = first[: _common_length(first, second)]
        cut = max((match.start() for match in self._vocabulary.control_pattern.finditer(text)), default=0)
        settled = self._vocabulary.encode(text[:cut], restore)
        return _Head(settled + self._vocabulary.encode(text[cut:], restore), text[:cut], settled)

    def _after_head(self, text: str, head: _Head) -> tuple[list[int], int]:
        """The tokens of `text`, and how many of them are the head's."""
        vocabulary, cut = self._vocabulary, len(head.settled_text)
        if text.startswith(head.settled_text) and vocabulary.control_pattern.match(text, cut):
            tokens = head.settled_tokens + vocabulary.encode(text[cut:], restore)
        else:
            tokens = vocabulary.encode(text, restore)
        # The head's last token may merge with the question's first characters, so it never counts.
        return tokens, _common_length(head.tokens[:-1], tokens[:-1])


def _common_length(first: Sequence[object], second: Sequence[object]) -> int:
    differences = (at for at, (a, b) in enumerate(zip(first, second, strict=False)) if a != b)
    return next(differences, min(len(first), len(second)))
