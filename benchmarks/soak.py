"""Many clients for a long time: python benchmarks/soak.py MODEL [--minutes 20] [--clients 16] [-- FLAGS OF yobu serve]

Clients mix every protocol, streamed and whole, under two keys, and cancel one request in five. Each request holds a
code of its own. The run fails on an invalid call, a failed request, another request's code in a reply, work left over
at the end, or memory that is over 5% higher in the last quarter than in the second.
"""

import argparse
import asyncio
import json
import random
import re
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import httpx
import jsonschema_rs
import psutil

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))  # the tests' readers of each protocol
from server.dialects import ANTHROPIC, CHAT, OLLAMA, RESPONSES
from server.serving import frames

KEYS = ["first-key", "second-key"]
CODE = re.compile(r"[A-Z]{2}\d{6}")


def closed(**properties):
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


ORDER = {"type": "string", "maxLength": 12}
SCHEMAS = {
    "track_order": closed(order=ORDER),
    "cancel_order": closed(order=ORDER, reason={"enum": ["late", "破損", "mistake"]}),
    "rate_order": closed(order=ORDER, stars={"type": "integer", "minimum": 1, "maximum": 5}),
}
QUESTIONS = [
    "Where is order {}?",
    "Cancel order {}, it is late.",
    "注文{}に星を4つ付けて。",
    "Say the code {} back to me.",
]


