"""The races. Each returns the peer's time over yobu's, and how many replies each side got right."""

import itertools
import json
import os
import random
import statistics
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import httpx
import mix
from contenders import YOBU, peer_server, yobu_server

from yobu.evaluation.runs import attempt
from yobu.evaluation.scoring import RIGHT
from yobu.evaluation.targets import server_target

client = httpx.Client(timeout=1800)


def timed(function, *arguments):
    started = time.perf_counter()
    return function(*arguments), time.perf_counter() - started


def chat(url, **body):
    response = client.post(f"{url}/v1/chat/completions", json={"model": "default", "temperature": 0} | body)
    return response.raise_for_status().json()


def warm_cases(options):
    """Sixteen tools, three of `simple_python` to one of `parallel`, and one question for each."""
    named = {case.tools[0].name: case for case in reversed(mix.cases(options.bfcl, options.split))}
    listed = list(reversed(named.values()))
    cases = [c for c in listed if c.category == "simple_python"][:12] + [c for c in listed if c.category == "parallel"][
        :4
    ]
    random.Random(0).shuffle(cases)
    return [replace(case, tools=tuple(other.tools[0] for other in cases)) for case in cases]


def take_turns(cases, ours, theirs):
    """The first case warms both up. The ratio is the median over the cases in which both called."""
    targets = [server_target(url, 512) for url in (ours, theirs)]
    pairs = [[attempt(case, target) for target in targets] for case in cases][1:]
    return {
        "ratio": statistics.median(peer.seconds / mine.seconds for mine, peer in pairs if mine.calls and peer.calls),
        "seconds": [statistics.median(result.seconds for result in side) for side in zip(*pairs, strict=True)],
        "right": [sum(result.verdict == RIGHT for result in side) for side in zip(*pairs, strict=True)],
        "cases": len(pairs),
    }


def one_at_a_time(options, model, cases):
    with yobu_server(model) as ours, peer_server(options, options.flash) as theirs:
        return take_turns(cases, ours, theirs)


def cold(options):
    return one_at_a_time(options, options.model, mix.cases(options.bfcl, options.split)[: options.cases + 1])


def warm(options):
    return one_at_a_time(options, options.model, warm_cases(options))


