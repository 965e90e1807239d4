"""`run`: what is executed, what the model is told, and how the loop ends."""

import asyncio
import json
import sys
import threading
from dataclasses import dataclass
from datetime import date

import numpy as np
import pytest
from library.support import call, calls

import yobu


def add(a: int, b: int) -> int:
    return a + b


def told(result):
    return [message["content"] for message in result.messages if message["role"] == "tool"]


def returning(value):
    return yobu.tool(lambda: value, name="get")


def test_calls_run_in_order_on_the_callers_thread_and_the_model_answers(script):
    seen = []

    def note(n: int):
        seen.append((n, threading.current_thread()))
        return n * 10

    result = script(calls(("note", {"n": 1}), ("note", {"n": 2})), "Both noted.").run("Go.", [note])
    assert seen == [(1, threading.current_thread()), (2, threading.current_thread())]
    assert (result.text, result.finish, [each.result for each in result.calls]) == ("Both noted.", "stop", [10, 20])
    assert [message["role"] for message in result.messages] == ["user", "assistant", "tool", "tool", "assistant"]
    assert [message["tool_call_id"] for message in result.messages[2:4]] == [each.id for each in result.calls]


def test_events_and_outcomes_are_reported_as_they_happen_and_usage_adds_up(script):
    events = []
    result = script(call("add", a=1, b=2), "3").run("Go.", [add], on_event=events.append)
    kinds = [type(event) for event in events if isinstance(event, yobu.Done | yobu.Outcome)]
    assert kinds == [yobu.Done, yobu.Outcome, yobu.Done]
    assert result.usage == sum((event.reply.usage for event in events if isinstance(event, yobu.Done)), yobu.Usage())


@pytest.mark.parametrize("caller", ["sync", "async", "sync inside a loop"])
def test_sync_and_async_tools_work_for_every_caller(script, caller):
    async def later(n: int):
        await asyncio.sleep(0)
        return n

    def own_loop():
        return asyncio.run(later(5)) if caller != "sync inside a loop" else 5

    model = script(calls(("later", {"n": 4}), ("own_loop", {})), "Done.")

    async def main():
        return await model.arun("Go.", [later, own_loop]) if caller == "async" else model.run("Go.", [later, own_loop])

    result = model.run("Go.", [later, own_loop]) if caller == "sync" else asyncio.run(main())
    assert told(result) == ["4", "5"]


def test_concurrent_calls_overlap_and_keep_their_order(script):
    both = threading.Barrier(2, timeout=10)

    def meet(n: int):
        both.wait()
        return n

    assert told(script(calls(("meet", {"n": 1}), ("meet", {"n": 2})), "Ok.").run("Go.", [meet], concurrent=True)) == [
        "1",
        "2",
    ]


@pytest.mark.parametrize("options", [{}, {"concurrent": True}, {"tool_timeout": 30}])
@pytest.mark.parametrize("error", [ValueError("no such order"), SystemExit(3), TimeoutError("slow"), StopIteration(1)])
def test_an_exception_goes_back_to_the_model(script, error, options):
    def fail():
        raise error

    result = script(call("fail"), "Sorry.").run("Go.", [fail], **options)
    assert (told(result), result.text) == ([f"Error: {type(error).__name__}: {error}"], "Sorry.")
    assert result.calls[0].error


def test_an_async_tool_that_exits_stops_nothing(script):
    async def leave():
        sys.exit(2)

    assert told(script(call("leave"), "Oh.").run("Go.", [leave])) == ["Error: SystemExit: 2"]


def test_ctrl_c_in_a_tool_reaches_the_caller_and_leaves_the_model_usable(script):
    def interrupted():
        raise KeyboardInterrupt

    model = script(call("interrupted"), "Hello.")
    with pytest.raises(KeyboardInterrupt):
        model.run("Go.", [interrupted])
    assert model.chat("Hi.").text == "Hello."


def test_tools_that_hang_are_given_up_on(script):
    release = threading.Event()

    def hang():
        release.wait()

    async def doze():
        await asyncio.sleep(1000)

    result = script(calls(("hang", {}), ("doze", {})), "No luck.").run("Go.", [hang, doze], tool_timeout=0.05)
    release.set()
    assert [text[:35] for text in told(result)] == ["Error: No result came within 0.05 s"] * 2


