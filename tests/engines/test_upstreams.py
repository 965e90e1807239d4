"""Connecting to scripted upstreams, and sharing requests among replicas."""

import asyncio
import json
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from server.serving import QUESTION, TOOLS, call, eventually, running

import yobu
from yobu.errors import BusyError, ContextOverflowError, GenerationError, LoadError
from yobu.events import Text
from yobu.remote import replicas
from yobu.server import create_app


@pytest.fixture(autouse=True)
def quick_checks(monkeypatch):
    monkeypatch.setattr(replicas, "CHECK_SECONDS", 0.05)


@pytest.mark.parametrize("kind", ["vllm", "sglang"])
def test_the_lark_grammar_is_sent_where_it_is_enforced(kind, upstream, connect):
    server = upstream(call(city="大阪"), kind=kind, enforces="lark")
    model = connect(server, format="hermes")
    (made,) = model.chat(QUESTION, tools=TOOLS).calls
    assert (made.arguments, made.confidence, model.name) == ({"city": "大阪"}, None, "tiny")
    body = server.bodies[0]
    assert (body["ebnf"] if kind == "sglang" else body["structured_outputs"]["grammar"]).startswith("start:")
    assert model.chat(QUESTION, tools=TOOLS, logprobs=0).calls[0].confidence == pytest.approx(2 / 3, abs=0.01)


def test_an_older_vllm_is_never_sent_lark(upstream, connect):
    server = upstream(enforces="lark")
    server.version = "0.15.1"
    assert not connect(server).generator.takes_lark


def test_what_is_no_usable_upstream_is_refused(upstream, connect, tmp_path, small_folder):
    with pytest.raises(LoadError, match="ignores constraints"):
        connect(upstream(enforces=None))
    with pytest.raises(LoadError, match="is not vLLM, SGLang, llama-server or Ollama"):
        connect(upstream(kind="other"))
    with pytest.raises(LoadError, match="Replicas must be alike"):
        connect(upstream(), upstream(model="other"))
    with pytest.raises(LoadError, match="not that of the upstream's model"):
        connect(upstream(), tokenizer=small_folder)
    with pytest.raises(LoadError, match="cannot honour threads"):
        connect(upstream(), threads=2)
    with pytest.raises(LoadError, match="at most 4,096"):
        connect(upstream(), context=5000)
    with pytest.raises(LoadError, match=r"#tiny\. It has tiny"):
        yobu.load(upstream().url + "/v1#absent")
    (gone := upstream()).stop()
    with pytest.raises(LoadError, match="cannot be reached"):
        connect(gone)


def test_overflow_is_an_error_before_anything_is_sent(upstream, connect):
    with pytest.raises(ContextOverflowError):
        connect(server := upstream("Hello.")).chat("a" * 5000)
    assert server.bodies == []


def test_only_the_upstreams_key_goes_upstream(upstream, connect):
    server = upstream("Hello.")
    with running(create_app(connect(server, upstream_key="ours"))) as url:
        headers = {"Authorization": "Bearer theirs"}
        answer = httpx.post(f"{url}/v1/chat/completions", json={"messages": QUESTION}, headers=headers, trust_env=False)
    assert answer.json()["choices"][0]["message"]["content"] == "Hello."
    assert server.keys == {"Bearer ours"} and "theirs" not in json.dumps(server.bodies)


@pytest.mark.parametrize("tools", [[], TOOLS])
def test_cancelling_reaches_the_upstream(tools, upstream, connect):
    server = upstream("Hello there.")
    events = connect(server).stream("Hi", tools=tools)
    server.pause_after = 5
    next(event for event in events if isinstance(event, Text))
    assert server.open == 1
    events.close()
    eventually(lambda: server.open == 0)


def test_a_conversation_returns_to_its_replica_unless_that_is_overloaded(upstream, connect):
    first, second = upstream("first"), upstream("second")
    model = connect(first, second)
    first.pause_after = 0
    with ThreadPoolExecutor(8) as pool:
        waiting = [pool.submit(model.chat, "a" * 100)]
        eventually(lambda: first.open == 1)
        assert model.chat("b" * 100).text == "second"
        for count in (2, 3):
            waiting.append(pool.submit(model.chat, "a" * 100 + "more"))
            eventually(lambda: first.open == count)  # noqa: B023
        assert model.chat("a" * 100).text == "second"
        first.pause_after = None
    assert [reply.result().text for reply in waiting] == ["first"] * 3
    assert [model.chat(text).text for text in ("b" * 150, "c" * 100)] == ["second", "first"]


@pytest.mark.parametrize(("written", "other"), [(0, "Quite another."), (4, "Hello there.")])
def test_a_lost_request_is_finished_elsewhere(written, other, upstream, connect):
    first, second = upstream("Hello there."), upstream(other)
    model = connect(first, second)
    first.pause_after = written
    with ThreadPoolExecutor() as pool:
        reply = pool.submit(model.chat, "Hi")
        eventually(lambda: first.open == 1)
        first.stop()
    assert (reply.result().text, reply.result().usage.completion_tokens) == (other, len(other))


def test_a_reply_that_cannot_be_continued_is_a_clear_error(upstream, connect):
    first, second = upstream("Hello there."), upstream("Quite another.")
    events = connect(first, second).stream("Hi")
    first.pause_after = 4
    next(event for event in events if isinstance(event, Text))
    first.stop()
    with pytest.raises(GenerationError, match="lost in the middle of this reply"):
        list(events)


def test_a_replica_that_hangs_is_given_up(upstream, connect, monkeypatch):
    monkeypatch.setattr(replicas, "PATIENCE_SECONDS", 0.5)
    first, second = upstream("first"), upstream("second")
    model = connect(first, second)
    first.hung = True
    assert model.chat("Hi").text == "second"


def test_a_replica_comes_back_but_only_with_the_same_model(upstream, connect):
    first, second = upstream("first"), upstream("second")
    first.stop()
    model = connect(first, second)
    first.model = "other"
    first.start()
    eventually(lambda: first.keys)
    assert {model.chat("Hi").text for _ in range(20)} == {"second"}
    first.model = "tiny"
    eventually(lambda: model.chat("Hi").text == "first")
    first.stop(), second.stop()
    with pytest.raises(GenerationError, match="be reached"):
        model.chat("Hi")


def test_an_overloaded_replica_passes_the_request_on(upstream, connect):
    model = connect(upstream(503), upstream("second", 429))
    assert model.chat("Hi").text == "second"
    with pytest.raises(BusyError):
        model.chat("Hi")


def test_many_streams_are_open_at_once(upstream, connect):
    server = upstream("Hello.")
    model = connect(server)
    server.pause_after = 2

    async def ask_all():
        replies = asyncio.gather(*(model.achat(f"Hi {number}") for number in range(300)))
        await asyncio.get_running_loop().run_in_executor(ThreadPoolExecutor(1), eventually, lambda: server.open == 300)
        server.pause_after = None
        return await replies

    assert [reply.text for reply in asyncio.run(ask_all())] == ["Hello."] * 300