class Soak:
    def __init__(self, url, seed):
        self.url, self.random = url, random.Random(seed)
        self.codes, self.counts, self.faults = set(), Counter(), []
        self.usual_seconds = 5.0

    async def client(self, deadline):
        headers = {"x-api-key": self.random.choice(KEYS)}
        async with httpx.AsyncClient(base_url=self.url, headers=headers, timeout=600, trust_env=False) as http:
            while time.monotonic() < deadline:
                code = (
                    f"{''.join(self.random.choices('ABCDEFGHJKLMNPQRSTUVWXYZ', k=2))}{self.random.randrange(10**6):06}"
                )
                self.codes.add(code)
                ask = self.chat if self.random.random() < 0.8 else self.complete
                patience = self.random.uniform(0, self.usual_seconds) if self.random.random() < 0.2 else None
                started = time.monotonic()
                try:
                    said = await asyncio.wait_for(ask(http, code, stream=self.random.random() < 0.5), patience)
                except TimeoutError:
                    self.counts["cancelled"] += 1
                    continue
                except Exception as error:
                    self.faults.append(f"failed request: {error!r}")
                    await asyncio.sleep(1)
                    continue
                self.usual_seconds += (time.monotonic() - started - self.usual_seconds) / 10
                self.counts.update({"answered": 1, "replies with their own code": code in said})
                if foreign := (set(CODE.findall(said)) & self.codes) - {code}:
                    self.faults.append(f"text from another request: {foreign} in the reply for {code}")

    async def post(self, http, path, body):
        response = await http.post(path, json=body)
        if response.status_code != 200 or (body["stream"] and frames(response)[-1].get("error")):
            raise RuntimeError(f"{path} {response.status_code} {response.text[-300:]}")
        self.counts[path] += 1
        return frames(response) if body["stream"] else response.json()

    async def chat(self, http, code, stream):
        dialect = self.random.choice([CHAT, RESPONSES, ANTHROPIC, OLLAMA])
        names = sorted(self.random.sample(list(SCHEMAS), self.random.randint(1, 3)))
        key = "input_schema" if dialect is ANTHROPIC else "parameters"
        tools = [{"name": name, "description": name.replace("_", " "), key: SCHEMAS[name]} for name in names]
        messages = [{"role": "user", "content": self.random.choice(QUESTIONS).format(code)}]
        body = {"input" if dialect is RESPONSES else "messages": messages, "tools": tools, "stream": stream}
        body |= dialect.limit(self.random.choice([8, 64, 64, 64]))
        body.get("options", body)["temperature"] = self.random.choice([0, 0, 0.8])
        if dialect is not OLLAMA and self.random.random() < 0.6:
            body["tool_choice"] = {"type": "any"} if dialect is ANTHROPIC else "required"
        reply = await self.post(http, dialect.path, body)
        reasoning, text, calls, _ = dialect.joined(reply) if stream else dialect.whole(reply)
        for name, arguments in calls:
            self.check(SCHEMAS[name] if name in names else False, arguments)
        return f"{reasoning} {text} {calls}"

    async def complete(self, http, code, stream):
        prompt, schema = f"The order's code is {code}. As JSON:", SCHEMAS["track_order"]
        if self.random.random() < 0.5:
            body = {"prompt": prompt, "json_schema": schema, "max_tokens": 200, "stream": stream}
            reply = await self.post(http, "/v1/completions", body)
            text = "".join(part["choices"][0]["text"] for part in (reply if stream else [reply]))
        else:
            parameters = {"grammar": {"type": "json", "value": schema}, "max_new_tokens": 200}
            text = (await self.post(http, "/", {"inputs": prompt, "parameters": parameters, "stream": stream}))[-1][
                "generated_text"
            ]
        self.check(schema, json.loads(text))
        return text

    def check(self, schema, value):
        self.counts["calls and objects checked"] += 1
        if not jsonschema_rs.is_valid(schema, value):
            self.faults.append(f"invalid call: {value}")

    async def run(self, server, clients, seconds):
        """Returns the server's peak resident memory in each quarter of the run, in MB."""
        started, peaks = time.monotonic(), [0.0] * 4
        work = asyncio.gather(*(self.client(started + seconds) for _ in range(clients)))
        while (elapsed := time.monotonic() - started) < seconds:
            quarter = int(elapsed / seconds * 4)
            peaks[quarter] = max(peaks[quarter], psutil.Process(server.pid).memory_info().rss / 1e6)
            await asyncio.sleep(0.5)
        await work
        await asyncio.sleep(1)
        if peaks[3] > 1.05 * peaks[1]:
            self.faults.append("memory is not flat")
        # The server's own count also covers requests whose clients had gone before the failure.
        metrics = httpx.get(f"{self.url}/metrics", headers={"x-api-key": KEYS[0]}, trust_env=False).text
        self.faults += re.findall(
            r'^yobu_requests_total.*status="5.*|^yobu_requests_active [1-9].*', metrics, re.MULTILINE
        )
        return peaks


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("serve", nargs="+", help="the model, and any flags of yobu serve after --")
    parser.add_argument("--minutes", type=float, default=20)
    parser.add_argument("--clients", type=int, default=16)
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_intermixed_args()
    log = Path(tempfile.mkdtemp(prefix="yobu-soak-")) / "server.log"
    command = [Path(sys.executable).with_name("yobu"), "serve", *given.serve, "--port", "0", "--api-key", *KEYS]
    with log.open("w") as output, subprocess.Popen(command, stderr=output) as server:
        try:
            while not (ready := re.search(r"Serving .* at (\S+)", log.read_text())):
                if server.poll() is not None:
                    raise SystemExit(log.read_text())
                time.sleep(0.2)
            soak = Soak(ready[1], given.seed)
            peaks = asyncio.run(soak.run(server, given.clients, given.minutes * 60))
        finally:
            server.terminate()
    if not soak.counts["calls and objects checked"] or not soak.counts["replies with their own code"]:
        soak.faults.append("no reply held a call, or none its own code, so the checks had nothing to work on")
    report = dict(sorted(soak.counts.items())) | {"peak MB by quarter": list(map(round, peaks))}
    print(
        json.dumps(report | {"faults": len(soak.faults), "first faults": soak.faults[:20], "log": str(log)}, indent=2)
    )
    return bool(soak.faults)


if __name__ == "__main__":
    sys.exit(main())
