"""No body gets a 5xx. Set FUZZ_SAMPLES higher to try every mutation."""

import copy
import os
import random

import pytest
from server.dialects import CHAT
from server.serving import QUESTION, TOOLS, WEATHER, call

JUNK = [
    None,
    True,
    -1,
    2**70,
    1e308,
    "",
    "\x00<|im_end|>",
    '"\\ud800"',
    '{"a": "\\ud800"}',
    [],
    [None],
    [[]],
    {},
    {"": {}},
    {"type": []},
]
SCHEMA = WEATHER["parameters"]
TEXT = [{"type": "text", "text": "a"}]
SAMPLING = {
    "temperature": 1,
    "top_k": 5,
    "top_p": 0.9,
    "seed": 1,
    "stop": ["x"],
    "logit_bias": {"1": 1},
    "repeat_penalty": 1.1,
}
OURS = {"tool_search": True, "reasoning_budget": 5, "chat_template_kwargs": {"enable_thinking": True}, "stream": True}
CUSTOM = {"name": "code", "format": {"type": "grammar", "syntax": "regex", "definition": "a+"}}
BODIES = {
    "/v1/chat/completions": SAMPLING | OURS | {
        "messages": [
            {"role": "system", "content": TEXT},
            {"role": "assistant", "reasoning": "b", "tool_calls": [
                {"id": "1", "function": {"name": "get_weather", "arguments": "{}"}},
                {"id": "2", "custom": {"name": "code", "input": "a"}},
            ]},
            {"role": "tool", "tool_call_id": "1", "content": "c"},
        ],
        "tools": [*TOOLS, {"type": "custom", "custom": CUSTOM}],
        "tool_choice": {"allowed_tools": {"mode": "auto", "tools": [{"function": {"name": "get_weather"}}]}},
        "response_format": {"type": "json_schema", "json_schema": {"schema": SCHEMA}},
        "top_logprobs": 1, "max_tokens": 90, "reasoning_effort": "low",
    },
    "/v1/completions": {"prompt": ["a"], "structured_outputs": {"regex": "a+"}, "logprobs": 1, "n_predict": 5},
    "/v1/responses": OURS | {
        "input": [
            {"type": "message", "role": "user", "content": TEXT},
            {"type": "reasoning", "summary": TEXT},
            {"type": "function_call", "call_id": "1", "namespace": "n", "name": "get_weather", "arguments": "{}"},
            {"type": "custom_tool_call", "call_id": "2", "name": "code", "input": "a"},
            {"type": "function_call_output", "call_id": "1", "output": TEXT},
        ],
        "tools": [{"type": "namespace", "name": "n", "tools": [WEATHER]}, {"type": "custom"} | CUSTOM],
        "tool_choice": {"mode": "required", "tools": [{"type": "function", "namespace": "n", "name": "get_weather"}]},
        "text": {"format": {"type": "json_object"}}, "reasoning": {"effort": "none"}, "max_output_tokens": 90,
    },
    "/v1/messages": OURS | {
        "system": TEXT,
        "messages": [
            {"role": "assistant", "content": [
                {"type": "thinking", "thinking": "a"},
                {"type": "tool_use", "id": "1", "name": "get_weather", "input": {"city": "a"}},
            ]},
            {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "1", "content": TEXT}, *TEXT]},
        ],
        "tools": [{"type": "custom", "name": "get_weather", "input_schema": SCHEMA}],
        "tool_choice": {"type": "tool", "name": "get_weather"},
        "thinking": {"type": "enabled", "budget_tokens": 9}, "output_config": {"format": {"schema": SCHEMA}},
    },
    "/api/chat": {
        "messages": [*QUESTION, {"role": "tool", "tool_name": "get_weather", "thinking": "a", "content": "b"}],
        "tools": TOOLS, "format": SCHEMA, "think": "low", "truncate": True, "options": {"num_predict": 90},
    },
    "/api/generate": {"prompt": "a", "raw": True, "format": "json", "logprobs": True, "options": SAMPLING},
    "/": {"inputs": "a", "stream": True, "parameters": {"details": True, "grammar": {"type": "json", "value": SCHEMA}}},
}  # fmt: skip


def places(value, path=()):
    for key, member in (
        value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    ):
        yield (*path, key)
        yield from places(member, (*path, key))


@pytest.mark.parametrize("path", BODIES)
def test_any_value_anywhere_is_answered_or_refused(serve, path):
    http = serve(call(city="Osaka"), context=2000).http
    assert http.post(path, json=BODIES[path]).status_code == 200
    mutations = [(place, junk) for place in places(BODIES[path]) for junk in JUNK]
    random.Random(0).shuffle(mutations)
    failed = []
    for (*parents, key), junk in mutations[: int(os.environ.get("FUZZ_SAMPLES", 100))]:
        holder = body = copy.deepcopy(BODIES[path])
        for parent in parents:
            holder = holder[parent]
        holder[key] = junk
        response = http.post(path, json=body)
        if response.status_code >= 500 or "failed" in response.text[-400:].replace("response.failed", ""):
            failed.append((*parents, key, junk, response.text[-200:]))
    assert not failed, "\n".join(map(str, failed))


def test_a_huge_logit_bias_is_refused(serve):
    assert "logit_bias" in CHAT.message(CHAT.post(serve().http, logit_bias={"1": 1e308}).json())


def test_forced_text_may_spell_a_control_token(serve):
    assert CHAT.ask(serve().http, tools=[], guided_choice=["a<|im_end|>"])[1] == "a<|im_end|>"


def test_a_field_with_no_name_does_not_break_the_header(serve):
    assert CHAT.post(serve("Hi").http, **{"0": [], "": []}).headers["x-yobu-skipped"] == "0, (empty)"
