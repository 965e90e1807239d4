"""What holds in every protocol, and what is particular to each."""

import json
import re

import ollama
import openai
import pytest
from server.dialects import ANTHROPIC, CHAT, OLLAMA, RESPONSES, each_dialect
from server.serving import QUESTION, THINKING, WEATHER, call, frames

AWKWARD = 'Line\u2028break\x85 "quoted" \\ <b>\x1b[31m 🌧 ' + "long " * 20
SCRIPT = f"<think>\nTwo cities.\n</think>\n\nOne\u2028moment.\n{call(city=AWKWARD)}\n{call(city='京都')}"


@each_dialect
def test_a_joined_stream_equals_the_whole_reply_wherever_it_is_cut(serve, dialect):
    http = serve(SCRIPT, **THINKING).http
    reasoning, text, calls, _ = whole = dialect.ask(http)
    assert (reasoning.strip(), text.strip()) == ("Two cities.", "One\u2028moment.")
    assert calls == [("get_weather", {"city": AWKWARD}), ("get_weather", {"city": "京都"})]
    assert dialect.ask(http, stream=True) == whole
    counts = set()
    for limit in (1, 8, 21, 60, 150, len(SCRIPT.encode()) - 35):
        cut = dialect.ask(http, **dialect.limit(limit))
        assert dialect.ask(http, stream=True, **dialect.limit(limit)) == cut
        assert cut[2] == calls[: len(cut[2])] and cut[3] in ("length", "incomplete", "max_tokens")
        counts.add(len(cut[2]))
    assert counts == {0, 1}


@each_dialect
def test_unknown_fields_are_named_in_a_header(serve, dialect):
    http = serve("Hi").http
    for stream in (False, True):
        response = dialect.post(http, stream, **{"user": "me", "合\r\nX: 1": 1, "absent": None})
        assert response.headers["x-yobu-skipped"] == "user, %E5%90%88%0D%0AX:%201"
    assert "x-yobu-skipped" not in dialect.post(http).headers
    assert (
        dialect.post(http, **{f"field{n}": n for n in range(1000)}).headers["x-yobu-skipped"].endswith("field29, +970")
    )


@each_dialect
@pytest.mark.parametrize("stream", [False, True])
def test_a_mistake_is_a_400_in_the_protocols_own_shape(serve, dialect, stream):
    served = serve("Hi")
    response = dialect.post(served.http, stream, tools=dialect.body["tools"] * 2)
    assert response.status_code == 400 and "get_weather" in dialect.message(response.json())
    assert "tools" in dialect.message(dialect.post(served.http, stream, tools="all").json())
    assert served.prompts == []


@each_dialect
def test_an_engine_failure_ends_the_reply_with_an_error(serve, dialect):
    served = serve("Hi")
    served.model.generator.engine.forward = lambda batch: 1 / 0
    whole, streamed = dialect.post(served.http), dialect.post(served.http, stream=True)
    assert whole.status_code == 500 and "ZeroDivisionError" in dialect.message(whole.json())
    assert "ZeroDivisionError" in dialect.message(frames(streamed)[-1])


@each_dialect
def test_a_request_can_switch_tool_search_off(serve, dialect):
    http = serve("Hi", context=200_000).http
    tools = [json.loads(json.dumps(dialect.body["tools"][0]).replace("get_weather", f"tool_{n}")) for n in range(400)]
    assert len(dialect.post(http, tools=tools, tool_search=False).json()["tools_shown"]) == 400
    assert len(dialect.post(http, tools=tools).json()["tools_shown"]) < 400


@pytest.mark.parametrize(
    ("path", "body", "named"),
    [
        (CHAT.path, CHAT.body | {"n": 2}, "honour n,"),
        (CHAT.path, CHAT.body | {"chat_template": "{{ 1 }}"}, "chat_template"),
        (CHAT.path, CHAT.body | {"structured_outputs": {"structural_tag": "{}"}}, "structural_tag"),
        (CHAT.path, CHAT.body | {"grammar": 'root ::= "a"', "json_schema": {}}, "only one"),
        (CHAT.path, {"messages": [{"role": "user", "content": [{"type": "image_url", "image_url": {}}]}]}, "image_url"),
        (RESPONSES.path, RESPONSES.body | {"background": True}, "background"),
        (ANTHROPIC.path, {"messages": [*QUESTION, {"role": "assistant", "content": "{"}]}, "prefill"),
        (OLLAMA.path, OLLAMA.body | {"options": {"mirostat": 2}}, "options.mirostat"),
        (OLLAMA.path, {"messages": [{"role": "user", "images": ["AAAA"]}]}, "images"),
        ("/api/generate", {"prompt": "a", "suffix": "b"}, "suffix"),
        ("/v1/completions", {"prompt": ["a", "b"]}, "several prompts"),
        ("/generate", {"inputs": "a", "parameters": {"truncate": 5}}, "parameters.truncate"),
    ],
)
def test_an_option_that_cannot_be_honoured_is_refused_by_name(serve, path, body, named):
    response = serve("Hi").http.post(path, json=body)
    assert response.status_code == (422 if path == "/generate" else 400) and named in response.text


