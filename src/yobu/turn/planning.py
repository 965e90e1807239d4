"""Everything that is decided before a step's first token."""

import json
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile

from yobu.errors import ContextOverflowError, RequestError
from yobu.format import Format
from yobu.generator import Job, Piece, TokenGenerator
from yobu.grammar.turn import Grammar
from yobu.messages import Call, Message
from yobu.prompt.prompter import Prompt
from yobu.request import GrammarForm, JsonForm, Request, Sampling
from yobu.turn import repair, rewording
from yobu.turn.bending import Bend, can_bend
from yobu.turn.course import DECISIVE, Course, data_in
from yobu.turn.fitting import fitted
from yobu.turn.mentions import Mentions
from yobu.turn.outcomes import BentValue
from yobu.turn.reader import Reader
from yobu.turn.search import Search


@dataclass(frozen=True)
class Plan:
    request: Request  # as the model sees it: after tool search, and after dropping history
    prompt: Prompt
    grammar: Grammar
    unenforced: Collection[str]  # the tools whose calls may turn out invalid or bent, and "" if the answer may
    mentions: Mentions
    reader: Reader
    job: Job
    on_trial: bool  # the logits are to say whether each call stands
    may_be_done: bool  # results are in, and the model is one that calls on regardless
    dropped_messages: int = 0
    advised: tuple[Bend, ...] = ()  # of earlier steps; the model has been told their forms

    @property
    def open_ended(self) -> bool:
        """Whether the caller left it to the model how long to write."""
        return self.request.sampling.max_tokens is None

    @property
    def held_tools(self) -> Collection[str]:
        """A call of these may yet be withheld or repaired, so nothing of it goes out before it is whole."""
        return {tool.name for tool in self.request.tools} if self.on_trial or self.may_be_done else self.unenforced

    @property
    def reasoning_budget(self) -> int | None:
        request = self.request
        if request.reasoning_budget is None and (request.choice == "required" or isinstance(request.form, JsonForm)):
            return (self.job.sampling.max_tokens or 0) // 2  # what was demanded must still fit
        return request.reasoning_budget


@dataclass(frozen=True)
class Planner:
    """Each method plans one kind of step, and raises ContextOverflowError if there is no room for it."""

    format: Format
    generator: TokenGenerator

    def first(self, request: Request) -> Plan:
        if request.reasoning_budget == 0:
            request = replace(request, reasoning=False)
        shown = fitted(request, self.format, self.generator.context)
        plan = self.plan(shown, Mentions(shown), request.sampling.max_tokens)
        return replace(plan, dropped_messages=len(request.messages) - len(shown.messages))

    def rewording(self, request: Request) -> Plan | None:
        """The question in other words, where tool search has too little to go by."""
        if not self.generator.has_doubts or not Search(request, self.format, self.generator.context).wants_rewording:
            return None
        asked = rewording.request_for(request)
        return self.plan(asked, Mentions(asked), asked.sampling.max_tokens)

    def repair(self, first: Plan, failures: Sequence[repair.Invalid], delivered: Sequence[Call], room: int) -> Plan:
        tries = repair.tries_at_last(failures, self.generator.has_logits)
        course = repair.way_back(tries, self.format.vocabulary) if self.generator.has_logits else None
        plan = self.plan(repair.told(first.request, tries, delivered), first.mentions, room, course=course)
        return replace(plan, on_trial=first.on_trial)

    def rewrite(self, last: Plan, bent: BentValue, room: int) -> Plan:
        course = repair.up_to_bend(bent, self.format.vocabulary)
        plan = self.plan(repair.with_advice(last.request, bent), last.mentions, room, course=course)
        return replace(plan, on_trial=last.on_trial, advised=(*last.advised, bent.bend))

    def in_words(self, first: Plan, question: str | None, room: int) -> Plan:
        """yobu's own question is a grammar with no choice in it: it costs no pass, and is counted like any text."""
        request = replace(first.request, choice="none")
        if question:
            request = replace(request, form=GrammarForm(f"start: {json.dumps(question)}"), reasoning=False)
        return self.plan(request, first.mentions, room)

    def after_reasoning(self, last: Plan, written: str, room: int) -> Plan:
        return self.plan(last.request, last.mentions, room, self.format.close_reasoning(last.prompt, written))

    def unasked(self, last: Plan, pieces: Sequence[Piece]) -> Plan:
        """The same calls once more, but after an empty request: a measure of what the model would write anyway."""
        request = last.request
        system = takewhile(lambda message: message.role == "system", request.messages)
        empty = replace(request, messages=(*system, Message("user")), choice="required", reasoning=False)
        course = Course(self.format.vocabulary, data_in(pieces), DECISIVE)
        plan = self.plan(replace(empty, sampling=Sampling()), last.mentions, None, course=course)
        return replace(plan, job=replace(plan.job, aside=True))

    def plan(
        self,
        request: Request,
        mentions: Mentions,
        room: int | None,
        prompt: Prompt | None = None,
        course: Course | None = None,
    ) -> Plan:
        format, context = self.format, self.generator.context
        prompt = prompt or format.prompt(request, self.generator.needs_boundaries)
        if not prompt.tokens:
            raise RequestError("The prompt is empty.")
        room = min(context - len(prompt.tokens), context if room is None else room)
        if room < 1:
            raise ContextOverflowError(len(prompt.tokens), context)
        spec = format.spec(request, prompt)
        may_withhold = request.withhold and request.choice == "auto" and bool(request.callable_tools)
        on_trial = may_withhold and request.form is None and request.raw_prompt is None and self.generator.has_doubts
        may_be_done = may_withhold and bool(request.just_answered) and format.profile.keeps_calling
        grammar = format.grammar(spec)
        reader = Reader(spec, format, mentions, course, must_open=on_trial and format.profile.only_refuses)
        sampling = replace(request.sampling, max_tokens=room)
        job = Job(prompt.tokens, sampling, grammar.lark, request.scope, prompt.shared, prompt.boundaries, reader, spec)
        unenforced = self._unenforced(request, grammar)
        return Plan(request, prompt, grammar, unenforced, mentions, reader, job, on_trial, may_be_done)

    def _unenforced(self, request: Request, grammar: Grammar) -> Collection[str]:
        schemas = {tool.name: tool.parameters for tool in request.callable_tools}
        if isinstance(request.form, JsonForm):
            schemas[""] = request.form.schema
        if not self.generator.takes_lark:  # an upstream's own converter may skip any keyword of a schema
            return schemas.keys()
        notices_bends = self.generator.has_logits and request.raw_prompt is None
        return {*grammar.unenforced, *(name for name, schema in schemas.items() if notices_bends and can_bend(schema))}
