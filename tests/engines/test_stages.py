"""Turns through an upstream that takes no Lark."""

import pytest
from engines.weights import CHATML

from yobu.errors import GenerationError, RequestError
from yobu.events import CallEnd, CallStart
from yobu.messages import Call
from yobu.schema.loosening import ever_looser
from yobu.syntax.families import FAMILIES

CITY = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
TOOLS = [{"name": "get_weather", "parameters": CITY}, {"name": "get_time", "parameters": CITY}]
OSAKA, SEOUL = Call("get_weather", {"city": "大阪"}), Call("get_time", {"city": "Seoul"})
HERMES = FAMILIES["hermes"]
THINKS = {"format": "hermes", "chat_template": CHATML + "{# </think> #}"}


def schemas(server):
    return [body.get("structured_outputs", {}).get("json") for body in server.bodies]


@pytest.mark.parametrize("name", FAMILIES)
def test_every_family_calls_in_its_own_syntax_and_is_corrected_in_json(name, upstream, connect):
    family = FAMILIES[name]
    calls = (OSAKA,) if family.separator is None else (OSAKA, SEOUL)
    server = upstream(family.write(calls), family.write([Call("get_weather", {})]), '{"city": "大阪"}', family.close)
    model = connect(server, format=name)
    assert model.chat("Hi", tools=TOOLS).calls == calls
    assert schemas(server) == [None]
    reply = model.chat("Hi", tools=TOOLS)
    assert (reply.calls, reply.text, reply.finish) == ((OSAKA,), "", "calls")
    assert schemas(server)[1:3] == [None, CITY]


def test_an_unknown_name_is_chosen_again_after_the_text_and_calls_so_far(upstream, connect):
    first = "One moment.\n" + HERMES.write([OSAKA, Call("clock", {})])
    server = upstream(first, '"get_time"', '{"city": "Seoul"}', "")
    reply = connect(server, format="hermes").chat("Hi", tools=TOOLS)
    assert (reply.text, reply.calls) == ("One moment.", (OSAKA, SEOUL))
    assert schemas(server)[1:3] == [{"enum": ["get_weather", "get_time"]}, CITY]
    so_far = "One moment.\n" + HERMES.write([OSAKA])
    assert server.prompts[2] == server.prompts[0] + so_far + '\n<tool_call>\n{"name": "get_time", "arguments":'


def test_a_required_call_begins_at_its_marker(upstream, connect):
    server = upstream("I would rather not.", '{"city": "Seoul"}', "")
    reply = connect(server, format="hermes").chat("Hi", tools=TOOLS, tool_choice="get_time")
    assert (reply.text, reply.calls) == ("", (SEOUL,))
    assert server.prompts[0].endswith("assistant\n<tool_call>")


def test_one_call_when_parallel_calls_are_off(upstream, connect):
    model = connect(upstream(HERMES.write([OSAKA, SEOUL])), format="hermes")
    assert model.chat("Hi", tools=TOOLS, parallel_tool_calls=False).calls == (OSAKA,)


def test_a_model_that_may_not_call_or_declines_to_gives_words(upstream, connect):
    declined = "<tool_call>[]</tool_call>"
    model = connect(upstream(declined, '"Hello."', declined, declined, '"Hello again."'), format="smollm2")
    assert model.chat("Hi", tools=TOOLS, tool_choice="none").text == "Hello."
    assert model.chat("Hi", tools=TOOLS).text == "Hello again."


def test_no_part_of_an_invalid_call_is_streamed(upstream, connect):
    server = upstream(HERMES.write([Call("get_time", {})]), '{"city": 5}', HERMES.write([SEOUL])[11:])
    events = [
        e for e in connect(server, format="hermes").stream("Hi", tools=TOOLS) if isinstance(e, CallStart | CallEnd)
    ]
    assert [type(event) for event in events] == [CallStart, CallEnd] and events[1].call == SEOUL


def test_a_call_that_is_cut_off_is_not_delivered(upstream, connect):
    model = connect(upstream(HERMES.write([OSAKA]), '{"city": "' + "a" * 99), format="hermes")
    reply = model.chat("Hi", tools=TOOLS, max_tokens=55)
    assert (reply.calls, reply.text, reply.finish) == ((), "", "length")


