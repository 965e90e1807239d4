"""Ollama's API."""

# ruff: noqa: RUF012 - Pydantic copies defaults

import hashlib
import time
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any, Literal

from yobu.errors import RequestError
from yobu.events import CallEnd, Done, Event, Reasoning, Reply, Start, Text, Tokens
from yobu.messages import Call, Message
from yobu.request import JsonForm, ToolSpec
from yobu.server.exchange import Endpoint, Exchange, Frame, Json, Visit, WireProtocol
from yobu.server.failure import Failure
from yobu.server.protocols.common import (
    ANY_OBJECT,
    Body,
    Items,
    SamplingBody,
    TurnBody,
    confidence,
    extras,
    logprob_entries,
    unsupported,
)

_API_VERSION = "0.13.0"  # clients compare this with Ollama's releases to see what they may send


class OllamaOptions(SamplingBody):
    num_predict: int = -1


class OllamaBody(TurnBody):
    stream: bool = True
    format: Literal["", "json"] | Json = ""
    options: OllamaOptions = OllamaOptions()
    think: bool | str | None = None
    truncate: bool = False
    logprobs: bool = False
    top_logprobs: int = 0


class OllamaChatBody(OllamaBody):
    messages: Items[Json] = []
    tools: Items[Json] = []


class GenerateBody(OllamaBody):
    unsupported = {"suffix": ("",), "template": ("",), "context": ([],), "images": ([],)}

    prompt: str = ""
    system: str = ""
    raw: bool = False


class OllamaTurn(Exchange):
    """/api/chat and /api/generate differ only in where they put the text."""

    framing = "ndjson"

    def __init__(self, visit: Visit, body: OllamaBody, messages: list[Message], **fields: Any) -> None:
        body.review(visit)
        body.options.review(visit, "options.")
        self.visit, self.body, self.stream = visit, body, body.stream
        limit = body.options.num_predict
        self.request = body.turn(
            visit,
            messages,
            body.think,
            sampling=body.options.sampling(
                visit, limit if limit > 0 else None, body.top_logprobs if body.logprobs else None
            ),
            form=JsonForm(body.format) if isinstance(body.format, dict) else ANY_OBJECT if body.format else None,
            drop_history=body.drop_history or body.truncate,
            **fields,
        )
        self.started = self.first_token = time.monotonic_ns()
        self.calls: list[Json] = []
        self.logprobs: list[Json] = []

    def encode(self, event: Event) -> Iterator[Frame]:
        if self.first_token == self.started and not isinstance(event, Start):
            self.first_token = time.monotonic_ns()
        match event:
            case Tokens(tokens) if self.body.logprobs:
                if entries := logprob_entries(tokens, self.visit):
                    self.logprobs += entries
                    yield _line(self.visit, self.body) | {"logprobs": entries}
            case Text(text):
                yield _line(self.visit, self.body, text)
            case Reasoning(text):
                yield _line(self.visit, self.body, thinking=text)
            case CallEnd(call=call):
                self.calls.append(_call(call, len(self.calls)))
                yield _line(self.visit, self.body, tool_calls=self.calls[-1:])
            case Done(reply):
                yield _line(self.visit, self.body) | self._ending(reply)

    def whole(self, reply: Reply) -> Json:
        line = _line(self.visit, self.body, reply.text, thinking=reply.reasoning, tool_calls=self.calls)
        return line | ({"logprobs": self.logprobs} if self.body.logprobs else {}) | self._ending(reply)

    def keep_alive(self) -> Frame:
        return _line(self.visit, self.body)  # a blank line would break the official clients

    def _ending(self, reply: Reply) -> Json:
        now = time.monotonic_ns()
        return {
            "done": True,
            "done_reason": "length" if reply.finish == "length" else "stop",
            "total_duration": now - self.started,
            "load_duration": 0,
            "prompt_eval_count": reply.usage.prompt_tokens,
            "prompt_eval_duration": self.first_token - self.started,
            "eval_count": reply.usage.completion_tokens,
            "eval_duration": now - self.first_token,
        } | extras(reply)


def _line(visit: Visit, body: OllamaBody, text: str = "", **more: Any) -> Json:
    more = {key: value for key, value in more.items() if value}
    chatting = isinstance(body, OllamaChatBody)
    said = {"message": {"role": "assistant", "content": text, **more}} if chatting else {"response": text, **more}
    return {"model": visit.site.name(body.model), "created_at": _time(time.time()), **said, "done": False}


def _call(call: Call, index: int) -> Json:
    return {"id": call.id, "function": {"index": index, "name": call.name, "arguments": call.arguments}} | confidence(
        call
    )


def _time(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat()


def _loaded(visit: Visit, body: OllamaBody) -> Json:
    """An empty request asks Ollama to load its model. Ours is loaded, and stays so."""
    return _line(visit, body) | {"done": True, "done_reason": "load"}


def chat(visit: Visit, body: OllamaChatBody) -> OllamaTurn | Json:
    if not body.messages:
        return _loaded(visit, body)
    return OllamaTurn(
        visit, body, list(map(_read_message, body.messages)), tools=tuple(map(ToolSpec.from_dict, body.tools))
    )


def generate(visit: Visit, body: GenerateBody) -> OllamaTurn | Json:
    if not body.prompt:
        return _loaded(visit, body)
    if body.raw:
        if body.system:
            raise RequestError("A raw prompt takes no system message.")
        return OllamaTurn(visit, body, [], raw_prompt=body.prompt)
    system = [Message("system", body.system)] if body.system else []
    return OllamaTurn(visit, body, [*system, Message("user", body.prompt)])


def _read_message(message: Json) -> Message:
    if message.get("images"):
        raise unsupported("images")
    renamed = {"name": message.get("tool_name") or message.get("name"), "reasoning": message.get("thinking")}
    return Message.from_dict(message | renamed | {"role": str(message.get("role")).lower()})


def _details(visit: Visit) -> Json:
    family = visit.site.model.format.family.name
    return {"format": "", "family": family, "families": [family], "parameter_size": "", "quantization_level": ""}


def _models(visit: Visit, **more: Any) -> Json:
    digest = hashlib.sha256(visit.site.model.name.encode()).hexdigest()
    shared = {"size": 0, "digest": digest, "details": _details(visit), **more}
    return {"models": [{"name": name, "model": name} | shared for name in visit.site.names]}


def tags(visit: Visit) -> Json:
    return _models(visit, modified_at=_time(visit.site.started))


def running(visit: Visit) -> Json:
    return _models(
        visit, expires_at="2999-01-01T00:00:00Z", size_vram=0, context_length=visit.site.model.generator.context
    )


def show(visit: Visit, body: Body) -> Json:
    model = visit.site.model
    family = model.format.family
    return {
        "capabilities": ["completion", "tools", *(["thinking"] if model.format.reasoning else [])],
        "details": _details(visit),
        "template": model.format.template,
        "model_info": {"general.architecture": family.name, f"{family.name}.context_length": model.generator.context},
        "modified_at": _time(visit.site.started),
    }


def error(failure: Failure) -> tuple[int, Json]:
    return failure.status, {"error": failure.message}


PROTOCOL = WireProtocol(
    [
        Endpoint("POST", "/api/chat", chat, OllamaChatBody),
        Endpoint("POST", "/api/generate", generate, GenerateBody),
        Endpoint("POST", "/api/show", show, Body),
        Endpoint("GET", "/api/tags", tags),
        Endpoint("GET", "/api/ps", running),
        Endpoint("GET", "/api/version", lambda visit: {"version": _API_VERSION}),
    ],
    error,
    prefix="/api/",
)
