"""Numbers a step's calls, and holds a call's events for as long as sending them could mislead."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from yobu.events import ArgumentDelta, CallEnd, CallStart, Event
from yobu.messages import Call, Withheld
from yobu.syntax.dialect import JSON
from yobu.turn.stops import goes_in_circles

_RUNAWAY = 8  # repeats in a row, at the least


class Outbox:
    """A repeat waits until the model does something else or stops. Only then is it told from a runaway."""

    def __init__(self, delivered: Sequence[Call], held_tools: Collection[str]) -> None:
        """`delivered` are the calls of earlier steps."""
        self._held_tools = held_tools
        self._calls = list(delivered)  # all that stand, sent or waiting
        self._rewritable = list(delivered)
        self._repeats: list[Call] = []  # the last of `_calls`, which wait
        self._waiting: list[Event] = []  # their events
        self._open: list[Event] = []  # those held of the call that is being written
        self._lookalikes: list[str] = []  # what is left of the earlier arguments that this call has matched so far
        self._doubtful = False

    @property
    def count(self) -> int:
        return len(self._calls)

    @property
    def open_name(self) -> str | None:
        """The tool of the call that is being written, if nothing of that call has gone out."""
        return next((event.name for event in self._open if isinstance(event, CallStart)), None)

    def add(self, event: CallStart | ArgumentDelta) -> list[Event]:
        if isinstance(event, CallStart):
            self._open = []
            self._doubtful = event.name in self._held_tools or bool(self._rewritable or self._repeats)
            self._lookalikes = [JSON.write(call.arguments) for call in self._calls if call.name == event.name]
        else:
            matching = (rest for rest in self._lookalikes if rest.startswith(event.text))
            self._lookalikes = [rest.removeprefix(event.text) for rest in matching]
        self._open.append(replace(event, index=self.count))
        if self._doubtful or self._lookalikes:
            return []
        ready, self._open = self._open, []
        return ready

    def skip_rewrite(self, call: Call) -> bool:
        """Asked to correct one call, a model may first write again those that came before it."""
        if rewritten := call in self._rewritable:
            self._rewritable.remove(call)
        return rewritten

    def deliver(self, call: Call, as_written: bool = True) -> list[Event]:
        if not as_written:
            self._open[1:] = [ArgumentDelta(self.count, JSON.write(call.arguments))]
        repeats = call in self._calls
        self._waiting += [*self._open, CallEnd(self.count, call)]
        self._calls.append(call)
        self._open, self._rewritable = [], []
        if repeats:
            self._repeats.append(call)
        return [] if repeats else self.flush()

    def flush(self) -> list[Event]:
        ready, self._waiting, self._repeats = self._waiting, [], []
        return ready

    def withhold_runaway(self) -> list[Withheld]:
        """For a step that was cut off: the repeats, if the model was going round in circles."""
        repeats = self._repeats
        if len(repeats) < _RUNAWAY or not goes_in_circles(repeats[len(repeats) // 4 :]):
            return []
        self.flush()
        return [Withheld.of(call, "It was making the same calls over and over.") for call in repeats]