def gguf_cold(options):
    return one_at_a_time(options, options.q4, mix.cases(options.bfcl, options.split)[: options.cases // 3 + 1])


def gguf_warm(options):
    return one_at_a_time(options, options.q4, warm_cases(options))


def all_at_once(ask, items, urls):
    """Each side gets every item at the same moment. `ask` says whether the reply was right."""
    with ThreadPoolExecutor(len(items)) as pool:
        sides = [timed(lambda url=url: sum(pool.map(ask, items, itertools.repeat(url)))) for url in urls]
    right, seconds = zip(*sides, strict=True)
    return {"ratio": seconds[1] / seconds[0], "seconds": seconds, "right": right, "cases": len(items)}


def clients(options):
    first, *cases = warm_cases(options)
    body = {"messages": [m.to_dict() for m in first.messages], "tools": [tool.to_dict() for tool in first.tools]}
    with (
        tempfile.TemporaryDirectory() as folder,
        yobu_server(options.model) as ours,
        peer_server(options, options.flash, slots=8, more=["--slot-save-path", folder]) as theirs,
    ):
        chat(ours, **body)
        for slot in range(8):  # every slot has the tools before the clock starts: the first reads them, the rest copy
            if slot:
                client.post(f"{theirs}/slots/{slot}?action=restore", json={"filename": "tools"}).raise_for_status()
            chat(theirs, **body, id_slot=slot, max_tokens=1, parallel_tool_calls=True)
            if not slot:
                client.post(f"{theirs}/slots/0?action=save", json={"filename": "tools"}).raise_for_status()
        os.sync()
        targets = {url: server_target(url, 512) for url in (ours, theirs)}
        return all_at_once(lambda case, url: attempt(case, targets[url]).verdict == RIGHT, cases[-8:], targets)


def extractions(options):
    chance = random.Random(0)
    fields = {
        "order": lambda: chance.randrange(10_000, 99_999),
        "item": lambda: chance.choice(["desk lamp", "rice cooker", "garden hose", "wool blanket", "bicycle pump"]),
        "quantity": lambda: chance.randrange(2, 40),
        "city": lambda: chance.choice(["Osaka", "Busan", "Taipei", "Lyon", "Porto", "Nairobi", "Lima"]),
    }
    wordings = [
        "Hello, about order {order}: please send {quantity} units of the {item} to our office in {city}. Thank you.",
        "The {city} branch has run out of the {item}. We need {quantity} more by Friday; the order number is {order}.",
        "Shipment notice. Destination: {city}. It holds {quantity} pieces of the {item}, booked under order {order}.",
    ]
    truths = [{key: make() for key, make in fields.items()} for _ in range(51)]
    properties = {key: {"type": "integer" if isinstance(value, int) else "string"} for key, value in truths[0].items()}
    schema = {"type": "object", "properties": properties, "required": list(fields), "additionalProperties": False}
    system = {"role": "system", "content": f"Extract the order as JSON of this schema: {json.dumps(schema)}"}
    form = {"type": "json_schema", "json_schema": {"name": "order", "schema": schema}}

    def ask(truth, url):
        document = {"role": "user", "content": wordings[truth["order"] % 3].format(**truth)}
        reply = chat(url, messages=[system, document], response_format=form, max_tokens=200)["choices"][0]
        return reply["finish_reason"] == "stop" and json.loads(reply["message"]["content"].lower()) == json.loads(
            json.dumps(truth).lower()
        )

    with yobu_server(options.model) as ours, peer_server(options, options.flash, 8, context=4096) as theirs:
        all_at_once(ask, truths[:1] * 8, [ours, theirs])
        return all_at_once(ask, truths[1:], [ours, theirs])


def whole_process(options):
    """`yobu ask` calls, runs the tool and answers. The peer only has to start and call."""
    first, case, *_ = warm_cases(options)
    to_call = []
    with tempfile.TemporaryDirectory() as folder:
        tools = Path(folder, "tools.py")
        tools.write_text("from typing import Literal\n" + "".join(map(as_python, case.tools)))

        def ask(case):
            command = [YOBU, "ask", options.model, case.messages[-1].content, "--tools", tools, "--json"]
            started = time.perf_counter()
            with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
                next(line for line in process.stderr if line.startswith("→"))
                to_call.append(time.perf_counter() - started)
                return json.loads(process.communicate()[0])

        def ask_peer():
            with peer_server(options, options.flash) as url:
                return attempt(case, server_target(url, 512)), time.perf_counter()

        ask(first)
        os.sync()
        runs = [timed(ask, case) for _ in range(3)]
        started = time.perf_counter()
        peer, ended = ask_peer()
    seconds = [statistics.median(took for _, took in runs), ended - started]
    called = [call["name"] for call in runs[0][0]["calls"]] == [one.name.replace(".", "_") for one in case.expected]
    return {
        "ratio": seconds[1] / seconds[0],
        "seconds": seconds,
        "right": [int(called), int(peer.verdict == RIGHT)],
        "cases": 1,
        "seconds_to_call": statistics.median(to_call[1:]),
    }


def as_python(tool):
    kinds = {"string": "str", "integer": "int", "number": "float", "boolean": "bool", "array": "list", "object": "dict"}
    declared, required = tool.parameters["properties"], tool.parameters.get("required", ())
    parameters = [
        f"{key}: {'Literal' + repr(s['enum']) if 'enum' in s else kinds.get(s.get('type'), 'str')}"
        + ("" if key in required else " = None")
        for key, s in declared.items()
    ]
    notes = "".join(f"\n    {key}: {schema.get('description', '')}" for key, schema in declared.items())
    docstring = f"{tool.description}\n\nArgs:{notes}"
    return f"def {tool.name.replace('.', '_')}(*, {', '.join(parameters)}):\n    {docstring!r}\n    return 42\n"


def plain_chat(options):
    topics = ["why the sky is blue", "how bread rises", "what a compiler does", "how tides work", "why leaves fall"]
    with yobu_server(options.model) as ours, peer_server(options, options.flash, weights=options.q8) as theirs:

        def per_token(url, topic):
            messages = [{"role": "user", "content": f"Explain {topic}."}]
            reply, seconds = timed(lambda: chat(url, messages=messages, max_tokens=64))
            return seconds / reply["usage"]["completion_tokens"]

        pairs = [[per_token(url, topic) for url in (ours, theirs)] for topic in topics][1:]
    seconds = [statistics.median(side) for side in zip(*pairs, strict=True)]
    return {"ratio": statistics.median(peer / mine for mine, peer in pairs), "seconds": seconds, "cases": len(pairs)}


def tenth_turn(options):
    """No race: how many tokens the tenth turn reads, against how many are new since the ninth ended."""
    cases = warm_cases(options)
    messages, known = [], 0
    with yobu_server(options.model) as url:
        for turn in range(10):
            if not messages or not messages[-1].get("tool_calls"):
                messages.append(cases[turn].messages[-1].to_dict())
            else:
                messages += [
                    {"role": "tool", "tool_call_id": c["id"], "content": "42"} for c in messages[-1]["tool_calls"]
                ]
            reply = chat(url, messages=messages, tools=[tool.to_dict() for tool in cases[0].tools], max_tokens=256)
            messages.append(reply["choices"][0]["message"])
            usage = reply["usage"]
            new, known = usage["prompt_tokens"] - known, usage["total_tokens"]
    read = usage["prompt_tokens"] - usage["prompt_tokens_details"]["cached_tokens"]
    return {"prompt_tokens": usage["prompt_tokens"], "new": new, "read": read}


def python_share(options):
    """No race: the part of the scheduler's steps that is spent outside ONNX Runtime, on the warm workload."""
    import yobu
    from yobu.decoding import Scheduler
    from yobu.engines.onnx.stage import Stage
    from yobu.evaluation.targets import model_target

    spent = {}

    def watch(owner, name):
        method = getattr(owner, name)

        def watched(*arguments):
            result, seconds = timed(method, *arguments)
            spent[owner] = spent.get(owner, 0) + seconds
            return result

        setattr(owner, name, watched)

    watch(Scheduler, "_step")
    watch(Stage, "run")
    with yobu.load(options.model, disk_cache=False) as model:
        for number, case in enumerate(warm_cases(options)):
            attempt(case, model_target(model, 512))
            if number == 0:
                spent.clear()
    return {"share": 1 - spent[Stage] / spent[Scheduler]}
