"""OpenAI's chat completions."""

# ruff: noqa: RUF012 - Pydantic copies defaults

import secrets
import time
from collections.abc import Iterator
from typing import Any

from yobu.events import CallEnd, Done, Event, Reasoning, Reply, Start, Text, Tokens
from yobu.messages import Call, Message
from yobu.server.exchange import Endpoint, Exchange, Frame, Json, Visit, WireProtocol
from yobu.server.protocols import openai
from yobu.server.protocols.common import Items, SamplingBody, TurnBody, confidence, extras, logprob_entries, pieces


class ChatBody(openai.CompletionBody, TurnBody):
    unsupported = {
        **SamplingBody.unsupported,
        "audio": (),
        "modalities": (["text"],),
        "moderation": (),
        "echo": (False,),
        "chat_template": (),
        "continue_final_message": (False,),
        "add_generation_prompt": (True,),
        "documents": ([],),
    }

    messages: Items[Json]
    tools: Items[Json] = []
    tool_choice: str | Json | None = None
    parallel_tool_calls: bool = True
    functions: Items[Json] = []
    function_call: str | Json | None = None
    logprobs: bool = False
    top_logprobs: int = 0
    reasoning_effort: str | None = None


class Chat(Exchange):
    def __init__(self, visit: Visit, body: ChatBody) -> None:
        body.review(visit)
        self.visit, self.body, self.stream = visit, body, body.stream
        self.legacy = bool(body.functions) and not body.tools
        self.toolset = openai.Toolset()
        self.toolset.add([*body.tools, *body.functions], visit)
        self.request = body.turn(
            visit,
            map(_read_message, body.messages),
            body.reasoning_effort,
            parallel=body.parallel_tool_calls and not self.legacy,
            sampling=body.sampling(
                visit, body.limit, body.top_logprobs if body.logprobs or body.top_logprobs else None
            ),
            **self.toolset.fields(body.tool_choice or body.function_call),
            form=body.form(),
        )
        self.head = {
            "id": f"chatcmpl-{secrets.token_hex(12)}",
            "created": int(time.time()),
            "model": visit.site.name(body.model),
        }
        self.calls = 0
        self.logprobs: list[Json] = []

    def encode(self, event: Event) -> Iterator[Frame]:
        match event:
            case Start():
                yield self._chunk({"role": "assistant"})
            case Tokens(tokens) if self.request.sampling.logprobs is not None:
                if entries := logprob_entries(tokens, self.visit):
                    self.logprobs += entries
                    yield self._chunk({}, logprobs={"content": entries})
            case Text(text):
                yield self._chunk({"content": text})
            case Reasoning(text):
                yield self._chunk({"reasoning_content": text})
            case CallEnd(call=call):
                yield from map(self._chunk, self._call_deltas(call))
                self.calls += 1
            case Done(reply):
                empty = {"content": ""} if not reply.text and not reply.calls else {}
                yield self._chunk(empty, finish_reason=self._finish(reply)) | extras(reply)
                if self.body.stream_options.include_usage:
                    yield self._chunk({}) | {"choices": [], "usage": openai.usage(reply.usage)}
                yield openai.DONE

    def whole(self, reply: Reply) -> Json:
        message: Json = {"role": "assistant", "content": reply.text or (None if reply.calls else "")}
        if reply.reasoning:
            message["reasoning_content"] = reply.reasoning
        if calls := [self._call(call, self.toolset.text(call)) for call in reply.calls]:
            message |= {"function_call": calls[0]["function"]} if self.legacy else {"tool_calls": calls}
        logprobs = None if self.request.sampling.logprobs is None else {"content": self.logprobs}
        choice = {"index": 0, "message": message, "logprobs": logprobs, "finish_reason": self._finish(reply)}
        whole = {"object": "chat.completion", "choices": [choice], "usage": openai.usage(reply.usage)}
        return self.head | whole | extras(reply)

    def _chunk(self, delta: Json, **more: Any) -> Json:
        choice = {"index": 0, "delta": delta, "finish_reason": None, **more}
        return self.head | {"object": "chat.completion.chunk", "choices": [choice]}

    def _keys(self, call: Call) -> tuple[str, str]:
        return ("custom", "input") if call.name in self.toolset.custom else ("function", "arguments")

    def _call(self, call: Call, text: str) -> Json:
        kind, key = self._keys(call)
        return {"id": call.id, "type": kind, kind: {"name": call.name, key: text}} | confidence(call)

    def _call_deltas(self, call: Call) -> Iterator[Json]:
        """The id and the name go once: clients join every string that they are sent twice."""
        kind, key = self._keys(call)
        for part in (self._call(call, ""), *({kind: {key: piece}} for piece in pieces(self.toolset.text(call)))):
            yield {"function_call": part[kind]} if self.legacy else {"tool_calls": [{"index": self.calls} | part]}

    def _finish(self, reply: Reply) -> str:
        reason = openai.FINISH_REASONS[reply.finish]
        return "function_call" if self.legacy and reason == "tool_calls" else reason


def _read_message(message: Json) -> Message:
    def as_function(call: Any) -> Any:
        match call:
            case {"custom": {"name": name, "input": text}}:
                return {"id": call.get("id"), "name": name, "arguments": {"input": text}}
        return call

    calls = message.get("tool_calls")
    return Message.from_dict(
        message | {"tool_calls": list(map(as_function, calls))} if isinstance(calls, list) else message
    )


PROTOCOL = WireProtocol(
    [
        Endpoint("POST", "/v1/chat/completions", Chat, ChatBody),
        Endpoint("POST", "/chat/completions", Chat, ChatBody),  # llama-server's users leave /v1 off their base URL
        Endpoint("GET", "/v1/models", openai.list_models),
        Endpoint("GET", "/models", openai.list_models),
        Endpoint("GET", "/v1/models/{name:path}", openai.show_model),
    ],
    openai.error,
)
