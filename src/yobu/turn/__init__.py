"""One turn: a request in, events out."""

from collections.abc import AsyncGenerator

from yobu import bridge
from yobu.events import Done, Event, Start
from yobu.format import Format
from yobu.generator import TokenGenerator
from yobu.request import Request
from yobu.turn.planning import Plan, plan
from yobu.turn.reader import Reader

__all__ = ["Plan", "plan", "take_turn"]


async def take_turn(request: Request, format: Format, generator: TokenGenerator) -> AsyncGenerator[Event, None]:
    """The way of every request: prompt and grammar, generation, parsing and validation, events."""
    first = await bridge.offload(plan, request, format, generator.context)
    reader = Reader(first, format, generator.context)
    step: Plan | None = first
    while step:
        generation = generator.start(step.job)
        try:
            if step is first:
                yield Start(step.prompt.text, tuple(step.prompt.tokens), reader.tools_shown)
            while reader.wants_more:
                for event in reader.read(await generation.next()):
                    yield event
        finally:
            generation.cancel()
        # Usually there is none. An invalid call, an empty reply or spent reasoning each lead to one more.
        step = await bridge.offload(reader.next_step) if reader.follow_up else None
    yield Done(reader.reply())
