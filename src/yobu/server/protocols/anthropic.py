"""Anthropic's Messages."""

# ruff: noqa: RUF012 - Pydantic copies defaults

import secrets
from collections.abc import Iterator
from typing import Any, Literal

from yobu import bridge
from yobu.errors import ContextOverflowError
from yobu.events import CallEnd, Done, Event, Reasoning, Reply, Start, Text
from yobu.messages import Call, Message, content_text
from yobu.request import Request, ToolSpec
from yobu.server.exchange import Endpoint, Exchange, Frame, Json, Visit, WireProtocol
from yobu.server.failure import Failure
from yobu.server.protocols.common import (
    Body,
    Integer,
    Items,
    SamplingBody,
    TurnBody,
    arguments_text,
    confidence,
    extras,
    json_form,
    pieces,
    unsupported,
)
from yobu.turn.planning import Planner

_STOP_REASONS = {
    "stop": "end_turn",
    "stop_text": "stop_sequence",
    "calls": "tool_use",
    "repeats": "tool_use",
    "length": "max_tokens",
}
_ERROR_TYPES = {
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    500: "api_error",
}


class AnthropicToolChoice(Body):
    type: Literal["auto", "any", "tool", "none"] = "auto"
    name: str = ""
    disable_parallel_tool_use: bool = False


class Thinking(Body):
    type: str = ""
    budget_tokens: Integer | None = None


class OutputConfig(Body):
    format: Json | None = None


class MessagesBody(SamplingBody, TurnBody):
    unsupported = {**SamplingBody.unsupported, "container": ()}

    messages: Items[Json]
    system: str | Items[Json] = ""
    max_tokens: int | None = None
    stream: bool = False
    tools: Items[Json] = []
    tool_choice: AnthropicToolChoice = AnthropicToolChoice()
    thinking: Thinking = Thinking()
    output_config: OutputConfig = OutputConfig()
    output_format: Json | None = None  # where the beta had it


def _read(visit: Visit, body: MessagesBody) -> Request:
    body.review(visit)
    body.output_config.review(visit, "output_config.")
    system = [Message("system", content_text(body.system))] if body.system else []
    output, choice = body.output_config.format or body.output_format, body.tool_choice
    budget = {} if body.thinking.budget_tokens is None else {"reasoning_budget": body.thinking.budget_tokens}
    return body.turn(
        visit,
        [*system, *(part for message in body.messages for part in _read_message(message))],
        body.thinking.type != "disabled" if body.thinking.type else None,
        tools=tuple(_read_tools(body.tools, visit)),
        choice="required" if choice.type in ("any", "tool") else choice.type,
        allowed=(choice.name,) if choice.type == "tool" else None,
        parallel=not choice.disable_parallel_tool_use,
        form=json_form(output.get("schema")) if output else None,
        sampling=body.sampling(visit, body.max_tokens),
        **budget,
    )


def _read_tools(tools: list[Json], visit: Visit) -> Iterator[ToolSpec]:
    for tool in tools:
        if tool.get("type") in (None, "custom") or "input_schema" in tool:
            yield ToolSpec.from_dict(tool)
        else:  # one of Anthropic's own, which comes with no schema
            visit.skipped.append(f"tool:{tool['type']}")


def _read_message(message: Json) -> Iterator[Message]:
    """One message may hold the results of several calls, and then the user's own words."""
    content = message.get("content")
    texts, thoughts, calls = [], [], []
    blocks: list[Any] = content if isinstance(content, list) else [content or ""]
    for block in blocks:
        match block:
            case {"type": "tool_result"}:
                yield _read_result(block)
            case {"type": "tool_use"}:
                calls.append({"id": block.get("id"), "name": block.get("name"), "arguments": block.get("input")})
            case {"type": "thinking" | "redacted_thinking"}:
                thoughts.append(block.get("thinking", ""))
            case _:
                texts.append(_as_text(block))
    if texts or thoughts or calls:
        yield Message.from_dict(
            {"role": message.get("role"), "content": texts, "tool_calls": calls, "reasoning": thoughts}
        )


def _read_result(block: Json) -> Message:
    content = block.get("content")
    text = content_text(list(map(_as_text, content)) if isinstance(content, list) else content)
    failed = block.get("is_error") and not text.lower().startswith("error")
    return Message("tool", f"Error: {text}" if failed else text, call_id=str(block.get("tool_use_id") or ""))


