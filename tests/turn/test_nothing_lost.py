"""Random replies through the library and a protocol: each call is delivered once or accounted for."""

import json
import random
from dataclasses import dataclass

import httpx
import pytest
from server.request_cases import ask
from server.serving import running

import yobu
from yobu.decoding.sequence import SequenceState
from yobu.generator import Chunk
from yobu.server import create_app
from yobu.syntax.families import FAMILIES
from yobu.testing import scripted_model

WAYS = ["up", "left", "下"]
IDS = {"type": "array", "items": {"type": "integer"}, "uniqueItems": True}
TOOLS = [
    {"name": "move", "parameters": {"properties": {"way": {"type": "string"}}, "required": ["way"]}},
    {"name": "pick", "parameters": {"properties": {"ids": IDS}, "required": ["ids"]}},
]


@dataclass
class Story:
    """The calls that a model means to make, and the replies in which it gets there."""

    family: str
    meant: list
    replies: list
    max_tokens: int | None


def story(seed):
    chance = random.Random(seed)
    family = FAMILIES[chance.choice(["hermes", "qwen3-coder", "lfm2", "mistral"])]
    moves, picks = [yobu.Call("move", {"way": way}) for way in WAYS], range(100)
    meant = [
        yobu.Call("pick", {"ids": [picks[n], 100]}) if chance.random() < 0.3 else chance.choice(moves)
        for n in range(chance.randint(1, 7))
    ]
    meant += meant[-1:] * chance.choice([0, 0, 0, 12, 70])
    spoilt = [at for at, call in enumerate(meant[:7]) if call not in meant[:at] + moves and chance.random() < 0.5]
    replies, start = [], 0
    for at in spoilt:  # a retry writes all the calls again, or only from the one that failed
        invalid = yobu.Call("pick", {"ids": meant[at].arguments["ids"][:1] * 2})
        replies.append(family.write([*meant[start:at], invalid, *meant[at + 1 :]]))
        start = chance.choice([0, at])
    replies.append(family.write(meant[start:]))
    replies[0] = chance.choice(["", "On it.\n"]) + replies[0]
    return Story(family.name, meant, replies, chance.choice([None, None, chance.randint(1, 900)]))


@pytest.fixture
def any_chunking(monkeypatch):
    """Cuts the scheduler's chunks at random. How many tokens a pass yields must not show in a reply."""
    whole, chance = SequenceState.next, random.Random(0)

    async def partial(self):
        chunk = vars(self).pop("left_over", None) or await whole(self)
        size = chance.randint(0, len(chunk.pieces))
        if size < len(chunk.pieces):
            self.left_over = Chunk(chunk.pieces[size:], chunk.cached_tokens, chunk.finish)
            return Chunk(chunk.pieces[:size], chunk.cached_tokens)
        return chunk

    monkeypatch.setattr(SequenceState, "next", partial)


def model_for(told):
    return scripted_model(*told.replies, family=told.family, context=16_000)


@pytest.mark.parametrize("seed", range(60))
def test_each_call_is_delivered_once_or_accounted_for(seed, request):
    told = story(seed)
    whole = model_for(told).chat("Go.", TOOLS, max_tokens=told.max_tokens)
    written = [yobu.Call(call.name, call.arguments) for call in (*whole.calls, *whole.withheld)]
    assert written == told.meant[: len(written)]
    assert written == told.meant or (whole.finish in ("length", "repeats") and whole.cut_off)
    assert bool(whole.withheld) == (whole.finish == "repeats")
    if told.max_tokens is None:
        assert len(written) == min(len(told.meant), 64)

    request.getfixturevalue("any_chunking")
    events = list(model_for(told).stream("Go.", TOOLS, max_tokens=told.max_tokens))
    reply = events[-1].reply
    assert (reply.text, reply.calls, reply.withheld) == (whole.text, whole.calls, whole.withheld)
    assert (reply.finish, reply.usage.completion_tokens) == (whole.finish, whole.usage.completion_tokens)
    assert "".join(event.text for event in events if isinstance(event, yobu.Text)) == reply.text
    ends = [event for event in events if isinstance(event, yobu.CallEnd)]
    assert [(end.index, end.call) for end in ends] == list(enumerate(reply.calls))
    for end in ends:
        deltas = [e.text for e in events if isinstance(e, yobu.ArgumentDelta) and e.index == end.index]
        assert json.loads("".join(deltas)) == end.call.arguments


@pytest.mark.usefixtures("any_chunking")
def test_a_protocol_gives_the_same_streamed_and_whole():
    apps = []

    async def forward(scope, receive, send):
        await apps[-1](scope, receive, send)

    with running(forward) as url, httpx.Client(base_url=url, timeout=60, trust_env=False) as client:
        for told in map(story, range(60, 90)):
            expected = model_for(told).chat("Go.", TOOLS, max_tokens=told.max_tokens)
            body = {"messages": [{"role": "user", "content": "Go."}], "tools": TOOLS, "max_tokens": told.max_tokens}
            for stream in (False, True):
                apps.append(create_app(model_for(told)))
                answer = ask(client, body | {"stream": stream})
                assert (answer.content, answer.arguments) == (expected.text, [c.arguments for c in expected.calls])
                assert (answer.cut_off, len(answer.withheld)) == (expected.cut_off, len(expected.withheld))
                assert len(answer.calls) == len(told.meant) or answer.cut_off


def test_the_stories_have_every_kind_of_trouble():
    stories = list(map(story, range(60)))
    assert sum(len(told.replies) > 1 for told in stories) > 10
    assert sum(len(told.meant) > 64 for told in stories) > 3
    assert sum(told.max_tokens is not None for told in stories) > 10
