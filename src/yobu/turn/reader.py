"""Reads generated chunks into the turn's events, and decides whether the turn needs another step."""

import codecs
import json
from collections.abc import Callable, Iterator
from dataclasses import replace

from yobu.errors import ContextOverflowError, GenerationError
from yobu.events import ArgumentDelta, CallEnd, CallStart, Event, Finish, Reasoning, Reply, Text, Token, Tokens, Usage
from yobu.format import Format
from yobu.generator import Chunk
from yobu.messages import Message
from yobu.prompt.preamble import question_for
from yobu.prompt.prompter import Prompt
from yobu.request import Request
from yobu.schema.validation import problems
from yobu.turn.calls import CallGate
from yobu.turn.planning import Plan, plan_from, prompt_for
from yobu.turn.steering import Trial, on_trial
from yobu.turn.stops import StopFinder, is_runaway

_RETRIES = 2
_REPEATS = 2  # after this many repeated calls, the model is going round in circles


class Reader:
    def __init__(self, first: Plan, format: Format, context: int) -> None:
        self._first, self._format, self._context = first, format, context
        request = first.request
        self.tools_shown = tuple(tool.name for tool in request.tools)
        self._room = first.job.sampling.max_tokens or 0
        self._reasoning_budget = request.reasoning_budget
        if self._reasoning_budget is None and (request.choice == "required" or request.schema is not None):
            self._reasoning_budget = self._room // 2  # what was demanded must still fit
        self._gate = CallGate(first, Trial(request, format) if on_trial(request, format) else None)
        self._stops = StopFinder(request.sampling.stop)
        self._unreported: list[Token] = []
        self._parser = format.parser(request, first.prompt)
        self._text: list[str] = []
        self._reasoning: list[str] = []
        self._holds_text = request.schema is not None and "" in first.grammar.unenforced
        self._cached = self._tokens = self._reasoning_tokens = self._retries = 0
        self._finish: Finish = "stop"
        self._begin(first)

    def _begin(self, step: Plan) -> None:
        self._step = step
        self._written: list[str] = []
        self._unparsed = 0
        self._gate.invalid, self._gate.declined = None, False
        self._gate.forget_weights()
        self.wants_more = True
        self.follow_up: Callable[[], tuple[Request, Prompt]] | None = None

    def read(self, chunk: Chunk) -> list[Event]:
        if self._step is self._first:  # some upstreams say so only in their last chunk
            self._cached = max(self._cached, chunk.cached_tokens)
        events: list[Event] = []
        # Token by token, so that where a turn ends and how sure a call is never depend on the size of chunks.
        for token, text in _pieces(chunk):
            self._unreported += [token] if token else []
            self._tokens += token is not None
            self._gate.weigh(text, token.logprob if token else None)
            self._written.append(text)
            parsed = self._parser.feed(text)
            self._unparsed += 1
            if parsed:  # white space and possible markers yield no event until later tokens explain them
                self._reasoning_tokens += self._unparsed * isinstance(parsed[0], Reasoning)
                self._unparsed = 0
            events += self._admit(parsed)
            if self._interrupted(parsed):
                self.wants_more = False
                break
        if self.wants_more and chunk.finish:
            self.wants_more = False
            events += self._admit(self._parser.finish(complete=chunk.finish == "stop"))
            self._finish = chunk.finish
        if not self.wants_more:
            events += self._conclude()
        if self._unreported and (events or not (self._gate.trial and self.wants_more)):
            events, self._unreported = [Tokens(tuple(self._unreported)), *events], []
        return events

    def _admit(self, parsed: list[Event]) -> Iterator[Event]:
        for event in parsed:
            if self._stops.found or self._gate.invalid or self._gate.declined:
                return
            match event:
                case CallStart() | ArgumentDelta() | CallEnd():
                    yield from self._write(self._stops.flush())
                    yield from self._gate.admit(event)
                case Text(text):
                    self._gate.trial = None  # an upstream cannot be nudged, and may just answer
                    self._gate.forget_weights()
                    yield from self._write(self._stops.feed(text))
                case Reasoning(text):
                    self._gate.forget_weights()
                    self._reasoning.append(text)
                    yield event

    def _write(self, text: str) -> list[Event]:
        self._text.append(text)
        return [Text(text)] if text and not self._holds_text else []

    def _interrupted(self, parsed: list[Event]) -> bool:
        thinking = bool(parsed) and isinstance(parsed[-1], Reasoning)
        if thinking and self._reasoning_budget is not None and self._reasoning_tokens >= self._reasoning_budget:
            self.follow_up = self._after_reasoning
        if self._first.request.sampling.max_tokens is None and is_runaway(self._written):
            self._finish = "length"
            return True
        gate = self._gate
        return bool(self.follow_up or self._stops.found or gate.invalid or gate.declined or gate.repeats >= _REPEATS)

    def _conclude(self) -> list[Event]:
        """Choose the follow-up, if the step's outcome needs one. Otherwise release what is still held."""
        events = self._write(self._stops.flush())
        request, text = self._step.request, "".join(self._text)
        whole = self._finish == "stop" and not (self.follow_up or self._stops.found or self._gate.calls)
        if self._gate.invalid:
            call, found = self._gate.invalid
            advice = "Call it again with corrected arguments, and make any other calls that are still needed."
            answer = Message("tool", f"Error: {' '.join(found)} {advice}", call_id=call.id, name=call.name)
            retry = replace(request, choice="required")
            self._retry(retry, f"call of {call.name}", found, Message("assistant", calls=(call,)), answer)
        elif whole and request.schema is not None and text and (found := _answer_problems(request, text)):
            self._text.clear()
            advice = f"That answer is not valid. {' '.join(found)} Give the corrected answer."
            self._retry(request, "answer", found, Message("assistant", text), Message("user", advice))
        elif whole and not text.strip() and request.callable_tools:  # the model declined to call, with no words
            missing = self._gate.trial and self._gate.trial.missing
            plain = replace(request, choice="none", regex=question_for(missing) if missing else request.regex)
            self.follow_up = lambda: self._afresh(plain)
            if self._gate.trial:  # what was only tried is no part of the reply
                self._gate.trial, self._unreported, self._tokens = None, [], 0
        if self.follow_up and self._tokens >= self._room:
            self.follow_up, self._finish = None, "length"
        if self._holds_text and not self.follow_up and (text := "".join(self._text)):
            events.append(Text(text))
        return events

    def _retry(self, request: Request, what: str, found: list[str], *exchange: Message) -> None:
        self._retries += 1
        failure = GenerationError(f"The model wrote no valid {what} in {self._retries} tries. {' '.join(found)}")
        if self._retries > _RETRIES:
            raise failure

        def follow_up() -> tuple[Request, Prompt]:
            if request.raw_prompt is None:
                return self._afresh(replace(request, messages=request.messages + exchange))
            # A raw prompt has no turn in which to tell the model, so only chance can help.
            return self._afresh(
                replace(request, sampling=replace(request.sampling, temperature=1.0, seed=self._retries))
            )

        self.follow_up = follow_up

    def _afresh(self, request: Request) -> tuple[Request, Prompt]:
        prompt = prompt_for(request, self._format)
        self._parser = self._format.parser(request, prompt)
        return request, prompt

    def _after_reasoning(self) -> tuple[Request, Prompt]:
        prompt, closing = self._format.close_reasoning(self._step.prompt, "".join(self._written))
        self._parser.feed(closing)
        return self._step.request, prompt

    def next_step(self) -> Plan | None:
        assert self.follow_up
        request, prompt = self.follow_up()
        request = replace(request, sampling=replace(request.sampling, max_tokens=self._room - self._tokens))
        try:
            self._begin(plan_from(request, prompt, self._format, self._context))
        except ContextOverflowError:
            self._finish = "length"
            return None
        return self._step

    def reply(self) -> Reply:
        calls, first = tuple(self._gate.calls), self._first
        finish = "calls" if calls and self._finish == "stop" else "stop_text" if self._stops.found else self._finish
        usage = Usage(len(first.prompt.tokens), self._cached, self._tokens, self._reasoning_tokens)
        text, reasoning = "".join(self._text), "".join(self._reasoning)
        return Reply(text, calls, finish, usage, reasoning, self._stops.found, self.tools_shown, first.dropped_messages)


def _answer_problems(request: Request, text: str) -> list[str]:
    try:
        return problems(request.schema or {}, json.loads(text))
    except ValueError as error:
        return [f"It is not JSON: {error}."]


def _pieces(chunk: Chunk) -> Iterator[tuple[Token | None, str]]:
    """The chunk's text, shared out among its tokens."""
    encoded, decoder, start = chunk.text.encode(), codecs.getincrementaldecoder("utf-8")(), 0
    for count, token in enumerate(chunk.tokens, 1):
        end = len(encoded) if count == len(chunk.tokens) else start + len(token.bytes)
        yield token, decoder.decode(encoded[start:end])
        start = end
    if chunk.text and not chunk.tokens:
        yield None, chunk.text