def test_approve_can_refuse_a_call(script):
    async def small(proposed):
        return proposed.arguments["a"] < 5

    result = script(calls(("add", {"a": 9, "b": 1}), ("add", {"a": 1, "b": 1})), "Ok.").run("Go.", [add], approve=small)
    assert told(result) == ["Error: The user refused this call.", "2"]


@pytest.mark.parametrize(
    ("verdict", "result"),
    [
        ("No: ask first", "Error: The user refused this call. No: ask first"),
        ("yes", "Error: The user refused this call. yes"),
        (1, "Error: The user refused this call."),
        (None, "Error: The user refused this call."),
        ({"a": 5, "b": 5}, "10"),
        ({"a": "five"}, "Error: Not run, because the corrected arguments do not fit."),
        (np.True_, "3"),
    ],
)
def test_only_true_or_valid_arguments_approve(script, verdict, result):
    run = script(call("add", a=1, b=2), "Ok.").run("Go.", [add], approve=lambda call: verdict)
    assert told(run)[0].startswith(result) and bool(run.calls[0].error) == result.startswith("Error")
    assert run.calls[0].arguments == (verdict if result == "10" else {"a": 1, "b": 2})


def test_a_tool_that_needs_approval_is_not_run_without_anyone_to_ask(script):
    model, guarded = script(call("add", a=1, b=2), "3"), yobu.tool(add, needs_approval=True)
    with pytest.raises(yobu.RequestError, match="'add' needs approval"):
        model.run("Go.", [guarded])
    assert told(model.run("Go.", [guarded], approve=lambda call: True)) == ["3"]


@pytest.mark.parametrize("together", [False, True])
def test_large_results_shrink_until_they_all_fit(script, together):
    def read(page: int):
        return str(page) * 50_000

    pages = [("read", {"page": page}) for page in range(6)]
    replies = [calls(*pages)] if together else [calls(page) for page in pages]
    result = script(*replies, "Read.", context=32_768).run("Go.", [read])
    assert (result.text, [len(each.result) for each in result.calls]) == ("Read.", [50_000] * 6)
    assert all(len(text) > 3000 and text.endswith("of 50,000 characters.]") for text in told(result))


@pytest.mark.parametrize("failing", ["the model", "approve", "on_event", "the tool"])
def test_an_error_after_a_tool_has_run_carries_what_was_done(script, failing):
    def fail_if(place, due):
        if failing == place and due:
            raise KeyboardInterrupt if place == "the tool" else yobu.GenerationError(place)
        return True

    def step(n: int):
        return fail_if("the tool", n == 2) and n

    model = script(calls(("step", {"n": 1}), ("step", {"n": 2})), lambda prompt: fail_if("the model", True) and "Ok.")
    with pytest.raises((yobu.GenerationError, KeyboardInterrupt)) as raised:
        model.run(
            "Go.",
            [step],
            approve=lambda call: fail_if("approve", call.arguments["n"] == 2),
            on_event=lambda event: fail_if("on_event", isinstance(event, yobu.Outcome)),
        )
    done = raised.value.result
    ran = [1, 2] if failing == "the model" else [1]
    assert ([each.result for each in done.calls], told(done), done.finish) == (ran, list(map(str, ran)), "error")


def test_the_step_limit_ends_in_an_answer(script):
    result = script(call("add", a=1, b=1), call("add", a=2, b=2), "Enough.").run("Go.", [add], max_steps=2)
    assert (result.text, result.finish, len(result.calls)) == ("Enough.", "max_steps", 2)


def test_a_model_that_only_ever_calls_is_stopped_and_the_finish_says_so(script):
    result = script(*[call("add", a=1, b=1)] * 4, "Enough.").run("Go.", [add])
    assert (len(result.calls), result.finish) == (4, "repeats")


@pytest.mark.parametrize(
    ("states", "options", "finish"),
    [
        (["10%", "60%", "done"], {}, "stop"),
        (["4", "4", "2"], {}, "stop"),  # a die may show one face twice
        (["busy"] * 4, {}, "repeats"),
        (["busy", "busy"], {"max_repeats": 1}, "repeats"),
        (["busy"] * 4 + ["done"], {"max_repeats": 5}, "stop"),
    ],
)
def test_polling_goes_on_while_the_result_changes(script, states, options, finish):
    results = iter(states)
    poll = yobu.tool(lambda: next(results), name="poll")
    result = script(*[call("poll")] * len(states), "Over.").run("Go.", [poll], **options)
    assert (told(result), result.text, result.finish) == (states, "Over.", finish)