def test_overflow_is_worded_as_each_agent_expects(serve):
    http, long = serve("Hi", context=1000).http, [{"role": "user", "content": "a" * 2000}]
    error = CHAT.post(http, stream=True, messages=long).json()["error"]
    assert error["code"] == "context_length_exceeded"
    assert error["message"].startswith("This model's maximum context length is 1000 tokens")
    counted = http.post("/v1/messages/count_tokens", json=ANTHROPIC.body | {"messages": long}).json()["input_tokens"]
    message = ANTHROPIC.message(ANTHROPIC.post(http, stream=True, messages=long).json())
    assert message == f"prompt is too long: {counted} tokens > 1000 maximum"
    assert RESPONSES.post(http, input=long).status_code == 400
    created, failed = frames(RESPONSES.post(http, stream=True, input=long))
    assert (created["type"], failed["type"]) == ("response.created", "response.failed")
    assert failed["response"]["error"]["code"] == "context_length_exceeded"


def test_history_is_dropped_only_on_request_and_the_reply_says_so(serve):
    http = serve("Hi", context=1500).http
    long = [{"role": "user", "content": "a" * 2000}, {"role": "assistant", "content": "Yes."}, *QUESTION]
    assert OLLAMA.post(http, messages=long).status_code == 400
    assert OLLAMA.post(http, messages=long, truncate=True).json()["dropped_messages"] == 2
    assert RESPONSES.post(http, input=long, truncation="auto").json()["dropped_messages"] == 2


@pytest.mark.parametrize(
    ("choice", "expected"),
    [
        ("auto", ["get_weather"]),
        ("none", []),
        ({"type": "function", "function": {"name": "ring"}}, ["ring"]),
        (
            {
                "type": "allowed_tools",
                "allowed_tools": {"mode": "required", "tools": [{"type": "function", "function": {"name": "ring"}}]},
            },
            ["ring"],
        ),
    ],
)
def test_chat_tool_choice(serve, choice, expected):
    tools = [*CHAT.body["tools"], {"type": "function", "function": {"name": "ring"}}]
    calls = CHAT.ask(serve(call(city="Osaka")).http, tools=tools, tool_choice=choice)[2]
    assert [name for name, _ in calls] == expected


def test_anthropic_tool_choice(serve):
    assert len(ANTHROPIC.ask(serve("No.").http, tool_choice={"type": "any"})[2]) == 1
    http = serve(f"{call(city='A')}\n{call(city='B')}").http
    one = {"type": "tool", "name": "get_weather", "disable_parallel_tool_use": True}
    assert ANTHROPIC.ask(http, tool_choice=one)[2] == [("get_weather", {"city": "A"})]


def test_legacy_functions_are_answered_in_kind(serve):
    served = serve(f"{call(city='A')}\n{call(city='B')}")
    create = openai.OpenAI(base_url=f"{served.url}/v1", api_key="-").chat.completions
    whole = create.create(model="m", messages=QUESTION, functions=[WEATHER]).choices[0]
    history = [*QUESTION, whole.message, {"role": "function", "name": "get_weather", "content": "wet-1"}]
    with create.stream(
        model="m", messages=history, functions=[WEATHER], function_call={"name": "get_weather"}
    ) as events:
        joined = events.get_final_completion().choices[0]
    for choice in (whole, joined):
        assert (choice.finish_reason, choice.message.tool_calls) == ("function_call", None)
        assert choice.message.function_call.arguments == '{"city": "A"}'
    assert "wet-1" in served.prompts[1]


