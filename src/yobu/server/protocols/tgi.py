"""Hugging Face's Text Generation Inference."""

# ruff: noqa: RUF012 - Pydantic copies defaults

import codecs
from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from importlib.metadata import version
from typing import Any, Literal

from yobu.errors import RequestError
from yobu.events import Done, Event, Reply, Text, Token, Tokens
from yobu.request import Form, RegexForm, Request
from yobu.server.exchange import Endpoint, Exchange, Frame, Json, Visit, WireProtocol
from yobu.server.failure import Failure
from yobu.server.protocols.common import Body, SamplingBody, json_form

_FINISH_REASONS = {"stop": "eos_token", "stop_text": "stop_sequence", "length": "length"}
_NO_TOKEN = Token(-1, b"", "sampled")  # carries text whose tokens are not known


class TgiGrammar(Body):
    type: Literal["json", "json_schema", "regex"]
    value: Any

    def form(self) -> Form:
        match self.type, self.value:
            case "regex", str(source):
                return RegexForm(source)
            case "regex", _:
                raise RequestError("A regex grammar's value must be a string.")
            case "json_schema", {"schema": schema}:
                return json_form(schema)
        return json_form(self.value)


class Parameters(SamplingBody):
    unsupported = {
        **SamplingBody.unsupported,
        "adapter_id": (),
        "decoder_input_details": (False,),
        "top_n_tokens": (0,),
        "truncate": (),
        "watermark": (False,),
    }

    max_new_tokens: int | None = None
    do_sample: bool = False
    return_full_text: bool = False
    details: bool = False
    grammar: TgiGrammar | None = None


class TgiBody(Body):
    inputs: str
    parameters: Parameters = Parameters()
    stream: bool = False


class Generate(Exchange):
    """TGI streams tokens, and clients join their texts. So a token waits here for the text that was read from it."""

    def __init__(self, visit: Visit, body: TgiBody, stream: bool, listed: bool = False) -> None:
        given = self.parameters = body.parameters
        body.review(visit)
        given.review(visit, "parameters.")
        sampling = given.sampling(visit, given.max_new_tokens, 0 if given.details else None)
        if "temperature" not in given.model_fields_set and (given.do_sample or given.top_k > 0 or given.top_p < 1):
            sampling = replace(sampling, temperature=1.0)
        form = given.grammar.form() if given.grammar else None
        self.request = Request(raw_prompt=body.inputs, sampling=sampling, scope=visit.scope, form=form)
        self.stream, self.listed = stream, listed
        self.opening = body.inputs if given.return_full_text else ""
        self.ends = visit.site.model.format.vocabulary.ends
        self.sent: list[Json] = []  # the tokens, as TGI shows them
        self.waiting: deque[Token] = deque()
        self.unclaimed = b""  # text that has been read, and is not yet any token's
        self.decoder = codecs.getincrementaldecoder("utf-8")()

    def encode(self, event: Event) -> Iterator[Frame]:
        waiting = self.waiting
        match event:
            case Tokens(tokens):
                waiting += tokens
            case Text(text):
                self.unclaimed += text.encode()
                if not waiting:  # an upstream server may tell no tokens
                    yield self._frame(len(self.unclaimed))
                while waiting and len(waiting[0].bytes) <= len(self.unclaimed) and not self._may_be_last(waiting[0]):
                    yield self._frame(len(waiting[0].bytes))
            case Done(reply):
                while len(waiting) > 1:
                    yield self._frame(len(self.unclaimed) if waiting[1].id in self.ends else len(waiting[0].bytes))
                details = self._details(reply) | {"input_length": reply.usage.prompt_tokens}
                ending = {
                    "generated_text": self.opening + reply.text,
                    "details": details if self.parameters.details else None,
                }
                if self.unclaimed and waiting and waiting[0].id in self.ends:  # clients skip a special token's text
                    waiting.appendleft(_NO_TOKEN)
                    yield self._frame(len(self.unclaimed))
                yield self._frame(len(self.unclaimed)) | ending

    def whole(self, reply: Reply) -> Json | list[Json]:
        whole: Json = {"generated_text": self.opening + reply.text}
        if self.parameters.details:
            whole["details"] = self._details(reply) | {"prefill": [], "tokens": self.sent}
        return [whole] if self.listed else whole

    def _may_be_last(self, token: Token) -> bool:
        """The last token's frame also carries the whole text, so it must wait for the end."""
        return token.id in self.ends or len(self.sent) + 1 == self.parameters.max_new_tokens

    def _frame(self, size: int) -> Json:
        """The next token, with `size` bytes of the text."""
        token = self.waiting.popleft() if self.waiting else _NO_TOKEN
        text, self.unclaimed = self.decoder.decode(self.unclaimed[:size]), self.unclaimed[size:]
        self.sent.append(
            {"id": max(token.id, 0), "text": text, "logprob": token.logprob, "special": token.id in self.ends}
        )
        return {"index": len(self.sent), "token": self.sent[-1], "generated_text": None, "details": None}

    def _details(self, reply: Reply) -> Json:
        finish, count = _FINISH_REASONS[reply.finish], reply.usage.completion_tokens
        return {"finish_reason": finish, "generated_tokens": count, "seed": self.request.sampling.seed}


def info(visit: Visit) -> Json:
    context = visit.site.model.generator.context
    return {
        "model_id": visit.site.names[0],
        "model_pipeline_tag": "text-generation",
        "max_best_of": 1,
        "max_input_tokens": context - 1,
        "max_total_tokens": context,
        "router": "yobu",
        "version": version("yobu"),
    }


def error(failure: Failure) -> tuple[int, Json]:
    kind = {400: "validation", 429: "overloaded", 500: "generation"}.get(failure.status, "request")
    return 422 if failure.status == 400 else failure.status, {"error": failure.message, "error_type": kind}


PROTOCOL = WireProtocol(
    [
        Endpoint("POST", "/", lambda visit, body: Generate(visit, body, body.stream, listed=True), TgiBody),
        Endpoint("POST", "/generate", lambda visit, body: Generate(visit, body, stream=False), TgiBody),
        Endpoint("POST", "/generate_stream", lambda visit, body: Generate(visit, body, stream=True), TgiBody),
        Endpoint("GET", "/info", info),
    ],
    error,
)
