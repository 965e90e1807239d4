"""What a turn promises, whatever the model writes."""

import json

import jsonschema_rs
import pytest

from yobu.errors import ContextOverflowError, GenerationError, LimitError
from yobu.events import ArgumentDelta, CallEnd, CallStart, Text
from yobu.messages import Call
from yobu.syntax.families import FAMILIES
from yobu.testing import scripted_model

THINKING = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "<|im_start|>assistant\n<think>\n{# </think> #}"
)
UNIQUE = {"type": "object", "properties": {"ids": {"type": "array", "uniqueItems": True}}, "required": ["ids"]}
PICK = {"name": "pick", "parameters": UNIQUE}


def water(bed: str):
    """Water a bed."""


def written(*calls):
    spelled = (json.dumps({"name": name, "arguments": arguments}, ensure_ascii=False) for name, arguments in calls)
    return "\n".join(f"<tool_call>\n{call}\n</tool_call>" for call in spelled)


def test_an_invalid_call_leaves_no_trace_and_the_model_is_told_why():
    good, bad = ("water", {"bed": "北"}), ("pick", {"ids": [1, 1]})
    model = scripted_model(written(good, bad), written(good, ("pick", {"ids": [1, 2]})))
    events = list(model.stream("Go.", tools=[water, PICK]))
    assert events[-1].reply.calls == (Call("water", {"bed": "北"}), Call("pick", {"ids": [1, 2]}))
    assert [(e.index, e.name) for e in events if isinstance(e, CallStart)] == [(0, "water"), (1, "pick")]
    assert "".join(e.text for e in events if isinstance(e, ArgumentDelta)) == '{"bed": "北"}{"ids": [1, 2]}'
    assert "non-unique" in model.generator.prompts[1]


def test_a_call_that_stays_invalid_is_an_error():
    """No token is forbidden inside a text: that would turn a wrong date into another date."""
    tool = {"name": "book", "parameters": {"properties": {"day": {"type": "string", "format": "date"}}}}
    with pytest.raises(GenerationError, match="no valid call of book in 3 tries"):
        scripted_model(written(("book", {"day": "2031-02-29"}))).chat("Go.", tools=[tool])


@pytest.mark.parametrize(
    ("rules", "insisted"),
    [
        ({"uniqueItems": True, "minItems": 2}, ["tea", "tea"]),
        ({"uniqueItems": True, "minItems": 3}, ["tea", "tea", "tea"]),
        ({"uniqueItems": True}, ["tea", "toast", "tea"]),
        ({"contains": {"const": "jam"}, "maxItems": 1, "minItems": 1}, ["tea"]),
        ({"items": {"enum": ["tea", "jam"], "not": {"const": "tea"}}, "minItems": 1}, ["tea"]),
    ],
)
@pytest.mark.parametrize("family", ["hermes", "qwen3-coder", "lfm2"])
def test_a_choice_that_keeps_failing_is_forbidden_where_it_was_made(rules, insisted, family):
    order = {"type": "array", "items": {"enum": ["tea", "toast", "jam"]}} | rules
    schema = {"properties": {"name": {"type": "string"}, "order": order}, "required": ["name", "order"]}
    script = FAMILIES[family].write([Call("serve", {"name": "山田", "order": insisted})])
    (call,) = scripted_model(script, family=family).chat("Go.", [{"name": "serve", "parameters": schema}]).calls
    assert jsonschema_rs.is_valid(schema, call.arguments) and call.arguments["name"] == "山田"


def test_a_repair_keeps_what_came_before_the_value_that_failed():
    """The second script is no call at all, so all that is right in the reply was taken over from the first."""
    schema = {"properties": {"note": {"type": "string"}, "ids": {"type": "array", "uniqueItems": True}}}
    model = scripted_model(written(("pick", {"note": "keep me", "ids": [7, 8, 8]})), "")
    (call,) = model.chat("Go.", [{"name": "pick", "parameters": schema}]).calls
    assert (call.arguments["note"], call.arguments["ids"][:2]) == ("keep me", [7, 8])


