"""What HTTP adds to a request, in each protocol: python benchmarks/http_overhead.py [--requests 200]

The same turn is taken through the library and through a server in another process, alternately. The model is scripted,
so that its own time hides nothing. The client is the standard library's, and its time counts as overhead.
"""

import argparse
import http.client
import json
import multiprocessing
import statistics
import time

from yobu.server import Settings
from yobu.server.listener import Listener
from yobu.testing import scripted_model

CALL = '<tool_call>\n{"name": "get_weather", "arguments": {"city": "Osaka"}}\n</tool_call>'
MESSAGES = [{"role": "user", "content": "Is it raining in Osaka?"}]
PROMPT = "Call a tool for: is it raining in Osaka?"
SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
FUNCTION = {"name": "get_weather", "description": "The weather in a city."}
TOOLS = [{"type": "function", "function": FUNCTION | {"parameters": SCHEMA}}]
BODIES = {
    "/v1/chat/completions": {"messages": MESSAGES, "tools": TOOLS},
    "/v1/responses": {"input": MESSAGES, "tools": [{"type": "function", "parameters": SCHEMA} | FUNCTION]},
    "/v1/messages": {"messages": MESSAGES, "tools": [FUNCTION | {"input_schema": SCHEMA}], "max_tokens": 4096},
    "/api/chat": {"messages": MESSAGES, "tools": TOOLS},
    "/v1/completions": {"prompt": PROMPT},
    "/": {"inputs": PROMPT},
}


def serve(pipe):
    with Listener("127.0.0.1", 0, Settings(keys=("key",))) as listener, scripted_model(CALL) as model:
        pipe.send(listener.port)
        listener.serve(model, drain=1)


def connect(port):
    for _ in range(100):
        connection = http.client.HTTPConnection("127.0.0.1", port)
        try:
            connection.connect()
            return connection
        except ConnectionRefusedError:
            time.sleep(0.1)
    raise SystemExit("The server did not start.")


def post(connection, path, body):
    connection.request("POST", path, json.dumps(body).encode(), {"Authorization": "Bearer key"})
    response = connection.getresponse()
    reply = response.read()
    if response.status != 200 or b'"error":{' in reply or b'"error":"' in reply:
        raise SystemExit(f"{path} failed: {reply!r}")


def milliseconds(function, *arguments, **options):
    started = time.perf_counter()
    function(*arguments, **options)
    return (time.perf_counter() - started) * 1000


def measure(model, connection, path, body, count):
    """The median time through the library, and the median and 95th percentile of what HTTP adds."""
    pairs = []
    for _ in range(count + 20):
        own = (
            milliseconds(model.chat, MESSAGES, tools=TOOLS) if "tools" in body else milliseconds(model.complete, PROMPT)
        )
        pairs.append((own, milliseconds(post, connection, path, body) - own))
    library, added = zip(*pairs[20:], strict=True)
    return statistics.median(library), statistics.median(added), statistics.quantiles(added, n=20)[-1]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--requests", type=int, default=200)
    count = parser.parse_args().requests
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    context.Process(target=serve, args=(theirs,), daemon=True).start()
    theirs.close()
    connection = connect(ours.recv())
    print("| Route | Reply | Library, ms | HTTP adds, median | 95th percentile |\n|---|---|---|---|---|")
    with scripted_model(CALL) as model:
        for path, body in BODIES.items():
            for stream in (False, True):
                figures = measure(model, connection, path, body | {"stream": stream}, count)
                print(f"| `{path}` | {'streamed' if stream else 'whole'} |", *(f"{each:.1f} |" for each in figures))
    connection.close()


if __name__ == "__main__":
    main()