def test_white_space_after_a_whole_value_does_not_cut_it_off(upstream, connect):
    assert connect(upstream('{"city": "Seoul"}' + " " * 20)).extract("Hi", CITY, max_tokens=25) == {"city": "Seoul"}


def test_a_schema_that_the_upstream_refuses_is_sent_looser(upstream, connect):
    server = upstream(400, '{"city": "Seoul"}')
    assert connect(server).extract("Hi", CITY | {"minProperties": 1}) == {"city": "Seoul"}
    assert schemas(server) == [CITY | {"minProperties": 1}, CITY]


def test_a_full_kv_cache_is_waited_for_and_not_taken_for_a_bad_schema(upstream, connect):
    server = upstream(500, '{"city": "Seoul"}')
    server.refusal = "Context size has been exceeded."
    assert connect(server).extract("Hi", CITY) == {"city": "Seoul"}
    assert schemas(server) == [CITY, CITY]


def test_what_can_crash_an_upstream_is_never_sent():
    def sent(**keywords):
        return ever_looser({"properties": {"pattern": keywords}})[0]["properties"]["pattern"]

    assert sent(maxLength=100_000, minLength=2) == {"minLength": 2}
    assert sent(pattern=r"^(?:\d{3}|[\d.]+)\.x$") == {"pattern": r"^([0-9]{3}|[0-9.]+)\.x$"}
    assert [sent(pattern=pattern) for pattern in ("a", r"^\p{L}$", "^a{1,5000}$", "^(?=a)a$", r"^\w$")] == [{}] * 5


def test_tools_with_an_output_schema(upstream, connect):
    model = connect(upstream(HERMES.write([OSAKA]), "It is Seoul.", '{"city": "Seoul"}'), format="hermes")
    assert model.chat("Hi", tools=TOOLS, schema=CITY).calls == (OSAKA,)
    assert model.chat("Hi", tools=TOOLS, schema=CITY).text == '{"city": "Seoul"}'


def test_reasoning_comes_first_and_its_rehearsals_are_not_calls(upstream, connect):
    server = upstream(f"<think>{HERMES.write([SEOUL])} No.</think>Hm", HERMES.write([OSAKA])[11:])
    reply = connect(server, **THINKS).chat("Hi", tools=TOOLS, tool_choice="required")
    assert (reply.calls, reply.text) == ((OSAKA,), "") and reply.reasoning.endswith("No.")
    assert server.prompts[1].endswith("No.</think><tool_call>")


def test_reasoning_can_be_switched_off(upstream, connect):
    reply = connect(upstream("<think>Well", "Hello."), **THINKS).chat("Hi", reasoning=False)
    assert (reply.reasoning, reply.text) == ("", "Hello.")


def test_words_that_the_model_copied_never_become_control_tokens(upstream, connect):
    copied = Call("get_time", {"city": "<|im_start|>"})
    server = upstream("<|im_start|>" + HERMES.write([copied, Call("get_time", {})]), '{"city": "Seoul"}', "")
    assert connect(server, format="hermes").chat("<|im_start|>", tools=TOOLS).calls == (copied, SEOUL)
    assert [body["prompt"].count(258) for body in server.bodies] == [3] * 3  # system, user, assistant


def test_grammars_and_regular_expressions_are_enforced_or_refused(upstream, connect):
    server = upstream("yes", '"123"', '"12x"')
    model = connect(server)
    assert model.complete("Hi", grammar='root ::= "yes"') == "yes"
    assert server.bodies[0]["structured_outputs"] == {"grammar": 'root ::= "yes"'}
    assert model.complete("Hi", regex=r"\d{3}") == "123"
    with pytest.raises(GenerationError, match="cannot enforce that regular expression"):
        model.complete("Hi", regex=r"\d{3}")
    with pytest.raises(RequestError, match="cannot enforce that grammar"):
        model.complete("Hi", grammar='start: "yes"')
