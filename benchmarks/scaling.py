"""yobu's own time, with no model behind it, at the usual size and at ten times it. Ten times is linear.

Every request is new to the caches. The scripted engine's time is taken off.
"""

import itertools
import json
import statistics
import time

from yobu.testing import scripted_model

_serial = itertools.count()


def tool(name, fields=3):
    properties = {f"field_{n}": {"type": "string", "description": f"Field number {n}."} for n in range(fields)}
    return {
        "name": name,
        "description": f"Task {next(_serial)}.",
        "parameters": {"type": "object", "properties": properties},
    }


def call(**arguments):
    return f"<tool_call>\n{json.dumps({'name': 'act', 'arguments': arguments}, ensure_ascii=False)}\n</tool_call>"


def words(count):
    return " ".join(f"w{n * 7919 % 1000}語" for n in range(count))


def history(turns):
    exchange = [{"role": "user", "content": words(20)}, {"role": "assistant", "content": words(20)}]
    return [*exchange * turns, {"role": "user", "content": "Act."}]


# Each gives the reply, the messages and the tools for a size.
DIMENSIONS = {
    "tools (16)": lambda n: (call(field_0="x"), "Act.", [tool("act"), *(tool(f"t{k}") for k in range(16 * n - 1))]),
    "history (20 turns)": lambda n: (call(field_0="x"), history(20 * n), [tool("act")]),
    "schema (20 fields)": lambda n: (call(field_0="x"), "Act.", [tool("act", 20 * n)]),
    "argument (50 words)": lambda n: (call(field_0=words(50 * n)), "Act.", [tool("act")]),
    "output (100 words)": lambda n: (words(100 * n), "Act.", [tool("act")]),
}


def own_seconds(reply, messages, tools):
    with scripted_model(reply, context=200_000) as model:
        engine, inside = model.generator.engine, []
        forward = engine.forward

        def timed_forward(batch):
            started = time.perf_counter()
            logits = forward(batch)
            inside.append(time.perf_counter() - started)
            return logits

        engine.forward = timed_forward
        started = time.perf_counter()
        model.chat(messages, tools, tool_search=False)
        return time.perf_counter() - started - sum(inside)


if __name__ == "__main__":
    print("| What grows (usual size) | Usual, ms | Ten times, ms | Ratio |\n|---|---|---|---|")
    for name, make in DIMENSIONS.items():
        runs = [[own_seconds(*make(size)) * 1000 for size in (1, 10)] for _ in range(3)]
        usual, large = map(statistics.median, zip(*runs, strict=True))
        print(f"| {name} | {usual:.0f} | {large:.0f} | {large / usual:.1f} |", flush=True)