@pytest.mark.parametrize("rewritten", [0, 1, 2])
def test_a_retry_may_write_the_earlier_calls_again(rewritten):
    good, fixed = [("water", {"bed": "north"}), ("pick", {"ids": [1]})], ("pick", {"ids": [1, 2]})
    model = scripted_model(written(*good, ("pick", {"ids": [1, 1]})), written(*good[:rewritten], fixed))
    assert model.chat("Go.", [water, PICK]).calls == tuple(Call(*call) for call in (*good, fixed))


@pytest.mark.parametrize(("pattern", "first"), [("^.+$", "a\rb"), ("^.+$", "a\u2028b"), (r"^\S+$", "a\ufeffb")])
def test_a_pattern_that_engines_read_differently_never_puts_two_tries_in_a_stream(pattern, first):
    model = scripted_model(json.dumps(first, ensure_ascii=False), '"ab"')
    events = list(model.stream("Go.", schema={"type": "string", "pattern": pattern}))
    assert "".join(event.text for event in events if isinstance(event, Text)) == events[-1].reply.text == '"ab"'


@pytest.mark.parametrize("family", ["hermes", "qwen3-coder", "lfm2", "llama-3"])
def test_a_value_that_is_too_deep_is_an_error_that_names_the_limit(family):
    script = FAMILIES[family].write([Call("keep", {"x": json.loads("[" * 102 + "]" * 102)})])
    tool = {"name": "keep", "parameters": {"properties": {"x": {"type": "array"}}}}
    with pytest.raises(GenerationError, match="levels in a value: 100"):
        scripted_model(script, family=family).chat("Go.", [tool], tool_choice="required")


def test_an_invalid_answer_is_never_streamed():
    events = list(scripted_model('{"ids": [1, 1]}', '{"ids": [3]}').stream("Go.", schema=UNIQUE))
    assert [event.text for event in events if isinstance(event, Text)] == ['{"ids": [3]}']


@pytest.mark.parametrize("beds", [["up", "left", "up", "left", "down"], ["north", "nor", *["north"] * 20]])
def test_a_call_is_delivered_repeated_or_not(beds):
    reply = scripted_model(written(*(("water", {"bed": bed}) for bed in beds))).chat("Go.", tools=[water])
    assert ([call.arguments["bed"] for call in reply.calls], reply.finish, reply.withheld) == (beds, "calls", ())


@pytest.mark.parametrize("options", [{}, {"max_tokens": 1500}])
def test_a_runaway_says_so_and_its_repeats_are_withheld(options):
    cycle = [("water", {"bed": "north"}), ("water", {"bed": "south"})]
    reply = scripted_model(written(*cycle * 50), context=8000).chat("Go.", tools=[water], **options)
    assert (reply.calls, reply.finish) == (tuple(Call(*call) for call in cycle), "repeats")
    assert len(reply.withheld) > 10 and "over and over" in reply.withheld[0].reason and "over and over" in reply.cut_off


@pytest.mark.parametrize(("count", "finish"), [(64, "calls"), (70, "length")])
def test_the_limit_on_calls_is_named(count, finish):
    script = written(*(("water", {"bed": str(n)}) for n in range(count)))
    reply = scripted_model(script, context=8000).chat("Go.", tools=[water])
    assert (len(reply.calls), reply.finish) == (64, finish)
    assert reply.cut_off == (None if count == 64 else "The model went past the limit on calls in a turn: 64.")


@pytest.mark.parametrize(("size", "rules"), [(400, {}), (2500, {"minItems": 2500})])
def test_data_that_repeats_itself_is_no_runaway(size, rules):
    schema = {"properties": {"row": {"type": "array", "items": {"type": "integer"}} | rules}, "required": ["row"]}
    row = {"row": [0] * size}
    model = scripted_model(written(("fill", row)), json.dumps(row), context=12_000)
    assert model.chat("Go.", [{"name": "fill", "parameters": schema}]).calls[0].arguments == row
    assert model.extract("Go.", schema) == row


