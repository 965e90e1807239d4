"""The plain values of a conversation, and their OpenAI-style spelling."""

import secrets
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self, TypeAlias

from yobu import exact
from yobu.errors import RequestError

Role: TypeAlias = Literal["system", "user", "assistant", "tool"]
_ROLES: dict[str, Role] = {
    "system": "system",
    "developer": "system",
    "user": "user",
    "assistant": "assistant",
    "tool": "tool",
    "function": "tool",
}


def new_call_id() -> str:
    return f"call_{secrets.token_hex(8)}"


def leaves(value: Any) -> Iterator[Any]:
    """Everything in a value that is neither an object nor an array."""
    if isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from leaves(inner)
    else:
        yield value


@dataclass(frozen=True)
class Call:
    """One call of a tool. In a reply, `arguments` has passed the tool's whole schema."""

    name: str
    arguments: dict[str, Any]
    id: str = field(default_factory=new_call_id, compare=False)
    confidence: float | None = field(default=None, compare=False)  # None where the engine shows no logits
    confidences: Mapping[str, float] = field(default_factory=dict, compare=False, kw_only=True)  # by argument

    @classmethod
    def from_dict(cls, call: Mapping[str, Any]) -> Self:
        function = call.get("function", call) if isinstance(call, Mapping) else None
        if not isinstance(function, Mapping) or not isinstance(function.get("name"), str):
            raise RequestError("A tool call in the history has no function name.")
        return cls(function["name"], _read_arguments(function.get("arguments")), str(call.get("id") or new_call_id()))

    @property
    def has_inner_calls(self) -> bool:
        """In some families an argument may itself be a call."""
        return any(isinstance(value, Call) for value in leaves(self.arguments))

    def to_dict(self) -> dict[str, Any]:
        arguments = exact.dumps(self.arguments)
        return {"id": self.id, "type": "function", "function": {"name": self.name, "arguments": arguments}}


@dataclass(frozen=True)
class Withheld(Call):
    """A call that the model wrote and yobu held back. It is not among the reply's calls, and is never run."""

    reason: str = ""
    missing: tuple[str, ...] = ()  # the arguments whose values nobody gave

    @classmethod
    def of(cls, call: Call, reason: str, missing: tuple[str, ...] = ()) -> Self:
        plain = (
            exact.loads(exact.dumps(call.arguments, default=Call.to_dict)) if call.has_inner_calls else call.arguments
        )
        return cls(**vars(replace(call, arguments=plain)), reason=reason, missing=missing)

    def to_record(self) -> dict[str, Any]:
        told = {"name": self.name, "arguments": self.arguments, "confidence": self.confidence, "reason": self.reason}
        return told | {"missing": list(self.missing)}


@dataclass(frozen=True)
class Message:
    role: Role
    content: str = ""
    calls: tuple[Call, ...] = ()  # of an assistant
    reasoning: str = ""  # of an assistant
    call_id: str = ""  # of a tool's result; when empty, results are matched to calls by name, then by order
    name: str = ""  # of a tool's result

    @classmethod
    def from_dict(cls, message: Mapping[str, Any]) -> Self:
        role = message.get("role")
        if not isinstance(role, str) or role not in _ROLES:
            raise RequestError(f"Unknown message role {role!r}; use one of {', '.join(_ROLES)}.")
        calls = message.get("tool_calls") or ([message["function_call"]] if message.get("function_call") else [])
        if not isinstance(calls, list | tuple):
            raise RequestError("A message's tool_calls must be a list.")
        return cls(
            role=_ROLES[role],
            content=content_text(message.get("content")),
            calls=tuple(map(Call.from_dict, calls)),
            reasoning=content_text(message.get("reasoning_content") or message.get("reasoning")),
            call_id=str(message.get("tool_call_id") or ""),
            name=str(message.get("name") or ""),
        )

    def to_dict(self) -> dict[str, Any]:
        optional = {
            "tool_calls": [call.to_dict() for call in self.calls],
            "reasoning_content": self.reasoning,
            "tool_call_id": self.call_id,
            "name": self.name,
        }
        return {"role": self.role, "content": self.content} | {key: value for key, value in optional.items() if value}


Messages: TypeAlias = str | Iterable[Message | Mapping[str, Any]]


def read_messages(messages: Messages) -> tuple[Message, ...]:
    """A question, or a list of OpenAI-style dicts, as values."""
    if isinstance(messages, str):
        return (Message("user", messages),)
    listed = list(messages)
    if not all(isinstance(message, Message | Mapping) for message in listed):
        raise RequestError('messages must be a string, or a list of dicts like {"role": "user", "content": "Hi"}.')
    return tuple(message if isinstance(message, Message) else Message.from_dict(message) for message in listed)


def content_text(content: Any) -> str:
    """The text of a message's content: null, a string or a list of text parts."""
    if content is None or isinstance(content, str):
        return content or ""
    if not isinstance(content, list | tuple):
        raise RequestError(f"A message's content must be text or a list of parts, not {type(content).__name__}.")
    return "\n".join(map(_part_text, content))


def _part_text(part: Any) -> str:
    text = part.get("text", part.get("refusal")) if isinstance(part, Mapping) else part
    if not isinstance(text, str):
        kind = part.get("type") if isinstance(part, Mapping) else type(part).__name__
        raise RequestError(f"Only text can be read, but a message has a part of type {kind!r}.")
    return text


def _read_arguments(arguments: Any) -> dict[str, Any]:
    """Agents send back calls that another server cut off. Keep their text, so that the conversation can go on."""
    try:
        value = exact.loads(arguments) if isinstance(arguments, str) and arguments.strip() else arguments or {}
    except (ValueError, RecursionError):
        value = arguments
    return dict(value) if isinstance(value, Mapping) else {"invalid_arguments": arguments}
