"""One generation: its pieces become events, and it ends with an outcome."""

from collections.abc import AsyncGenerator, Sequence
from dataclasses import replace

from yobu import bridge, exact, limits
from yobu.errors import GenerationError
from yobu.events import ArgumentDelta, CallEnd, CallStart, Event, Reasoning, Text, Token, Tokens, Usage
from yobu.generator import Chunk, End, Piece, TokenGenerator
from yobu.messages import Call, Withheld
from yobu.request import JsonForm, Schema
from yobu.schema.validation import Problem, in_words, problems
from yobu.syntax.parser import Garbled
from yobu.turn.bending import BendWatch
from yobu.turn.outbox import Outbox
from yobu.turn.outcomes import (
    BentValue,
    Finished,
    InvalidAnswer,
    InvalidCall,
    NoCall,
    ReasoningSpent,
    StepOutcome,
    out_of_tokens,
)
from yobu.turn.planning import Plan
from yobu.turn.policy import Policy
from yobu.turn.stops import StopFinder

_MOST_CALLS = "calls in a turn"


class Step:
    """Starts its generation at once, so that a full queue is raised before the turn's first event."""

    outcome: StepOutcome  # once `events` has run out

    def __init__(
        self,
        plan: Plan,
        generator: TokenGenerator,
        policy: Policy,
        delivered: Sequence[Call],
        withheld: Sequence[Withheld],
    ) -> None:
        """`delivered` and `withheld` are the calls of the turn's earlier steps."""
        self._already_withheld = withheld
        self._plan, self._request, self._policy = plan, plan.request, policy
        self._outbox = Outbox(delivered, plan.held_tools)
        self._stops = StopFinder(plan.request.sampling.stop)
        self._pieces: list[Piece] = []
        self._text: list[str] = []
        form = plan.request.form
        self._bends = self._watch(form.schema if isinstance(form, JsonForm) else {})  # or over the open call
        self._events: list[Event] = []  # ready to go out
        self._cached = self._tokens = self._reasoning_tokens = 0
        self._unexplained = 0  # tokens that have yielded no event yet, such as white space or the start of a marker
        self._generation = generator.start(plan.job)

    def close(self) -> None:
        self._generation.cancel()

    @property
    def usage(self) -> Usage:
        # What was withheld or bent leaves all its room to what replaces it.
        tokens = self._reasoning_tokens if isinstance(self.outcome, NoCall | BentValue) else self._tokens
        return Usage(len(self._plan.prompt.tokens), self._cached, tokens, self._reasoning_tokens)

    async def events(self) -> AsyncGenerator[Event, None]:
        outcome = None
        while outcome is None:
            seen = len(self._pieces)
            outcome = await self._read(await self._generation.next())
            if outcome:
                self.close()
                self.outcome = self._release(outcome)
            tokens: list[Token] = [piece.token for piece in self._pieces[seen:] if piece.token]
            ready, self._events = self._events, []
            for event in [Tokens(tuple(tokens)), *ready] if tokens else ready:
                yield event

    async def _read(self, chunk: Chunk) -> StepOutcome | None:
        """Piece by piece, so that where a step ends never depends on the size of chunks."""
        self._cached = max(self._cached, chunk.cached_tokens)  # some upstreams say so only in their last chunk
        for piece in chunk.pieces:
            self._count(piece)
            if outcome := self._notice_bend(piece) or await self._take(piece.events) or self._overrun(piece):
                return outcome
        if chunk.finish is None:
            return None
        return await self._take(self._plan.reader.finish(chunk.finish == "stop")) or await self._end(chunk.finish)

    def _count(self, piece: Piece) -> None:
        self._pieces.append(piece)
        self._tokens += piece.token is not None
        self._unexplained += 1
        if piece.events:
            self._reasoning_tokens += self._unexplained if isinstance(piece.events[0], Reasoning) else 0
            self._unexplained = 0

    async def _take(self, parsed: Sequence[Event]) -> StepOutcome | None:
        for event in parsed:
            match event:
                case Garbled(text):
                    raise GenerationError(f"The model wrote a call that cannot be read: {text[:200]!r}")
                case Text(text):
                    self._say(self._stops.feed(text))
                    if self._stops.found:
                        return Finished("stop_text", stop_text=self._stops.found)
                case Reasoning():
                    self._events.append(event)
                case CallStart() if self._outbox.count == limits.LIMITS[_MOST_CALLS]:
                    return Finished("length", f"The model went past the limit on {_MOST_CALLS}: {self._outbox.count}.")
                case CallStart() | ArgumentDelta():
                    if isinstance(event, CallStart):
                        self._bends = self._watch(self._request.tool(event.name).parameters)
                    self._say(self._stops.flush())
                    self._events += self._outbox.add(event)
                case CallEnd(call=call):
                    if outcome := await self._settle(call):
                        return outcome
        return None

    async def _settle(self, call: Call) -> StepOutcome | None:
        """A whole call is withheld, found invalid, or delivered."""
        if self._outbox.skip_rewrite(call):
            return None
        schema = self._request.tool(call.name).parameters
        decision = await self._policy.decide(self._plan, call, self._pieces, self._bends.left_in(call.arguments))
        # A call with calls inside is validated by the tool loop, once their results have taken their place.
        if decision.call and not call.has_inner_calls and (found := await _problems(schema, call.arguments)):
            return InvalidCall(call, self._outbox.count, found, self._pieces)
        if decision.withheld and decision.withheld not in self._already_withheld:
            self._events.append(decision.withheld)
        if decision.call is None:
            return None if self._outbox.count else NoCall(decision.question)
        if not self._outbox.skip_rewrite(decision.call):
            self._events += self._outbox.deliver(decision.call, as_written=decision.withheld is None)
        return None

    def _watch(self, schema: Schema) -> BendWatch:
        return BendWatch(schema, self._plan.advised, self._plan.mentions, may_ask=self._plan.on_trial)

    def _notice_bend(self, piece: Piece) -> StepOutcome | None:
        if piece.spot.within != "arguments" and piece.spot.part != "answer":
            return None
        is_held = self._holds_text if piece.spot.part == "answer" else self._outbox.open_name is not None
        bend = self._bends.worth_rewriting(self._pieces, can_go_back=is_held and self._request.raw_prompt is None)
        return BentValue(bend, self._pieces) if bend else None

    def _overrun(self, piece: Piece) -> StepOutcome | None:
        budget = self._plan.reasoning_budget
        thinking = bool(piece.events) and isinstance(piece.events[-1], Reasoning)
        if thinking and budget is not None and self._reasoning_tokens >= budget:
            return ReasoningSpent("".join(piece.text for piece in self._pieces))
        if piece.looping and self._plan.open_ended:
            return Finished("length", "The model kept repeating itself. Set max_tokens to let it go on.")
        return None

    async def _end(self, finish: End) -> StepOutcome:
        self._say(self._stops.flush())
        text, form = "".join(self._text), self._request.form
        if finish == "length":
            return self._cut_short()
        if self._outbox.count:
            return Finished("stop")
        if not text.strip() and self._request.callable_tools:
            return NoCall()
        return await self._settle_answer(text, form.schema) if isinstance(form, JsonForm) else Finished("stop")

    async def _settle_answer(self, text: str, schema: Schema) -> StepOutcome:
        if not (found := await _answer_problems(schema, text)):
            self._bends.left_in(exact.loads(text))  # an answer has no confidence to lower, but a copied value raises
            return Finished("stop")
        if not self._holds_text:  # a second try would follow the first in the stream
            raise GenerationError(f"The answer that the model wrote is not valid. {in_words(found)}")
        return InvalidAnswer(text, found, self._pieces)

    def _cut_short(self) -> StepOutcome:
        name = self._outbox.open_name or ""  # or the name itself is unfinished
        in_first_call = not self._outbox.count and not self._text and any(p.spot.part == "calls" for p in self._pieces)
        if not in_first_call or not self._policy.gives_up(self._plan, name, self._pieces):
            return out_of_tokens(self._request)
        if name:
            self._events.append(Withheld(name, {}, reason="It was unfinished, and nothing seems to ask for it."))
        return NoCall()

    def _release(self, outcome: StepOutcome) -> StepOutcome:
        """Account for all that is still held."""
        self._say(self._stops.flush())
        if self._holds_text and isinstance(outcome, Finished) and (text := "".join(self._text)):
            self._events.append(Text(text))
        if isinstance(outcome, Finished) and outcome.cut_off and (repeats := self._outbox.withhold_runaway()):
            self._events += repeats
            return replace(outcome, finish="repeats", cut_off=f"{outcome.cut_off} {repeats[0].reason}")
        self._events += self._outbox.flush()
        return outcome

    def _say(self, text: str) -> None:
        if text:
            self._text.append(text)
            self._events += [] if self._holds_text else [Text(text)]

    @property
    def _holds_text(self) -> bool:
        return "" in self._plan.unenforced


async def _problems(schema: Schema, value: object) -> list[Problem]:
    return await bridge.offload(problems, schema, value)


async def _answer_problems(schema: Schema, text: str) -> list[Problem]:
    try:
        value = exact.loads(text)
    except ValueError as error:
        return [Problem(f"It is not JSON: {error}.")]
    return await _problems(schema, value)
