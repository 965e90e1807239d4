"""OpenAI's Responses."""

# ruff: noqa: RUF012 - Pydantic copies defaults

import secrets
import time
from collections.abc import Iterator
from typing import Any, Literal

from yobu.events import CallEnd, Done, Event, Reasoning, Reply, Start, Text, Tokens, Usage
from yobu.messages import Message
from yobu.server.exchange import Endpoint, Exchange, Frame, Json, Visit, WireProtocol
from yobu.server.failure import Failure
from yobu.server.protocols import openai
from yobu.server.protocols.common import (
    Body,
    Items,
    SamplingBody,
    TurnBody,
    confidence,
    extras,
    logprob_entries,
)
from yobu.server.protocols.responses_input import gather_items, read_items, recall
from yobu.server.protocols.responses_output import Output


class TextOptions(Body):
    format: Json = {"type": "text"}


class ReasoningOptions(Body):
    effort: str | None = None


class ResponsesBody(SamplingBody, TurnBody):
    unsupported = {
        **SamplingBody.unsupported,
        "background": (False,),
        "conversation": (),
        "moderation": (),
        "prompt": (),
    }

    input: str | Items[Json] = []
    instructions: str | None = None
    previous_response_id: str | None = None
    store: bool = True
    stream: bool = False
    tools: Items[Json] = []
    tool_choice: str | Json = "auto"
    parallel_tool_calls: bool = True
    text: TextOptions = TextOptions()
    reasoning: ReasoningOptions = ReasoningOptions()
    max_output_tokens: int | None = None
    truncation: Literal["auto", "disabled"] = "disabled"
    include: Items[str] = []
    top_logprobs: int = 0
    metadata: Json = {}


class Responses(Exchange):
    framing = "named sse"

    def __init__(self, visit: Visit, body: ResponsesBody) -> None:
        body.review(visit)
        body.text.review(visit, "text.")
        self.visit, self.body, self.stream = visit, body, body.stream
        self.toolset = openai.Toolset()
        self.toolset.add(body.tools, visit)
        self.history = gather_items(visit, body.input, body.previous_response_id)
        logprobs = body.top_logprobs if body.top_logprobs or "message.output_text.logprobs" in body.include else None
        self.request = body.turn(
            visit,
            [*([Message("system", body.instructions)] if body.instructions else []), *read_items(self.history, visit)],
            body.reasoning.effort,
            parallel=body.parallel_tool_calls,
            form=openai.read_format(body.text.format),
            sampling=body.sampling(visit, body.max_output_tokens, logprobs),
            drop_history=body.drop_history or body.truncation == "auto",
            **self.toolset.fields(body.tool_choice),
        )
        self.output = Output(secrets.token_hex(12))
        self.response = _opening(body, self.output.stem, visit.site.name(body.model))

    def encode(self, event: Event) -> Iterator[Frame]:
        output = self.output
        match event:
            case Start():
                yield output.frame("created", response=self.response)
                yield output.frame("in_progress", response=self.response)
            case Tokens(tokens) if self.request.sampling.logprobs is not None:
                output.fresh_logprobs += logprob_entries(tokens, self.visit)
            case Text(text):
                yield from output.write("output_text", text)
            case Reasoning(text):
                yield from output.write("reasoning_text", text)
            case CallEnd(call=call):
                named = {"call_id": call.id, "name": call.name} | self.toolset.origins.get(call.name, {})
                yield from output.call(
                    named | confidence(call), self.toolset.text(call), call.name in self.toolset.custom
                )
            case Done(reply):
                status = "incomplete" if reply.finish == "length" else "completed"
                if not output.items and not output.writing and status == "completed":
                    yield from output.write("output_text", "")  # agents ask again where they find no message
                yield from output.close(status)
                self._finish(reply, status)
                yield output.frame(status, response=self.response)

    def whole(self, reply: Reply) -> Json:
        return self.response

    def streams(self, failure: Failure) -> bool:
        return failure.overflow is not None  # only there does Codex recognise it, and compact its history

    def abort(self, failure: Failure, error: Json) -> Iterator[Frame]:
        if not self.output.frames:
            yield self.output.frame("created", response=self.response)
        cause = {"code": failure.code or "server_error", "message": failure.message}
        failed = self.response | {"status": "failed", "error": cause, "output": self.output.items}
        # The SDKs raise only where a frame has an `error` of its own.
        yield self.output.frame("failed", response=failed) | error

    def _finish(self, reply: Reply, status: str) -> None:
        ending = {
            "status": status,
            "completed_at": int(time.time()) if status == "completed" else None,
            "incomplete_details": None if status == "completed" else {"reason": "max_output_tokens"},
            "output": self.output.items,
            "usage": _usage(reply.usage),
        }
        self.response = self.response | ending | extras(reply)
        if self.body.store:
            self.visit.site.store.add(
                self.visit.scope, self.response["id"], {"input": self.history, "response": self.response}
            )


def _opening(body: ResponsesBody, stem: str, model: str) -> Json:
    """The response before it has any output. Strict clients want every one of these keys."""
    echoed = (
        "instructions previous_response_id store tools tool_choice parallel_tool_calls max_output_tokens truncation"
    )
    echoed += " metadata temperature top_p top_logprobs presence_penalty frequency_penalty"
    absent = "completed_at incomplete_details error usage max_tool_calls safety_identifier prompt_cache_key"
    return {
        "id": f"resp_{stem}",
        "object": "response",
        "created_at": int(time.time()),
        "status": "in_progress",
        "model": model,
        "output": [],
        "text": {"format": body.text.format},
        "reasoning": {"effort": body.reasoning.effort, "summary": None},
        "background": False,
        "service_tier": "default",
        **{name: getattr(body, name) for name in echoed.split()},
        **dict.fromkeys(absent.split()),
    }


def _usage(used: Usage) -> Json:
    return {
        "input_tokens": used.prompt_tokens,
        "output_tokens": used.completion_tokens,
        "total_tokens": used.prompt_tokens + used.completion_tokens,
        "input_tokens_details": {"cached_tokens": used.cached_tokens, "cache_write_tokens": 0},
        "output_tokens_details": {"reasoning_tokens": used.reasoning_tokens},
    }


def retrieve(visit: Visit) -> Any:
    return recall(visit, visit.path["id"], 404)["response"]


def delete(visit: Visit) -> Json:
    name = retrieve(visit)["id"]
    visit.site.store.remove(visit.scope, name)
    return {"id": name, "object": "response", "deleted": True}


PROTOCOL = WireProtocol(
    [
        Endpoint("POST", "/v1/responses", Responses, ResponsesBody),
        Endpoint("GET", "/v1/responses/{id}", retrieve),
        Endpoint("DELETE", "/v1/responses/{id}", delete),
    ],
    openai.error,
)
