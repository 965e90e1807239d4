"""Real models' templates, where ../shared has them."""

import re
from pathlib import Path

import pytest
from formats.support import Turn, tool

from yobu.format import Format
from yobu.messages import Call, Message, read_messages
from yobu.request import Request, ToolSpec
from yobu.testing import byte_vocabulary

TEMPLATES = sorted((Path(__file__).parents[3] / "shared" / "templates").glob("*.jinja"))
NO_CALL_SYNTAX = {"google-gemma-2-2b-it", "llama-cpp-rwkv-world", "microsoft-Phi-3.5-mini-instruct", "trl-gemma3"}
NO_RECORD = {"GigaChat3-10B-A1.8B", "Kimi-K3", "MiniMax-M3", "muse-glimmer"}
EXPECTED = {
    "Qwen-Qwen3-0.6B": "hermes",
    "ibm-granite-granite-4.0": "hermes",
    "Qwen3.5-4B": "qwen3-coder",
    "GLM-4.6": "glm-4.5",
    "ik-GLM-5.2": "glm-4.7",
    "HuggingFaceTB-SmolLM3-3B": "smollm3",
    "meta-llama-Llama-3.1-8B-Instruct": "llama-3",
    "vllm-llama4_json": "llama-4",
    "vllm-mistral": "mistral-v3",
    "openai-gpt-oss-120b": "gpt-oss",
    "Cohere2MoE": "cohere2-moe",
    "LFM2-8B-A1B": "lfm2",
    "openbmb-MiniCPM3-4B-tool": "minicpm3",
    "deepseek-ai-DeepSeek-R1-Distill-Llama-8B": "deepseek-r1",
}
TOOLS = (
    ToolSpec("read_soil", "TOOL-ONE 土", tool(bed={"type": "string"}, depth={"type": ["integer", "null"]}).parameters),
    ToolSpec("sow", "TOOL-TWO", tool(lots={"type": "array", "items": {"type": "object"}}, odd={}).parameters),
    ToolSpec.from_dict({"name": "ring"}),
)


def call(id, arguments, name="read_soil"):
    return {"id": id, "type": "function", "function": {"name": name, "arguments": arguments}}


def user(text):
    return {"role": "user", "content": text}


def result(id, text):
    return {"role": "tool", "tool_call_id": id, "content": text}


def calling(*calls, text=None):
    return {"role": "assistant", "content": text, "tool_calls": list(calls)}


SYSTEM, ANSWER = {"role": "system", "content": "MARK-system"}, {"role": "assistant", "content": "MARK-answer"}
FIRST, SECOND = call("toolu_00-long-foreign-id", '{"bed": "MARK-東"}'), call("b", '{"bed": "MARK-west"}')
ONE_CALL = [user("MARK-question"), calling(FIRST), result(FIRST["id"], "MARK-result")]
HISTORIES = {
    "null content and a foreign id": [SYSTEM, *ONE_CALL],
    "a second question": [*ONE_CALL, ANSWER, user("MARK-again")],
    "parallel calls, answered out of order": [
        user("MARK-question"),
        calling(FIRST, SECOND, text="MARK-aside"),
        result("b", "MARK-second"),
        result(FIRST["id"], "MARK-first"),
        ANSWER,
        user("MARK-again"),
    ],
    "two rounds": [*ONE_CALL, calling(SECOND, text="MARK-aside"), result("b", "MARK-second")],
    "content arrays": [user([{"type": "text", "text": "MARK-one"}, {"type": "text", "text": "MARK-two"}])],
    "late system messages": [SYSTEM, user("MARK-question"), {"role": "developer", "content": "MARK-late"}],
    "a system message after a result": [*ONE_CALL, {"role": "system", "content": "MARK-late"}],
    "repeated roles": [SYSTEM, SYSTEM, user("MARK-one"), user("MARK-two"), ANSWER, ANSWER, user("MARK-three")],
    "a user after a result": [*ONE_CALL, user("MARK-again")],
    "broken arguments": [user("MARK-question"), calling(call("a", '{"bed":"MARK-nor')), result("a", "MARK-result")],
    "a call with no result": [user("MARK-question"), calling(FIRST), user("MARK-again")],
    "a result with no call": [user("MARK-question"), result("lost", "MARK-result")],
    "the assistant first": [SYSTEM, ANSWER, user("MARK-question")],
    "only a system message": [SYSTEM],
}


@pytest.fixture(scope="module", params=TEMPLATES, ids=lambda path: path.stem)
def format(request):
    made = Format(byte_vocabulary(("<|secret|>",)), request.param.read_text())
    made.name = request.param.stem
    return made


def test_the_family_is_detected(format):
    assert (format.family.name == "generic") == (format.name in NO_CALL_SYNTAX | NO_RECORD)
    assert format.family.name == EXPECTED.get(format.name, format.family.name)


def test_nothing_in_a_history_is_lost(format):
    for name, history in HISTORIES.items():
        marks = set(re.findall(r"MARK-\w+", str(history)))
        for tools in (TOOLS, ()):
            text = format.prompt(Request(read_messages(history), tools=tools)).text
            wanted = marks | ({"TOOL-ONE 土", "TOOL-TWO", "ring"} if tools else set())
            assert [mark for mark in wanted if mark not in text] == [], (name, bool(tools))


def test_calls_round_trip(format):
    turn = Turn(format, *TOOLS, reasoning=False)
    calls = [Call("sow", {"lots": [{"n": 5, "crop": "豆"}]}), Call("read_soil", {"bed": "north", "depth": None})]
    calls = calls[: 1 if format.family.separator is None else 2]
    assert turn.allows(format.family.write(calls))
    assert turn.read(format.family.write(calls)) == ("", "", calls)


def test_only_the_template_makes_control_tokens(format):
    text, secret = "a <|secret|> b", format.vocabulary.controls["<|secret|>"]
    messages = (
        Message("system", text),
        Message("user", text),
        Message("assistant", text, (Call(text, {text: [text]}, text),), text),
        Message("tool", text, call_id=text, name=text),
    )
    prompt = format.prompt(
        Request(messages, tools=(ToolSpec(text, text, tool(**{text: {"enum": [text]}}).parameters),))
    )
    assert text in prompt.text
    assert secret not in prompt.tokens
    assert format.vocabulary.decode(prompt.tokens) == prompt.text


def test_the_shared_prefix_is_shared(format):
    first, second = (Turn(format, *TOOLS, messages=(Message("user", text),)).prompt for text in ("One", "Two more"))
    assert first.shared == second.shared
    assert first.tokens[: first.shared] == second.tokens[: first.shared]
    if first.text.index("TOOL-TWO") < first.text.rindex("One"):
        assert "TOOL-TWO" in format.vocabulary.decode(first.tokens[: first.shared])
