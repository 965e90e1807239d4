"""Every protocol passes numbers on with their digits, and reads schemas as the library does."""

import pytest
from server.serving import QUESTION, call, frames

NUMBERS = "[1.234567890123456789, 19.90, 1234567890123456789012345678901234567890123456789]"
SCHEMA = {
    "type": "object",
    "properties": {"amounts": {"type": "array", "required": True}, "note": {"type": "string", "nullable": True}},
}
FUNCTION = {"name": "pay", "parameters": SCHEMA}
CHAT = {"messages": QUESTION, "tools": [{"type": "function", "function": FUNCTION}]}
BODIES = {
    "/v1/chat/completions": CHAT,
    "/api/chat": CHAT,
    "/v1/responses": {"input": QUESTION, "tools": [{"type": "function", **FUNCTION}]},
    "/v1/messages": {"messages": QUESTION, "max_tokens": 999, "tools": [{"name": "pay", "input_schema": SCHEMA}]},
}


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("path", BODIES)
def test_numbers_keep_their_digits(serve, path, stream):
    server = serve(call("pay", amounts="@", note=None).replace('"@"', NUMBERS))
    response = server.http.post(path, json={"model": "m", "stream": stream, "withhold": False, **BODIES[path]})
    text = response.text
    if stream and path == "/v1/messages":
        text = "".join(frame.get("delta", {}).get("partial_json", "") for frame in frames(response))
    if stream and path == "/v1/chat/completions":
        calls = (each for frame in frames(response) for each in frame["choices"][0]["delta"].get("tool_calls", ()))
        text = "".join(each["function"].get("arguments", "") for each in calls)
    assert f'"amounts":{NUMBERS},"note":null'.replace(" ", "") in text.replace(" ", "").replace("\\", "")


def test_a_sample_as_a_schema_is_refused(serve):
    response = serve("{}").http.post("/api/chat", json={"messages": QUESTION, "format": {"vendor": "string"}})
    assert response.status_code == 400 and "sample of the data" in response.text