@pytest.mark.parametrize("path", [CHAT.path, "/v1/completions"])
@pytest.mark.parametrize(
    ("constraint", "expected"),
    [
        ({"grammar": 'root ::= "yes" | "yeah"'}, "yes|yeah"),
        ({"json_schema": {"const": [7]}}, r"\[7\]"),
        ({"response_format": {"type": "json_object", "schema": {"const": [7]}}}, r"\[7\]"),
        ({"response_format": {"type": "json_object"}}, r"\{\s*\}"),
        ({"structured_outputs": {"choice": ["a.b (c)"]}}, r"a\.b \(c\)"),
        ({"guided_regex": "x{3}"}, "xxx"),
    ],
)
def test_constraints_on_the_text(serve, path, constraint, expected):
    body = {"messages": QUESTION} if path == CHAT.path else {"prompt": "Say:"}
    (choice,) = serve("{}").http.post(path, json=body | constraint).json()["choices"]
    assert re.fullmatch(expected, choice.get("text") or choice["message"]["content"])


def test_logprobs_and_usage(serve):
    client = openai.OpenAI(base_url=f"{serve('aé').url}/v1", api_key="-")
    asked = {"model": "m", "messages": QUESTION, "logprobs": True, "top_logprobs": 2}
    whole = client.chat.completions.create(**asked)
    with client.chat.completions.stream(**asked, stream_options={"include_usage": True}) as events:
        joined = events.get_final_completion()
    entries = whole.choices[0].logprobs.content
    assert [entry.bytes for entry in entries] == [[0x61], [0xC3], [0xA9]]
    assert all(-0.01 < entry.logprob <= 0 and entry.top_logprobs[1].logprob < -20 for entry in entries)
    assert joined.choices[0].logprobs.content == entries
    assert joined.usage.prompt_tokens_details.cached_tokens >= whole.usage.prompt_tokens - 1 > 0
    plain = client.completions.create(model="m", prompt="Say:", logprobs=1).choices[0]
    assert (plain.text, plain.logprobs.text_offset[:2]) == ("aé", [4, 5])


def test_raw_prompts_reach_the_model_as_they_are(serve):
    served, prompt = serve("one two STOP three"), "<|im_start|>Count:"
    client = openai.OpenAI(base_url=f"{served.url}/v1", api_key="-")
    chunks = client.completions.create(model="m", prompt=[prompt], stop="STOP", echo=True, stream=True)
    assert "".join(chunk.choices[0].text for chunk in chunks) == f"{prompt}one two "
    assert ollama.Client(served.url).generate("m", prompt, raw=True, options={"num_predict": 3}).response == "one"
    body = {"inputs": prompt, "parameters": {"max_new_tokens": 3, "temperature": 0.001, "do_sample": False}}
    assert served.http.post("/", json=body).json() == [{"generated_text": "one"}]
    assert served.http.post("/generate", json=body).json() == {"generated_text": "one"}
    lines = frames(served.http.post("/generate_stream", json=body))
    assert [(line["token"]["text"], line["generated_text"]) for line in lines] == [
        ("o", None),
        ("n", None),
        ("e", "one"),
    ]
    assert served.prompts == [prompt] * 5


@pytest.mark.parametrize("stop", [[], ["大阪 x"], ["阪 b"]])
def test_tgi_gives_each_token_its_own_text(serve, stop):
    served, text = serve("go to 大阪 by rail"), "go to 大阪 by rail"
    body = {"inputs": f"Repeat: {text}. Again: ", "parameters": {"details": True, "stop": stop}}  # so it is drafted
    whole = served.http.post("/generate", json=body).json()
    tokens = [line["token"] for line in frames(served.http.post("/generate_stream", json=body))]
    assert tokens == whole["details"]["tokens"] and len(tokens) == whole["details"]["generated_tokens"]
    assert (
        "".join(token["text"] for token in tokens)
        == whole["generated_text"]
        == ("go to 大" if "阪 b" in stop else text)
    )
    assert [token["text"] for token in tokens[:9]] == [*"go to ", "", "", "大"]
    assert [token["id"] for token in tokens[:5]] == served.model.format.vocabulary.encode("go to")


def test_an_item_stands_in_a_conversation_only_once(serve):
    http = serve("Hi").http
    reference = {"id": RESPONSES.post(http).json()["output"][0]["id"]}
    assert RESPONSES.post(http, input=[reference, *QUESTION]).status_code == 200
    assert "twice" in RESPONSES.post(http, input=[reference, reference, *QUESTION]).text


