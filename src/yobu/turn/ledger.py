"""The whole reply, made from the turn's events and nothing else, so that it always equals the joined stream."""

from yobu.events import CallEnd, Event, Reasoning, Reply, Text, Usage
from yobu.messages import Call, Withheld
from yobu.turn.outcomes import Finished
from yobu.turn.planning import Plan


class Ledger:
    def __init__(self, first: Plan) -> None:
        self._first = first
        self._text: list[str] = []
        self._reasoning: list[str] = []
        self._calls: list[Call] = []
        self._withheld: list[Withheld] = []
        self._usage: Usage | None = None
        self.tools_shown = tuple(tool.name for tool in first.request.tools)

    @property
    def calls(self) -> tuple[Call, ...]:
        return tuple(self._calls)

    @property
    def withheld(self) -> tuple[Withheld, ...]:
        return tuple(self._withheld)

    @property
    def room(self) -> int:
        """How many more tokens the reply may have."""
        return (self._first.job.sampling.max_tokens or 0) - (self._usage or Usage()).completion_tokens

    def add(self, event: Event) -> None:
        match event:
            case Text(text):
                self._text.append(text)
            case Reasoning(text):
                self._reasoning.append(text)
            case CallEnd(call=call):
                self._calls.append(call)
            case Withheld():
                self._withheld.append(event)

    def count(self, step: Usage) -> None:
        """Only the first step's prompt is the caller's."""
        written = Usage(completion_tokens=step.completion_tokens, reasoning_tokens=step.reasoning_tokens)
        self._usage = step if self._usage is None else self._usage + written

    def reply(self, outcome: Finished) -> Reply:
        return Reply(
            text="".join(self._text),
            calls=self.calls,
            finish="calls" if self._calls and outcome.finish == "stop" else outcome.finish,
            usage=self._usage or Usage(),
            reasoning="".join(self._reasoning),
            stop_text=outcome.stop_text,
            tools_shown=self.tools_shown,
            dropped_messages=self._first.dropped_messages,
            withheld=self.withheld,
            cut_off=outcome.cut_off,
        )
