"""The same question in each protocol with tools, and each one's reply read back into one form."""

import json
from collections.abc import Callable
from dataclasses import dataclass

import pytest
from server.serving import QUESTION, TOOLS, WEATHER, frames


@dataclass(frozen=True)
class Dialect:
    path: str
    body: dict
    limit: Callable  # tokens -> the fields that set the limit
    whole: Callable  # the JSON reply -> (reasoning, text, [(name, arguments)], finish)
    joined: Callable  # the frames -> the same
    message: Callable  # an error's JSON -> its message, provided that it has this protocol's shape

    def post(self, http, stream=False, headers=None, **more):
        return http.post(self.path, json=self.body | {"stream": stream} | more, headers=headers)

    def ask(self, http, stream=False, **more):
        response = self.post(http, stream, **more)
        assert response.status_code == 200, response.text
        return self.joined(frames(response)) if stream else self.whole(response.json())


def _join(parts, key):
    return "".join(part.get(key) or "" for part in parts)


def _chat(choices, key):
    parts, calls = [choice[key] for choice in choices], []
    for function in (each["function"] for part in parts for each in part.get("tool_calls", [])):
        calls += [[function["name"], ""]] if "name" in function else []
        calls[-1][1] += function["arguments"]
    calls = [(name, json.loads(text)) for name, text in calls]
    return _join(parts, "reasoning_content"), _join(parts, "content"), calls, choices[-1]["finish_reason"]


def _responses(response):
    def texts(kind):
        return _join((part for item in response["output"] if item["type"] == kind for part in item["content"]), "text")

    calls = [(item["name"], json.loads(item["arguments"])) for item in response["output"] if "call_id" in item]
    return texts("reasoning"), texts("message"), calls, response["status"]


def _responses_joined(events):
    assert [event["sequence_number"] for event in events] == list(range(len(events)))
    output = []
    for event in events:
        if event["type"] == "response.output_item.added":
            output.append(event["item"])
        elif event["type"] == "response.content_part.added":
            output[event["output_index"]]["content"].append(event["part"])
        elif event["type"].endswith("_text.delta"):
            output[event["output_index"]]["content"][event["content_index"]]["text"] += event["delta"]
        elif event["type"].endswith("arguments.delta"):
            output[event["output_index"]]["arguments"] += event["delta"]
    final = events[-1]["response"]
    assert [event["item"] for event in events if event["type"] == "response.output_item.done"] == final["output"]
    return _responses({"output": output, "status": final["status"]})


def _anthropic(message):
    blocks = message["content"]
    calls = [(block["name"], block["input"]) for block in blocks if block["type"] == "tool_use"]
    return _join(blocks, "thinking"), _join(blocks, "text"), calls, message["stop_reason"]


def _anthropic_joined(events):
    blocks = [event["content_block"] for event in events if event["type"] == "content_block_start"]
    assert [event["index"] for event in events if event["type"] == "content_block_stop"] == list(range(len(blocks)))
    for index, block in enumerate(blocks):
        deltas = [
            event["delta"] for event in events if event["type"] == "content_block_delta" and event["index"] == index
        ]
        block |= (
            {"input": json.loads(_join(deltas, "partial_json"))}
            if "input" in block
            else {block["type"]: _join(deltas, block["type"])}
        )
    return _anthropic({"content": blocks} | events[-2]["delta"])


def _ollama(lines):
    parts = [line["message"] for line in lines]
    calls = [
        (each["function"]["name"], each["function"]["arguments"])
        for part in parts
        for each in part.get("tool_calls", [])
    ]
    return _join(parts, "thinking"), _join(parts, "content"), calls, lines[-1]["done_reason"]


def _openai_message(body):
    assert body["error"].keys() == {"message", "type", "param", "code"}
    return body["error"]["message"]


def _anthropic_message(body):
    assert body["type"] == "error" and body["error"].keys() == {"type", "message"}
    return body["error"]["message"]


def _ollama_message(body):
    assert body.keys() == {"error"} and isinstance(body["error"], str)
    return body["error"]


CHAT = Dialect(
    "/v1/chat/completions",
    {"messages": QUESTION, "tools": TOOLS},
    lambda tokens: {"max_tokens": tokens},
    lambda reply: _chat(reply["choices"], "message"),
    lambda chunks: _chat([chunk["choices"][0] for chunk in chunks], "delta"),
    _openai_message,
)
RESPONSES = Dialect(
    "/v1/responses",
    {"input": QUESTION, "tools": [{"type": "function", **WEATHER}]},
    lambda tokens: {"max_output_tokens": tokens},
    _responses,
    _responses_joined,
    _openai_message,
)
ANTHROPIC = Dialect(
    "/v1/messages",
    {
        "messages": QUESTION,
        "tools": [
            {"name": "get_weather", "description": WEATHER["description"], "input_schema": WEATHER["parameters"]}
        ],
    },
    lambda tokens: {"max_tokens": tokens},
    _anthropic,
    _anthropic_joined,
    _anthropic_message,
)
OLLAMA = Dialect(
    "/api/chat",
    {"messages": QUESTION, "tools": TOOLS},
    lambda tokens: {"options": {"num_predict": tokens}},
    lambda reply: _ollama([reply]),
    _ollama,
    _ollama_message,
)
each_dialect = pytest.mark.parametrize(
    "dialect", [CHAT, RESPONSES, ANTHROPIC, OLLAMA], ids=lambda dialect: dialect.path
)
