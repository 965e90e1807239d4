"""OpenAI's plain completions: a raw prompt in, text out."""

# ruff: noqa: RUF012 - Pydantic copies defaults

import secrets
import time
from collections.abc import Iterator
from typing import Any

from yobu.events import Done, Event, Reply, Start, Text, Tokens
from yobu.request import Request
from yobu.server.exchange import Endpoint, Exchange, Frame, Json, Visit, WireProtocol
from yobu.server.protocols import openai
from yobu.server.protocols.common import SamplingBody, extras, logprob_entries, unsupported


class CompletionsBody(openai.CompletionBody):
    unsupported = {**SamplingBody.unsupported, "suffix": ("",), "tools": ([],)}

    model: str = ""
    prompt: str | list[Any]
    echo: bool = False
    logprobs: int | None = None


class TextCompletion(Exchange):
    def __init__(self, visit: Visit, body: CompletionsBody) -> None:
        body.review(visit)
        match body.prompt:
            case str(prompt) | [str(prompt)]:
                self.echo = prompt if body.echo else ""
            case _:
                raise unsupported("a prompt of token ids, or several prompts in one request")
        if body.echo and body.logprobs is not None:
            raise unsupported("echo together with logprobs")
        self.visit, self.body, self.stream = visit, body, body.stream
        sampling = body.sampling(visit, body.limit, body.logprobs)
        self.request = Request(raw_prompt=prompt, sampling=sampling, scope=visit.scope, form=body.form())
        self.head = {
            "id": f"cmpl-{secrets.token_hex(12)}",
            "object": "text_completion",
            "created": int(time.time()),
            "model": visit.site.name(body.model),
        }
        self.entries: list[Json] = []
        self.offset = len(prompt)

    def encode(self, event: Event) -> Iterator[Frame]:
        match event:
            case Start() if self.echo:
                yield self._chunk(self.echo)
            case Tokens(tokens) if self.body.logprobs is not None:
                entries = logprob_entries(tokens, self.visit)
                for entry in entries:
                    entry["offset"] = self.offset
                    self.offset += sum(byte & 0xC0 != 0x80 for byte in entry["bytes"])  # bytes that open a character
                self.entries += entries
                yield self._chunk("", logprobs=_columns(entries))
            case Text(text):
                yield self._chunk(text)
            case Done(reply):
                yield self._chunk("", finish_reason=openai.FINISH_REASONS[reply.finish]) | extras(reply)
                if self.body.stream_options.include_usage:
                    yield self.head | {"choices": [], "usage": openai.usage(reply.usage)}
                yield openai.DONE

    def whole(self, reply: Reply) -> Json:
        logprobs = None if self.body.logprobs is None else _columns(self.entries)
        whole = self._chunk(
            self.echo + reply.text, logprobs=logprobs, finish_reason=openai.FINISH_REASONS[reply.finish]
        )
        return whole | {"usage": openai.usage(reply.usage)} | extras(reply)

    def _chunk(self, text: str, **more: Any) -> Json:
        return self.head | {"choices": [{"index": 0, "text": text, "logprobs": None, "finish_reason": None, **more}]}


def _columns(entries: list[Json]) -> Json:
    return {
        "tokens": [entry["token"] for entry in entries],
        "token_logprobs": [entry["logprob"] for entry in entries],
        "top_logprobs": [{top["token"]: top["logprob"] for top in entry["top_logprobs"]} for entry in entries],
        "text_offset": [entry["offset"] for entry in entries],
    }


PROTOCOL = WireProtocol([Endpoint("POST", "/v1/completions", TextCompletion, CompletionsBody)], openai.error)