def test_a_repeat_after_something_new_is_not_fruitless(script):
    replies = call("get"), call("add", a=1, b=1), call("get"), call("add", a=2, b=2), "Ok."
    assert script(*replies).run("Go.", [returning("failing"), add]).finish == "stop"


def test_a_required_call_is_required_only_once(script):
    assert script(call("add", a=1, b=2), "3").run("Go.", [add], tool_choice=add).text == "3"


@dataclass
class Parcel:
    due: date


class Unprintable:
    def __str__(self):
        raise RuntimeError


cycle = []
cycle.append(cycle)


@pytest.mark.parametrize(
    ("value", "text"),
    [
        ({"天気": "晴れ"}, '{"天気": "晴れ"}'),
        ([Parcel(date(2031, 1, 2))], '[{"due": "2031-01-02"}]'),
        (np.arange(2), "[0, 1]"),
        ([float("nan")], '["NaN"]'),
        ((n for n in (1, 2)), "[1, 2]"),
        (b"\xff", r"b'\xff'"),
        (cycle, "[[...]]"),
        ("a\udc80", "a?"),
        (Unprintable(), "<Unprintable>"),
    ],
    ids=range(9),
)
def test_results_that_are_not_json_are_still_shown(script, value, text):
    result = script(call("get"), "Ok.").run("Go.", [returning(value)])
    assert told(result) == [text]


def test_a_result_is_read_once_and_before_the_next_call_can_change_it(script):
    basket = []

    def put(item: str):
        basket.append(item)
        return {"all": basket, "lazy": iter(item)}

    model = script(calls(("put", {"item": "a"}), ("put", {"item": "b"})), "Ok.")
    result = model.run("Go.", [put], on_event=lambda event: getattr(event, "text", None))
    assert told(result) == ['{"all": ["a"], "lazy": ["a"]}', '{"all": ["a", "b"], "lazy": ["b"]}']


def test_megabytes_are_cut_to_fit_and_say_so_while_the_caller_keeps_them_whole(script):
    huge = "雨と風 " * 2_000_000
    result = script(calls(("get", {}), ("add", {"a": 1, "b": 2})), "Rain.").run("Go.", [returning(huge), add])
    shown, cut = told(result)[0].split("\n")
    assert huge.startswith(shown) and len(shown) > 100
    assert cut == f"[Cut off: this is only the first {len(shown):,} of 8,000,000 characters.]"
    assert (told(result)[1], result.text, result.calls[0].result) == ("3", "Rain.", huge)


def test_a_dict_with_no_function_cannot_be_run(script):
    with pytest.raises(yobu.RequestError, match="'f' has no function"):
        script().run("Go.", [{"name": "f"}])


class TestNestedCalls:
    def run(self, script, written, *tools):
        return script(f"Call: {written}<bot_end>", "Ok.", family="nexusraven").run("Go.", [add, *tools])

    def test_inner_calls_run_first_and_the_history_is_plain_json(self, script):
        result = self.run(script, "add(a=add(a=1, b=2), b=add(a=3, b=4))")
        assert [(each.arguments, each.result) for each in result.calls] == [
            ({"a": 1, "b": 2}, 3),
            ({"a": 3, "b": 4}, 7),
            ({"a": 3, "b": 7}, 10),
        ]
        assert json.loads(result.messages[1]["tool_calls"][2]["function"]["arguments"]) == {"a": 3, "b": 7}

    def test_the_outer_call_is_validated_after_substitution(self, script):
        assert "does not fit" in told(self.run(script, "add(a=get(), b=1)", returning("7")))[1]

    def test_the_outer_call_is_not_run_when_an_inner_one_fails(self, script):
        result = self.run(script, "add(a=fail(), b=1)", yobu.tool(lambda: 1 / 0, name="fail"))
        assert told(result)[1] == "Error: Not run, because the inner call to fail failed."
