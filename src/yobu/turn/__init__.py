"""One turn: a request in, events out."""

from collections.abc import AsyncGenerator
from contextlib import aclosing, closing

from yobu import bridge
from yobu.errors import ContextOverflowError
from yobu.events import Done, Event, Start
from yobu.format import Format
from yobu.generator import TokenGenerator, pieces_of
from yobu.request import Request
from yobu.turn import rewording
from yobu.turn.ledger import Ledger
from yobu.turn.outcomes import BentValue, Finished, InvalidAnswer, InvalidCall, NoCall, ReasoningSpent, out_of_tokens
from yobu.turn.planning import Planner
from yobu.turn.policy import Policy
from yobu.turn.step import Step


async def take_turn(request: Request, format: Format, generator: TokenGenerator) -> AsyncGenerator[Event, None]:
    """The way of every request. Most take one step; each outcome but Finished leads to another."""
    planner = Planner(format, generator)
    if request.tools and (reworded := await bridge.offload(planner.rewording, request)):
        async with aclosing(pieces_of(generator.start(reworded.job))) as pieces:
            rewording.keep(format, request, [piece.token async for piece in pieces if piece.token])
    first = plan = await bridge.offload(planner.first, request)
    ledger, policy = Ledger(first), Policy(planner, first)
    failures: list[InvalidCall | InvalidAnswer] = []
    while True:
        with closing(Step(plan, generator, policy, ledger.calls, ledger.withheld)) as step:
            if plan is first:
                yield Start(plan.prompt.text, plan.prompt.tokens, ledger.tools_shown)
            async with aclosing(step.events()) as events:
                async for event in events:
                    ledger.add(event)
                    yield event
        ledger.count(step.usage)
        try:
            match outcome := step.outcome:
                case Finished():
                    break
                case InvalidCall() | InvalidAnswer():
                    failures.append(outcome)
                    plan = await bridge.offload(planner.repair, first, failures, ledger.calls, ledger.room)
                case BentValue():
                    plan = await bridge.offload(planner.rewrite, plan, outcome, ledger.room)
                case NoCall(question):
                    plan = await bridge.offload(planner.in_words, first, question, ledger.room)
                case ReasoningSpent(written):
                    plan = await bridge.offload(planner.after_reasoning, plan, written, ledger.room)
        except ContextOverflowError:  # the turn's own steps have used up its tokens
            outcome = out_of_tokens(request)
            break
    yield Done(ledger.reply(outcome))
