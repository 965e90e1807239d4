"""Lets through only calls that are valid and new."""

import json
import math
from dataclasses import replace

from yobu.events import ArgumentDelta, CallEnd, CallStart, Event
from yobu.messages import Call
from yobu.schema.validation import problems
from yobu.turn.planning import Plan
from yobu.turn.steering import Trial


class CallGate:
    """A call's events are held for as long as it could still turn out invalid, or a repeat of an earlier one."""

    def __init__(self, step: Plan, trial: Trial | None) -> None:
        self.trial = trial  # until the first call stands
        self.declined = False
        # With results in front of it, a model on trial says that it is done by making the same call again.
        self._answered = [Call(call.name, call.arguments) for call in step.request.calls_so_far if trial]
        self._schemas = {tool.name: tool.parameters for tool in step.request.tools}
        self._checked_afterwards = step.grammar.unenforced
        self.calls: list[Call] = []
        self.repeats = 0
        self.invalid: tuple[Call, list[str]] | None = None
        self._texts: list[str] = []  # the arguments of `calls`, as written
        self._held: list[Event] = []
        self._name = self._text = ""
        self._may_repeat: list[str] = []
        self._logprobs: list[float | None] = []  # of the tokens since the last call or text

    def weigh(self, text: str, logprob: float | None) -> None:
        if not self.trial or self.trial.opened:  # an opening that was forced on the model says nothing of the call
            self._logprobs.append(logprob)
        if self.trial:
            self.trial.weigh(text, logprob)
            self.declined |= self.trial.hopeless

    def forget_weights(self) -> None:
        self._logprobs.clear()

    def admit(self, event: CallStart | ArgumentDelta | CallEnd) -> list[Event]:
        event = replace(event, index=len(self.calls))
        match event:
            case CallStart(name=name):
                self._held, self._name, self._text = [], name, ""
                self._may_repeat = [
                    text for call, text in zip(self.calls, self._texts, strict=True) if call.name == name
                ]
            case ArgumentDelta(text=text):
                self._may_repeat = [other for other in self._may_repeat if other.startswith(text, len(self._text))]
                self._text += text
            case CallEnd(call=call):
                return self._end(replace(call, confidence=self._confidence()))
        self._held.append(event)
        if self._may_repeat or self._name in self._checked_afterwards or self.trial or self._answered:
            return []
        released, self._held = self._held, []
        return released

    def _end(self, call: Call) -> list[Event]:
        self.forget_weights()
        if self._may_repeat:
            self.repeats += 1
            return []
        if call in self._answered or (self.trial and not self.trial.accepts(call)):
            self.declined = True
            return []
        self.trial = None
        # A call with calls inside is validated by the tool loop, once their results have taken their place.
        if not _has_inner_call(call) and (found := problems(self._schemas[call.name], call.arguments)):
            self.invalid = call, found
            return []
        self.calls.append(call)
        self._texts.append(self._text)
        return [*self._held, CallEnd(len(self.calls) - 1, call)]

    def _confidence(self) -> float | None:
        known = [logprob for logprob in self._logprobs if logprob is not None]
        return math.exp(sum(known)) if known and len(known) == len(self._logprobs) else None


def _has_inner_call(call: Call) -> bool:
    try:
        json.dumps(call.arguments)
    except TypeError:
        return True
    return False
