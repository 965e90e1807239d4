"""What yobu adds in front of an upstream: python benchmarks/upstream_overhead.py [--streams 500]

A scripted upstream runs in another process. The same tool call is fetched from it directly and through yobu, by turns.
Then many slow streams go through one `yobu serve` process at once.
"""

import argparse
import asyncio
import multiprocessing
import resource
import statistics
import sys
import tempfile
import time
from pathlib import Path

import aiohttp
import psutil

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from engines.fake_upstream import FakeUpstream
from server.serving import QUESTION, TOOLS

import yobu
from yobu.server import Settings
from yobu.server.listener import Listener

CALL = '<tool_call>|\n|{"|name|":| "|get|_weather|",| "|arguments|":| {"|city|":| "|Os|aka|"}}|\n|</tool_call>'
PIECES = CALL.split("|")
CHAT = {"messages": QUESTION, "tools": TOOLS, "stream": True}
RAW = {"prompt": [1] * 500, "max_tokens": 100, "logprobs": None}


def run_upstream(pipe, enforces):
    with tempfile.TemporaryDirectory() as folder:
        upstream = FakeUpstream(Path(folder), PIECES, enforces=enforces)
        pipe.send(upstream.url)
        while streams := pipe.recv():  # hold that many streams halfway, then let them all go on
            upstream.pause_after = len(PIECES) // 2
            pipe.send("holding")
            deadline = time.monotonic() + 60
            while upstream.open < streams and time.monotonic() < deadline:
                time.sleep(0.05)
            pipe.send(upstream.open)
            upstream.pause_after = None


def run_yobu(pipe, url):
    with Listener("127.0.0.1", 0, Settings()) as listener, yobu.load(url, format="hermes") as model:
        pipe.send(f"http://127.0.0.1:{listener.port}")
        listener.serve(model, drain=1)


def started(function, *arguments):
    ours, theirs = multiprocessing.Pipe()
    process = multiprocessing.Process(target=function, args=(theirs, *arguments), daemon=True)
    process.start()
    return process, ours, ours.recv()


async def fetch(session, url, body, expected):
    began = time.perf_counter()
    async with session.post(url, json=body) as response:
        if expected not in (text := await response.text()):
            raise SystemExit(f"{url} answered {text}")
    return (time.perf_counter() - began) * 1000


async def measure(enforces, requests, streams):
    upstream, control, direct = started(run_upstream, enforces)
    server, _, url = started(run_yobu, direct)
    await asyncio.sleep(1)
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:

        def through_yobu():
            return fetch(session, f"{url}/v1/chat/completions", CHAT, '"finish_reason":"tool_calls"')

        added = [
            await through_yobu() - await fetch(session, f"{direct}/v1/completions", RAW, "[DONE]")
            for _ in range(requests + 20)
        ][20:]
        process = psutil.Process(server.pid)
        control.send(streams)
        control.recv()
        before = sum(process.cpu_times()[:2])
        await asyncio.gather(*(through_yobu() for _ in range(streams)))
        each = (sum(process.cpu_times()[:2]) - before) * 1000 / streams
    median, high = statistics.median(added), statistics.quantiles(added, n=20)[-1]
    memory = process.memory_info().rss / 1e6
    print(f"| {enforces} | {median:.1f} | {high:.1f} | {control.recv()} | {each:.1f} | {memory:.0f} |")
    server.terminate()
    control.send(0)
    server.join(), upstream.join()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--requests", type=int, default=200)
    parser.add_argument("--streams", type=int, default=500)
    options = parser.parse_args()
    multiprocessing.set_start_method("spawn")
    resource.setrlimit(
        resource.RLIMIT_NOFILE, (4 * options.streams + 256, resource.getrlimit(resource.RLIMIT_NOFILE)[1])
    )
    print("| Upstream takes | Added, median ms | 95th percentile | Streams held | CPU ms for each | Memory, MB |")
    print("|---|---|---|---|---|---|")
    for constraint in ("lark", "json"):
        asyncio.run(measure(constraint, options.requests, options.streams))