def test_a_value_that_never_ends_is_cut_off_with_its_cause():
    reply = scripted_model(written(("water", {"bed": "ab" * 3000})), context=12_000).chat("Go.", [water])
    assert (reply.calls, reply.finish) == ((), "length") and "repeating itself" in reply.cut_off


def test_wherever_a_reply_is_cut_off_it_says_so_and_has_only_whole_calls():
    calls = [("water", {"bed": "北"}), ("water", {"bed": "南"})]
    model, counts = scripted_model(written(*calls)), []
    for limit in range(len("<tool_call>"), len(written(*calls).encode()), 3):
        events = list(model.stream("Go.", tools=[water], max_tokens=limit))
        reply = events[-1].reply
        assert (reply.finish, reply.text, reply.usage.completion_tokens) == ("length", "", limit)
        assert list(reply.calls) == [e.call for e in events if isinstance(e, CallEnd)]
        assert list(reply.calls) == [Call(*call) for call in calls[: len(reply.calls)]]
        counts.append(len(reply.calls))
    assert counts == sorted(counts) and {0, 1} <= set(counts)


@pytest.mark.parametrize(
    ("stop", "text", "found"),
    [(["終わり"], "a終b", "終わり"), (["cd", "b終"], "a終", "b終"), (["de"], "a終b終わりcd", None)],
)
def test_stop_strings(stop, text, found):
    reply = scripted_model("a終b終わりcd").chat("Go.", stop=stop)
    assert (reply.text, reply.stop_text, reply.finish) == (text, found, "stop_text" if found else "stop")


def test_a_stop_string_never_cuts_a_call():
    reply = scripted_model(written(("water", {"bed": "END"}))).chat("Go.", tools=[water], stop=["END"])
    assert reply.calls == (Call("water", {"bed": "END"}),)


def test_an_empty_list_of_calls_becomes_a_plain_answer():
    reply = scripted_model("<tool_call>[]</tool_call>", "Hello!", family="smollm2").chat("Hi.", tools=[water])
    assert (reply.text, reply.calls, reply.finish) == ("Hello!", (), "stop")


@pytest.mark.parametrize(("options", "spent"), [({"reasoning_budget": 20}, 20), ({"max_tokens": 200}, 100)])
def test_reasoning_is_ended_in_time_for_the_call(options, spent):
    model = scripted_model("hmm," * 200, written(("water", {"bed": "north"})), template=THINKING, family="hermes")
    reply = model.chat("Go.", tools=[water], tool_choice="required", **options)
    assert (reply.calls, reply.usage.reasoning_tokens) == ((Call("water", {"bed": "north"}),), spent)
    assert reply.reasoning == ("hmm," * 200)[:spent]


def test_overflow_gives_both_sizes_and_dropping_history_keeps_what_matters():
    history = [
        {"role": role, "content": f"{role} {n} " + "." * 60} for n in range(20) for role in ("user", "assistant")
    ]
    messages = [{"role": "system", "content": "Be kind."}, *history, {"role": "user", "content": "The last."}]
    model = scripted_model("Fine.", context=2500)
    with pytest.raises(ContextOverflowError, match=r"2500 tokens, but the prompt has \d{4}"):
        model.chat(messages, tools=[water])
    reply = model.chat(messages, tools=[water], drop_history=True)
    prompt = model.generator.prompts[-1]
    assert all(text in prompt for text in ("Be kind.", "Water a bed.", "user 19", "The last."))
    assert reply.dropped_messages == 40 - 2 * prompt.count("assistant 1") > 0


def test_a_loop_is_cut_off_unless_the_caller_set_the_limit():
    model = scripted_model("again " * 300)
    assert [(len(reply.text), reply.finish) for reply in (model.chat("Go."), model.chat("Go.", max_tokens=2000))] == [
        (1024, "length"),
        (1800, "stop"),
    ]


def test_megabytes_of_prompt_are_refused_unread():
    with pytest.raises(LimitError, match="characters in a conversation"):
        scripted_model().chat("x" * 2_000_000)
