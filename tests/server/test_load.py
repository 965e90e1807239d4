"""Many clients, and clients that are slow or go away."""

import asyncio
import json
import re
import socket
import threading
import time
from contextlib import contextmanager

import httpx
import pytest
from server.dialects import CHAT, each_dialect
from server.serving import eventually, frames


@contextmanager
def held(served):
    """No pass ends until the block does, as during a long prompt."""
    engine, go = served.model.generator.engine, threading.Event()
    forward = engine.forward
    engine.forward = lambda batch: go.wait() and forward(batch)
    try:
        yield go
    finally:
        go.set()


def address(served):
    return "127.0.0.1", int(served.url.rpartition(":")[2])


def message(path, body):
    content = json.dumps(body).encode()
    headers = f"Host: localhost\r\nConnection: close\r\nContent-Length: {len(content)}"
    return f"POST {path} HTTP/1.1\r\n{headers}\r\n\r\n".encode() + content


def active(served):
    return float(re.search(r"^yobu_requests_active (.+)", served.http.get("/metrics").text, re.MULTILINE)[1])


@each_dialect
def test_keep_alives_flow_during_a_long_prompt(serve, dialect):
    served = serve("Hi", settings={"keep_alive": 0.02})
    with held(served) as go, served.http.stream("POST", dialect.path, json=dialect.body | {"stream": True}) as response:
        lines, quiet = [], 0
        for line in response.iter_lines():
            lines.append(line)
            quiet += line in (": keep-alive", "event: ping") or '"content":""},"done":false' in line
            if quiet == 3:
                go.set()
    assert quiet >= 3 and ("" not in lines or "ndjson" not in response.headers["content-type"])
    assert dialect.joined(frames(httpx.Response(200, text="\n".join(lines))))[1] == "Hi"


@each_dialect
def test_a_full_queue_answers_429_and_vanished_clients_leave_it(serve, dialect):
    served = serve("Hi", max_queue=1)
    with held(served):
        clients = [socket.create_connection(address(served)) for _ in range(17)]  # sixteen run at once, and one waits
        for index, client in enumerate(clients):
            client.sendall(message(dialect.path, dialect.body | {"stream": index % 2 == 0}))
        eventually(lambda: len(served.prompts) == 17)
        refused = dialect.post(served.http, stream=True)
        assert (refused.status_code, refused.headers["retry-after"]) == (429, "1")
        assert "queue" in dialect.message(refused.json())
        for client in clients:
            client.close()
        eventually(lambda: active(served) == 0)
        with served.http.stream("POST", dialect.path, json=dialect.body | {"stream": True}) as admitted:
            assert admitted.status_code == 200


@pytest.mark.parametrize("stream", [False, True])
def test_a_client_that_goes_away_frees_its_work(serve, stream):
    served = serve("word " * 600, delay=0.02)
    engine = served.model.generator.engine
    with socket.create_connection(address(served)) as client:
        client.sendall(
            message(
                "/v1/completions",
                {"prompt": "Go", "stream": stream, "temperature": 100, "grammar": "root ::= [a-z]{3000}"},
            )
        )
        eventually(lambda: engine.passes > 2)
    eventually(lambda: active(served) == 0)
    passes = engine.passes
    time.sleep(0.2)
    assert engine.passes <= passes + 1
    assert 'route="/v1/completions",status="499"} 1' in served.http.get("/metrics").text


def test_a_body_that_never_comes(serve):
    served = serve("Hi", settings={"patience": 0.1})
    with socket.create_connection(address(served), timeout=20) as client:
        client.sendall(message(CHAT.path, CHAT.body)[:-5])
        assert client.recv(100).startswith(b"HTTP/1.1 408")


def test_a_client_that_stops_reading_holds_up_nobody_and_is_dropped(serve):
    served = serve("Hi", settings={"patience": 1.0, "keep_alive": 0.05})
    # The first events repeat the tools, so this much overflows the sockets' buffers.
    body = {"input": "Hello", "stream": True, "store": False, "metadata": {"ballast": "x" * 12 * 2**20}}
    with socket.create_connection(address(served)) as client:
        client.sendall(message("/v1/responses", body))
        eventually(lambda: served.prompts)
        assert CHAT.ask(served.http)[1] == "Hi"
        eventually(lambda: active(served) == 0)
        assert 'route="/v1/responses",status="499"} 1' in served.http.get("/metrics").text


def test_five_hundred_streams_at_once_each_get_their_own_text(serve):
    served = serve(lambda prompt: prompt[::-1], max_queue=500)

    async def read(number):
        reader, writer = await asyncio.open_connection(*address(served))
        writer.write(message("/generate_stream", {"inputs": f"{number:04}"}))
        reply = await reader.read()
        writer.close()
        return re.search(r'"generated_text":"(.*?)"', reply.decode())[1]

    async def run(go):
        threads = threading.active_count()
        replies = asyncio.gather(*map(read, range(500)))
        await asyncio.to_thread(eventually, lambda: len(served.prompts) == 500)
        assert threading.active_count() - threads < 40
        go.set()
        return await replies

    with held(served) as go:
        assert asyncio.run(run(go)) == [f"{number:04}"[::-1] for number in range(500)]
