"""What a turn produces. A stream is Start, any others, then Done; a whole reply is the one inside Done."""

import builtins
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

from yobu.messages import Call, Message, Withheld

Finish: TypeAlias = Literal["stop", "calls", "length", "stop_text", "repeats"]


@dataclass(frozen=True, slots=True)
class Token:
    id: int
    bytes: bytes
    source: Literal["forced", "drafted", "sampled"]
    logprob: float | None = None  # among the tokens that the grammar allowed
    alternatives: tuple[tuple[builtins.bytes, float], ...] = ()  # as many as `Sampling.logprobs` asks for
    wanted: builtins.bytes | None = None  # the model's own favourite, if the grammar forbade it
    allowed: float = 1.0  # and then, how much of the model's probability the grammar left


@dataclass(frozen=True)
class Usage:
    prompt_tokens: int = 0  # the cached ones included
    cached_tokens: int = 0
    completion_tokens: int = 0  # those of reasoning included
    reasoning_tokens: int = 0

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(*(mine + theirs for mine, theirs in zip(vars(self).values(), vars(other).values(), strict=True)))


@dataclass(frozen=True)
class Reply:
    text: str
    calls: tuple[Call, ...]
    finish: Finish  # "length": cut off by a limit. "repeats": cut off while making the same calls over and over
    usage: Usage
    reasoning: str = ""
    stop_text: str | None = None  # which of `Sampling.stop` ended the text
    tools_shown: tuple[str, ...] = ()
    dropped_messages: int = 0  # under `drop_history`
    withheld: tuple[Withheld, ...] = ()
    cut_off: str | None = None  # why, in a sentence, if the model did not end the reply itself

    @property
    def message(self) -> dict[str, Any]:
        """This reply as the next message of the conversation."""
        return Message("assistant", self.text, self.calls, self.reasoning).to_dict()


@dataclass(frozen=True)
class Start:
    """The request was accepted. Mistakes in it, and a full queue, are raised before this."""

    prompt: str
    prompt_tokens: tuple[int, ...]
    tools_shown: tuple[str, ...]


@dataclass(frozen=True)
class Tokens:
    """The model's raw tokens, markup included. They come before the events that were read from them."""

    tokens: tuple[Token, ...]


@dataclass(frozen=True)
class Text:
    text: str


@dataclass(frozen=True)
class Reasoning:
    text: str


@dataclass(frozen=True)
class CallStart:
    index: int
    id: str
    name: str


@dataclass(frozen=True)
class ArgumentDelta:
    """A piece of the arguments' JSON text, whatever syntax the model wrote them in."""

    index: int
    text: str


@dataclass(frozen=True)
class CallEnd:
    """Only now does the call count. One that is cut off or withheld never gets this event."""

    index: int
    call: Call


@dataclass(frozen=True)
class Done:
    reply: Reply


Event: TypeAlias = Start | Tokens | Text | Reasoning | CallStart | ArgumentDelta | CallEnd | Withheld | Done
