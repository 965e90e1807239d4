"""What a turn promises, whatever the model writes."""

import json

import pytest

from yobu.errors import ContextOverflowError, GenerationError, LimitError
from yobu.events import ArgumentDelta, CallEnd, CallStart, Text
from yobu.messages import Call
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
    with pytest.raises(GenerationError, match="no valid call of pick in 3 tries"):
        scripted_model(written(("pick", {"ids": [1, 1]}))).chat("Go.", tools=[PICK])


def test_an_invalid_answer_is_never_streamed():
    events = list(scripted_model('{"ids": [1, 1]}', '{"ids": [3]}').stream("Go.", schema=UNIQUE))
    assert [event.text for event in events if isinstance(event, Text)] == ['{"ids": [3]}']


def test_repeats_are_dropped_and_end_the_turn():
    north, nor = ("water", {"bed": "north"}), ("water", {"bed": "nor"})
    events = list(scripted_model(written(north, nor, *[north] * 20)).stream("Go.", tools=[water]))
    reply = events[-1].reply
    assert ([call.arguments["bed"] for call in reply.calls], reply.finish) == (["north", "nor"], "calls")
    assert sum(isinstance(event, CallStart) for event in events) == 2
    assert reply.usage.completion_tokens < 350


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


def test_confidence_falls_when_the_model_is_forced_off_its_course():
    model = scripted_model(written(("water", {"bed": "north"})))
    sure = model.chat("Go.", tools=[water]).calls[0].confidence
    unsure = model.chat("Go.", tools=[water, PICK], tool_choice="pick").calls[0].confidence
    assert unsure < 0.5 < 0.99 < sure <= 1


def test_a_loop_is_cut_off_unless_the_caller_set_the_limit():
    model = scripted_model("again " * 300)
    assert [(len(reply.text), reply.finish) for reply in (model.chat("Go."), model.chat("Go.", max_tokens=2000))] == [
        (1024, "length"),
        (1800, "stop"),
    ]


def test_megabytes_of_prompt_are_refused_unread():
    with pytest.raises(LimitError, match="characters in a conversation"):
        scripted_model().chat("x" * 2_000_000)
