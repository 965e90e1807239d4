"""Turns any agent's history into the messages that one template can take, with nothing lost."""

import re
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any

from yobu.messages import Message
from yobu.prompt import preamble
from yobu.syntax.dialect import JSON
from yobu.syntax.family import Family, Markers

# It changes with every request, and would defeat the prefix cache.
_VOLATILE = re.compile(r"^x-anthropic-billing-header:.*\n?", re.MULTILINE)


@dataclass(frozen=True)
class Layout:
    """What a template can be trusted to show. Anything else is written into the text of plainer messages."""

    system: bool = True
    late_system: bool = True
    tools: bool = True
    tools_as_text: bool = False  # FireFunction and Phi-4-mini want them as JSON, each in a place of its own
    calls: bool = True
    text_with_calls: bool = True
    results: bool = True
    arguments_as_text: bool = False
    alternating: bool = False  # it must start with the user


def split_system(messages: Sequence[Message]) -> tuple[str, list[Message]]:
    """The leading system text, and the rest."""
    cleaned = [replace(m, content=_VOLATILE.sub("", m.content)) if m.role == "system" else m for m in messages]
    count = next((index for index, message in enumerate(cleaned) if message.role != "system"), len(cleaned))
    rest = [message for message in cleaned[count:] if message.role != "system" or message.content]
    return _join(*(message.content for message in cleaned[:count])), rest


def arrange(system: str, messages: Sequence[Message], family: Family, layout: Layout) -> list[Message]:
    arranged: list[Message] = [Message("system" if layout.system else "user", system)] if system else []
    count = 0
    for message, results in _exchanges(messages):
        if message.calls:
            arranged += _calls_and_results(message, results, count, family, layout)
            count += len(message.calls)
        elif message.role == "tool":
            arranged.append(_as_user(results))
        else:
            arranged.append(
                replace(message, role="user") if message.role == "system" and not layout.late_system else message
            )
    arranged = _merged(arranged)
    first = 1 if arranged and arranged[0].role == "system" else 0
    if first == len(arranged) or (layout.alternating and arranged[first].role != "user"):
        arranged.insert(first, Message("user"))
    return arranged


def for_template(message: Message, layout: Layout, reasoning: Markers | None) -> dict[str, Any]:
    fields: dict[str, Any] = {"role": message.role, "content": message.content}
    if message.role == "tool":
        fields |= {"tool_call_id": message.call_id, "name": message.name}
    if message.reasoning and reasoning:
        fields |= dict.fromkeys(("reasoning_content", "thought", "tool_plan"), message.reasoning)
        if not (message.calls and message.content):  # gpt-oss has one place for the two, and refuses both
            fields["thinking"] = message.reasoning
    if message.calls:
        fields["tool_calls"] = [
            {
                "id": call.id,
                "type": "function",
                "function": {
                    "name": call.name,
                    "arguments": JSON.write(call.arguments) if layout.arguments_as_text else call.arguments,
                },
            }
            for call in message.calls
        ]
    return fields


def _exchanges(messages: Sequence[Message]) -> Iterator[tuple[Message, list[Message]]]:
    """Each message with the results that follow it. Results that follow no call stand for themselves."""
    at = 0
    while at < len(messages):
        message = messages[at]
        start = end = at if message.role == "tool" else at + 1
        while (message.calls or message.role == "tool") and end < len(messages) and messages[end].role == "tool":
            end += 1
        yield message, list(messages[start:end])
        at = end


def _match(message: Message, results: list[Message]) -> tuple[dict[int, Message], list[Message]]:
    """Results by their call's place, matched by id, then by name, then by order; and those left over."""
    matched: dict[int, Message] = {}
    for of_call, of_result in (("id", "call_id"), ("name", "name"), ("", "")):
        waiting: dict[str, deque[int]] = defaultdict(deque)
        for place, call in enumerate(message.calls):
            if place not in matched:
                waiting[getattr(call, of_call, "")].append(place)
        left = []
        for result in results:
            if places := waiting[getattr(result, of_result, "")]:
                matched[places.popleft()] = result
            else:
                left.append(result)
        results = left
    return matched, results


def _calls_and_results(
    message: Message, results: list[Message], count: int, family: Family, layout: Layout
) -> Iterator[Message]:
    matched, strays = _match(message, results)
    # Ids are rewritten: templates have rules for them, and a client's random ones would defeat the prefix cache.
    calls = [replace(c, id=family.fill(family.history_id, c, count + at)) for at, c in enumerate(message.calls)]
    answers = {at: Message("tool", matched[at].content, call_id=calls[at].id, name=calls[at].name) for at in matched}
    places = range(len(calls))
    for group in [places] if family.separator is not None else [places[at : at + 1] for at in places]:
        turn = replace(message if group[0] == 0 else Message("assistant"), calls=tuple(calls[at] for at in group))
        drops_text = turn.content and not layout.text_with_calls
        if drops_text and layout.calls and (family.anchored or family.answer):
            yield from (Message("assistant", turn.content), replace(turn, content=""))
        elif drops_text or not layout.calls:
            written = family.write(turn.calls, count + group[0])
            pieces = (written, turn.content) if family.text_last else (turn.content, written)
            yield replace(turn, content="\n".join(filter(None, pieces)), calls=())
        else:
            yield turn
        if shown := [answers[at] for at in group if at in answers]:
            yield from shown if layout.results else [_as_user(shown)]
    if strays:
        yield _as_user(strays)


def _as_user(results: list[Message]) -> Message:
    return Message("user", preamble.results_text([(result.name, result.content) for result in results]))


def _merged(messages: list[Message]) -> list[Message]:
    """Many templates refuse two plain messages of one role in a row."""
    merged: list[Message] = []
    for role, run in groupby(messages, lambda message: None if message.calls else message.role):
        group = list(run)
        if role in (None, "tool") or len(group) == 1:
            merged += group
        else:
            text, reasoning = _join(*(m.content for m in group)), _join(*(m.reasoning for m in group))
            merged.append(replace(group[0], content=text, reasoning=reasoning))
    return merged


def _join(*texts: str) -> str:
    return "\n\n".join(filter(None, texts))
