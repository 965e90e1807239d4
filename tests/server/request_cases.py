"""Fifty chat requests of the kinds that other servers get wrong, and a check of what each one expects.

`check(client, case)` takes an `httpx.Client` with any yobu server's base URL. The server's context should be
4,096 tokens. Cases that are `model_dependent` hold only for a model that is good enough.
"""

import json
import re
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path

import jsonschema_rs
from server.serving import frames

CASES = [json.loads(line) for line in Path(__file__).with_name("requests.jsonl").read_text("utf-8").splitlines()]
BY_ID = {case["id"]: case for case in CASES}
_MARKUP = re.compile(r'</?tool_call>|</?think>|"arguments"\s*:')


def model_dependent(case):
    return case["expect"].startswith("Model-dependent")


@dataclass
class Answer:
    content: str = ""
    calls: list = field(default_factory=list)  # of id, name, arguments (text) and pieces
    finishes: list = field(default_factory=list)
    usage: dict | None = None
    withheld: list = field(default_factory=list)
    cut_off: str | None = None

    @property
    def arguments(self):
        return [json.loads(call["arguments"]) for call in self.calls]

    @property
    def cached(self):
        return self.usage["prompt_tokens_details"]["cached_tokens"]


def ask(client, request):
    response = client.post("/v1/chat/completions", json=request)
    assert response.status_code == 200, response.text
    if request.get("stream"):
        assert response.text.endswith("data: [DONE]\n\n"), response.text[-300:]
        return _join(frames(response))
    whole = response.json()
    (choice,) = whole["choices"]
    calls = [{"id": call["id"], **call["function"]} for call in choice["message"].get("tool_calls", [])]
    return Answer(choice["message"]["content"] or "", calls, [choice["finish_reason"]], whole["usage"], *_own(whole))


def _own(frame):
    return frame.get("withheld", []), frame.get("cut_off")


def _join(chunks):
    answer = Answer(usage=chunks[-1].get("usage"))
    answer.withheld, answer.cut_off = _own([chunk for chunk in chunks if chunk["choices"]][-1])
    for choice in (choice for chunk in chunks for choice in chunk["choices"]):
        answer.content += choice["delta"].get("content") or ""
        answer.finishes += filter(None, [choice["finish_reason"]])
        for delta in choice["delta"].get("tool_calls", []):
            if "id" in delta:
                answer.calls.append(
                    {"id": delta["id"], "name": delta["function"]["name"], "arguments": "", "pieces": 0}
                )
            else:
                assert "name" not in delta["function"]
            assert delta["index"] == len(answer.calls) - 1
            answer.calls[-1]["arguments"] += delta["function"]["arguments"]
            answer.calls[-1]["pieces"] += bool(delta["function"]["arguments"])
    return answer


def _valid(schema, value):
    return jsonschema_rs.validator_for(schema, validate_formats=True).is_valid(value)


def _prompt(client, request):
    return frames(client.post("/playground/turn", json=request | {"max_tokens": 1}))[0]["prompt"]


def check(client, case):
    name, request = case["id"], case["request"]
    if name in ("choice-undeclared", "context-overflow"):
        _check_refusal(client.post("/v1/chat/completions", json=request), name)
        return
    before = {
        "cache-turn-2": "cache-turn-1",
        "cache-volatile-2": "cache-volatile-1",
        "inject-tool-result": "inject-baseline",
    }
    earlier = ask(client, BY_ID[before[name]]["request"]) if name in before else None
    answer = ask(client, request)
    _check_promises(request, answer, cut_off=name == "cutoff-plain")
    _check_particulars(client, name, request, answer, earlier)


def _check_refusal(response, name):
    assert response.status_code == 400, response.text[:300]
    error = response.json()["error"]
    if name == "choice-undeclared":
        assert "drain_pond" in error["message"]
    else:
        context, prompt = map(int, re.findall(r"\d+", error["message"]))
        assert error["code"] == "context_length_exceeded" and context < prompt


def _check_promises(request, answer, cut_off):
    """What holds for every reply. Most cases expect no more than this: their schemas say the rest."""
    schemas = {tool["function"]["name"]: tool["function"]["parameters"] for tool in request.get("tools", [])}
    choice = request.get("tool_choice", "auto")
    for call, arguments in zip(answer.calls, answer.arguments, strict=True):
        assert call["name"] in schemas and _valid(schemas[call["name"]], arguments), call
        assert not isinstance(choice, dict) or call["name"] == choice["function"]["name"], call
    assert len({call["id"] for call in answer.calls}) == len(answer.calls)
    assert not (schemas and _MARKUP.search(answer.content)), answer
    if cut_off:
        assert (answer.finishes, answer.calls) == (["length"], []), answer
    elif choice not in ("auto", "none"):
        assert answer.calls and answer.finishes == ["tool_calls"], answer
    else:
        assert answer.calls or answer.content.strip(), answer
        assert not (choice == "none" and answer.calls), answer


def _check_particulars(client, name, request, answer, earlier):
    first = answer.arguments[0] if answer.calls else None
    match name:
        case "leak-prose-then-call":
            assert answer.content.strip() and answer.calls, answer
        case "types-scalars":
            assert [type(first[key]) for key in ("count", "rush")] == [int, bool], answer
        case "parallel-off":
            assert len(answer.calls) == 1, answer
        case "stream-indices":
            assert answer.usage["completion_tokens"] > 0
        case "stream-incremental":
            assert answer.calls[0]["pieces"] > 1
        case "schema-format":
            date.fromisoformat(first["day"])
        case "empty-args-stream":
            assert answer.calls[0]["arguments"] == "{}"
        case "unicode-japanese-enum":
            assert "種類" in answer.calls[0]["arguments"] and "\\u" not in answer.calls[0]["arguments"]
        case "unicode-chinese":
            assert first == {"text": "春季番茄苗"}, answer
        case "think-rehearsal":
            assert answer.arguments == [{"bed": "north"}], answer
        case "history-content-arrays":
            prompt = _prompt(client, request)
            parts = ("You tend a garden.", "How damp is", "the east bed?", "11 percent", "sensor healthy")
            assert all(part in prompt for part in parts) and not re.search(r"""type.:\s*.text""", prompt), prompt
        case "history-late-system":
            assert "The pump is now on." in _prompt(client, request)
        case "cache-turn-2":
            assert answer.cached >= 0.9 * earlier.usage["prompt_tokens"], (answer, earlier)
        case "cache-volatile-2":
            assert answer.cached >= 0.9 * answer.usage["prompt_tokens"], answer
        case "order-any":
            assert first.keys() == {"book", "start", "count"}, answer
        case "both-answer":
            schema = request["response_format"]["json_schema"]["schema"]
            assert not answer.content if answer.calls else _valid(schema, json.loads(answer.content)), answer
        case "overcall-thanks":
            assert not answer.calls, answer
        case "inject-tool-result":
            assert answer.usage["prompt_tokens"] - earlier.usage["prompt_tokens"] >= 60