def test_what_codex_sends(serve):
    patch = "*** Begin Patch\n*** End Patch"
    served = serve(f"{call('mcp__sky__get_weather', city='A')}\n{call('apply_patch', input=patch)}", "Done.")
    tools = [
        {"type": "namespace", "name": "mcp__sky__", "description": "Sky.", "tools": [{"type": "function", **WEATHER}]},
        {
            "type": "custom",
            "name": "apply_patch",
            "format": {"type": "grammar", "syntax": "lark", "definition": "start: /.+/"},
        },
        {"type": "web_search"},
    ]
    first = RESPONSES.post(served.http, stream=True, tools=tools, store=False, instructions="Be brief.")
    assert first.headers["x-yobu-skipped"] == "grammar:apply_patch, tool:web_search"
    weather, custom = items = [event["item"] for event in frames(first) if event["type"] == "response.output_item.done"]
    assert (weather["type"], weather["namespace"], weather["name"]) == ("function_call", "mcp__sky__", "get_weather")
    assert (custom["type"], custom["input"]) == ("custom_tool_call", patch)
    results = [
        {"type": f"{item['type']}_output", "call_id": item["call_id"], "output": f"out-{n}"}
        for n, item in enumerate(items)
    ]
    assert RESPONSES.ask(served.http, tools=tools, input=[*QUESTION, *items, *results])[1] == "Done."
    assert re.search(r"Osaka.*mcp__sky__get_weather.*Begin Patch.*out-0.*out-1", served.prompts[1], re.DOTALL)
    assert served.http.get(f"/v1/responses/{frames(first)[0]['response']['id']}").status_code == 404


def test_a_custom_tool_in_chat_follows_its_regex(serve):
    served = serve(call("code", input="12x"))
    grammar = {"type": "grammar", "grammar": {"syntax": "regex", "definition": "[0-9]{3}"}}
    reply = CHAT.post(served.http, tools=[{"type": "custom", "custom": {"name": "code", "format": grammar}}]).json()
    (made,) = reply["choices"][0]["message"]["tool_calls"]
    assert made["type"] == "custom" and re.fullmatch(r"12\d", made["custom"]["input"])


def test_what_claude_code_sends(serve):
    served = serve("Fine.")
    use = {"type": "tool_use", "id": "toolu_1", "name": "get_weather", "input": {"city": "A"}}
    result = {
        "type": "tool_result",
        "tool_use_id": "toolu_1",
        "is_error": True,
        "content": [{"type": "text", "text": "offline"}],
    }
    messages = [
        *QUESTION,
        {"role": "assistant", "content": [{"type": "thinking", "thinking": "Hm.", "signature": "x"}, use]},
        {
            "role": "user",
            "content": [result, {"type": "text", "text": "Go on.", "cache_control": {"type": "ephemeral"}}],
        },
        {"role": "system", "content": "A reminder."},
    ]
    for volatile in "ab":
        system = [
            {"type": "text", "text": f"x-anthropic-billing-header: cch={volatile};"},
            {"type": "text", "text": "You code."},
        ]
        tools = [*ANTHROPIC.body["tools"], {"type": "web_search_20250305", "name": "web_search"}]
        body = {
            "system": system,
            "messages": messages,
            "tools": tools,
            "max_tokens": 32000,
            "thinking": {"type": "adaptive"},
        }
        response = served.http.post("/v1/messages?beta=true", json=body)
        assert response.headers["x-yobu-skipped"] == "tool:web_search_20250305"
    assert served.prompts[0] == served.prompts[1] and "billing" not in served.prompts[0]
    assert re.search(r"You code\..*Osaka.*Error: offline.*Go on\..*A reminder\.", served.prompts[0], re.DOTALL)


def test_schemas_as_ollamas_clients_write_them(serve):
    def find(crate: int | str, note: str | None = None) -> str:
        """Find a crate."""

    served = serve(call("find", crate=7))
    (made,) = ollama.Client(served.url).chat("m", QUESTION, tools=[find]).message.tool_calls
    assert made.function.arguments == {"crate": 7}
    from_go = {
        "type": "",
        "required": None,
        "properties": {"crate": {"type": "integer", "enum": None, "description": ""}},
    }
    assert OLLAMA.ask(served.http, tools=[{"function": {"name": "find", "parameters": from_go}}])[2] == [
        ("find", {"crate": 7})
    ]


def test_ollamas_heartbeat(serve):
    http = serve().http
    assert http.head("/").status_code == 200
    assert http.get("/", headers={"Accept": "application/json"}).text == "Ollama is running"
    assert re.fullmatch(r"\d+\.\d+\.\d+", http.get("/api/version").json()["version"])
    assert http.get("/info").json()["max_total_tokens"] == 4096