def _as_text(block: Any) -> Any:
    match block:
        case {"type": "document", "source": {"type": "text", "data": text}} | {
            "type": "tool_reference",
            "tool_name": text,
        }:
            return text
    return block


class MessagesTurn(Exchange):
    framing = "named sse"

    def __init__(self, visit: Visit, body: MessagesBody) -> None:
        self.request, self.stream = _read(visit, body), body.stream
        if self.request.messages[-1].role == "assistant":
            raise unsupported("a prefill (a last message from the assistant)")
        self.head = {
            "id": f"msg_{secrets.token_hex(12)}",
            "type": "message",
            "role": "assistant",
            "model": visit.site.name(body.model),
        }
        self.blocks: list[Json] = []
        self.writing: Json | None = None  # the text or thinking block that is open
        self.written: list[str] = []

    def encode(self, event: Event) -> Iterator[Frame]:
        match event:
            case Start(prompt_tokens=prompt):
                # The cache has not been consulted yet. The counts at the stream's end replace these.
                usage = {"input_tokens": len(prompt), "output_tokens": 0}
                empty: Json = {"content": [], "stop_reason": None, "stop_sequence": None, "usage": usage}
                yield {"type": "message_start", "message": self.head | empty}
            case Text(text):
                yield from self._write({"type": "text", "text": ""}, text)
            case Reasoning(text):
                yield from self._write({"type": "thinking", "thinking": "", "signature": ""}, text)
            case CallEnd(call=call):
                yield from self._close()
                yield from self._call(call)
            case Done(reply):
                yield from self._close()
                yield {"type": "message_delta", "delta": _stop(reply), "usage": _usage(reply)} | extras(reply)
                yield {"type": "message_stop"}

    def whole(self, reply: Reply) -> Json:
        return self.head | {"content": self.blocks, "usage": _usage(reply)} | _stop(reply) | extras(reply)

    def keep_alive(self) -> Frame:
        return {"type": "ping"}

    def _frame(self, step: str, **fields: Any) -> Json:
        return {"type": f"content_block_{step}", "index": len(self.blocks), **fields}

    def _write(self, empty: Json, text: str) -> Iterator[Frame]:
        if self.writing != empty:
            yield from self._close()
            self.writing, self.written = empty, []
            yield self._frame("start", content_block=empty)
        self.written.append(text)
        yield self._frame("delta", delta={"type": f"{empty['type']}_delta", empty["type"]: text})

    def _close(self) -> Iterator[Frame]:
        if self.writing:
            yield self._frame("stop")
            self.blocks.append(self.writing | {self.writing["type"]: "".join(self.written)})
            self.writing = None

    def _call(self, call: Call) -> Iterator[Frame]:
        block = {"type": "tool_use", "id": call.id, "name": call.name, "input": {}} | confidence(call)
        yield self._frame("start", content_block=block)
        for piece in pieces(arguments_text(call)):
            yield self._frame("delta", delta={"type": "input_json_delta", "partial_json": piece})
        yield self._frame("stop")
        self.blocks.append(block | {"input": call.arguments})


def _stop(reply: Reply) -> Json:
    return {"stop_reason": _STOP_REASONS[reply.finish], "stop_sequence": reply.stop_text}


def _usage(reply: Reply) -> Json:
    used = reply.usage
    return {
        "input_tokens": used.prompt_tokens - used.cached_tokens,
        "cache_read_input_tokens": used.cached_tokens,
        "cache_creation_input_tokens": 0,
        "output_tokens": used.completion_tokens,
    }


async def count_tokens(visit: Visit, body: MessagesBody) -> Json:
    model = visit.site.model

    def count() -> int:
        try:
            return len(Planner(model.format, model.generator).first(_read(visit, body)).prompt.tokens)
        except ContextOverflowError as overflow:
            return overflow.prompt_tokens

    return {"input_tokens": await bridge.offload(count)}


def error(failure: Failure) -> tuple[int, Json]:
    message = failure.message
    if overflow := failure.overflow:  # Claude Code knows these very words, and compacts its history
        message = f"prompt is too long: {overflow.prompt_tokens} tokens > {overflow.context} maximum"
    kind = _ERROR_TYPES.get(failure.status, "invalid_request_error")
    return failure.status, {"type": "error", "error": {"type": kind, "message": message}}


PROTOCOL = WireProtocol(
    [
        Endpoint("POST", "/v1/messages", MessagesTurn, MessagesBody),
        Endpoint("POST", "/v1/messages/count_tokens", count_tokens, MessagesBody),
    ],
    error,
    prefix="/v1/messages",
)
