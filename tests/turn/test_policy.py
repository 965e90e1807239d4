"""Call, ask or answer."""

import json
from datetime import date

import pytest
from turn.doubting import doubting_model, written

from yobu import ArgumentDelta, Call, CallStart, Withheld
from yobu.format import Format
from yobu.syntax.families import FAMILIES
from yobu.testing import byte_vocabulary, scripted_model


def cancel_order(order_id: int):
    """Cancel an order."""
    return "Cancelled."


def book_table(day: date, city: str, guests: int | None = None, outside: bool = False):
    """Book a table."""


def write_file(path: str, text: str):
    """Write a file."""


def read_counter():
    """Read the counter."""
    return 1


def bump_counter():
    """Bump the counter."""
    return "Done."


def unsure_of(text, part):
    return text.replace(part, f"«{part}»", 1)


GUESS = unsure_of(written("cancel_order", order_id=12345), "12345")


@pytest.mark.parametrize(
    ("question", "asked"),
    [
        ("I want to cancel my order.", "Could you tell me the order id?"),
        ("注文をキャンセルしたいです。", "order idを教えていただけますか？"),
        ("我想取消我的订单。", "请问order id是什么？"),
        ("주문을 취소하고 싶어요.", "order id 정보를 알려 주시겠어요?"),
        ("Quiero cancelar mi pedido, por favor.", "¿Podría indicarme lo siguiente: order id?"),
    ],
)
def test_an_invented_value_is_asked_for_in_the_users_language(question, asked):
    events = list(doubting_model(GUESS, unasked=GUESS).stream(question, [cancel_order]))
    reply = events[-1].reply
    (withheld,) = reply.withheld
    assert (reply.text, reply.calls, reply.finish) == (asked, (), "stop")
    assert (withheld.arguments, withheld.missing) == ({"order_id": 12345}, ("order_id",))
    assert withheld in events and not any(isinstance(event, CallStart | ArgumentDelta) for event in events)


def test_a_description_in_the_users_language_names_what_is_missing():
    order_id = {"type": "integer", "description": "注文の番号（例: 1001）"}
    tool = {"name": "cancel_order", "parameters": {"properties": {"order_id": order_id}, "required": ["order_id"]}}
    reply = doubting_model(GUESS, unasked=GUESS).chat("注文をキャンセルしたいです。", [tool])
    assert reply.text == "注文の番号を教えていただけますか？"


@pytest.mark.parametrize("family", ["hermes", "qwen3-coder", "lfm2", "llama-3", "smollm2", "gemma-4"])
@pytest.mark.parametrize(("kind", "value"), [("integer", 731), ("string", "Springfield"), ("boolean", True)])
def test_a_value_that_the_model_would_write_anyway_is_invented_however_sure_it_is(family, kind, value):
    tool = {"name": "ship", "parameters": {"properties": {"x": {"type": kind}}, "required": ["x"]}}
    script = FAMILIES[family].write([Call("ship", {"x": value})])
    reply = doubting_model(script, unasked=script, family=family).chat("Ship it.", [tool])
    assert (reply.calls, reply.withheld[0].missing) == ((), ("x",))


def test_a_derived_value_goes_through():
    model = doubting_model(written("book_table", day="2031-03-05", city="Osaka", guests=2))
    reply = model.chat("三月五日に大阪で二人", [book_table])
    assert reply.calls == (Call("book_table", {"day": "2031-03-05", "city": "Osaka", "guests": 2}),)


@pytest.mark.parametrize("said", ["José", "Jose", "JOSÉ"])
def test_a_value_that_was_given_goes_through_whatever_its_case_and_accents(said):
    script = written("write_file", path="Jose", text="Jose")
    assert doubting_model(script, unasked=script).chat(f"Write a file for {said}.", [write_file]).calls


def test_a_value_that_the_schema_leaves_no_choice_about_goes_through():
    pet = {"properties": {"kind": {"const": "cat"}, "name": {}}, "required": ["kind", "name"]}
    tool = {"name": "feed", "parameters": {"properties": {"pet": pet}, "required": ["pet"]}}
    script = written("feed", pet={"kind": "cat", "name": "Tama"})
    assert doubting_model(script, unasked=script).chat("Feed Tama.", [tool]).calls


def test_so_does_a_sign_that_the_question_made_likelier():
    tool = {"name": "calculate", "parameters": {"properties": {"sign": {"enum": ["+", "*"]}}, "required": ["sign"]}}
    model = doubting_model(written("calculate", sign="*"), unasked=written("calculate", sign="+"))
    assert model.chat("Six times seven?", [tool]).calls == (Call("calculate", {"sign": "*"}),)


def test_and_an_option_that_the_model_writes_only_when_it_is_asked_to():
    script = written("book_table", day="2031-03-05", city="Oslo", outside=True)
    model = doubting_model(script, unasked=unsure_of(script, ', "outside'))
    assert model.chat("Book Oslo on 2031-03-05, on the terrace.", [book_table]).calls[0].arguments["outside"]


def test_an_invented_option_is_left_out_and_reported():
    script = unsure_of(written("book_table", day="2031-03-05", city="Oslo", guests=4, outside=False), "4")
    events = list(doubting_model(script, unasked=script).stream("Book Oslo on 2031-03-05.", [book_table]))
    reply, kept = events[-1].reply, {"day": "2031-03-05", "city": "Oslo", "outside": False}
    assert reply.calls == (Call("book_table", kept),)
    assert [(call.arguments, call.missing) for call in reply.withheld] == [({"guests": 4}, ("guests",))]
    assert json.loads("".join(event.text for event in events if isinstance(event, ArgumentDelta))) == kept


@pytest.mark.parametrize("options", [{"withhold": False}, {"tool_choice": "required"}])
def test_the_caller_can_leave_the_choice_to_the_model(options):
    reply = doubting_model(GUESS, unasked=GUESS).chat("Cancel my order.", [cancel_order], **options)
    assert (reply.calls, reply.withheld) == ((Call("cancel_order", {"order_id": 12345}),), ())


def test_a_needless_call_gives_way_to_words_which_have_all_the_tokens():
    model = doubting_model(unsure_of(written("read_counter"), "<"), "Hello there!")
    reply = model.chat("Hi!", [read_counter], max_tokens=100)
    assert (reply.text, reply.calls, reply.usage.completion_tokens) == ("Hello there!", (), 13)
    assert reply.withheld[0].reason == "The model was unsure that the request asks for it."


def test_so_does_one_that_runs_out_of_tokens():
    model = doubting_model(unsure_of(written("write_file", path="a" * 50), "<"), "Hello!")
    reply = model.chat("Hi!", [write_file], max_tokens=70)
    assert (reply.text, reply.finish, reply.withheld[0].name) == ("Hello!", "stop", "write_file")


def test_after_a_doubtful_order_the_model_gets_no_chance_to_say_that_it_is_done():
    model = doubting_model(unsure_of(written("bump_counter"), "<t"), "I have bumped it.")
    reply = model.chat("That counter, hm.", [bump_counter])
    assert reply.withheld and reply.text.startswith("I have not done anything yet")


def test_doubt_about_wording_neither_withholds_nor_lowers_confidence_with_length():
    def call_with(text):
        model = doubting_model(unsure_of(written("write_file", path="poem.txt", text=text), text))
        return model.chat("Write a poem to the file poem.txt.", [write_file]).calls[0]

    short, long = call_with("roses are red"), call_with(" ".join(["roses", "are", "red", "and", "so", "on"] * 9)[:200])
    assert short.confidences["text"] < 0.2 < 0.99 < short.confidences["path"]
    assert long.confidence == pytest.approx(short.confidence, abs=0.01)


def after(question, call, *later):
    calls = [{"id": "1", "function": {"name": call.name, "arguments": call.arguments}}]
    done = [{"role": "assistant", "tool_calls": calls}, {"role": "tool", "content": "Done."}]
    said = [{"role": role, "content": text} for role, text in zip(("assistant", "user"), later, strict=True)]
    return [{"role": "user", "content": question}, *done, *said]


@pytest.mark.parametrize(("said", "calls"), [("Bump it again.", 1), ("Once more.", 1), ("Thanks!", 0)])
def test_the_same_call_again_is_made_only_when_it_is_asked_for(said, calls):
    script = written("bump_counter") if calls else unsure_of(written("bump_counter"), "<")
    messages = after("Bump the counter.", Call("bump_counter", {}), "Bumped.", said)
    reply = doubting_model(script, "You are welcome.").chat(messages, [bump_counter])
    assert (len(reply.calls), reply.text) == (calls, "" if calls else "You are welcome.")


def smollm2(*names):
    return [FAMILIES["smollm2"].write([Call(name, {})]) for name in names]


@pytest.mark.parametrize(
    ("question", "written_calls", "made"),
    [
        ("Read the counter.", ["read_counter", "read_counter"], 1),
        ("Read the counter, and read it well.", ["read_counter", "read_counter"], 1),
        ("Read the counter.", ["read_counter", "bump_counter"], 1),
        ("Read the counter, bump it and read it again.", [*["read_counter", "bump_counter"] * 2], 3),
    ],
)
def test_a_model_that_keeps_calling_is_stopped_once_the_question_is_used_up(question, written_calls, made):
    model = scripted_model(*smollm2(*written_calls), "It is 1.", family="smollm2")
    result = model.run(question, [read_counter, bump_counter])
    assert ([call.name for call in result.calls], result.text) == (written_calls[:made], "It is 1.")
    assert [(type(call), call.name) for call in result.withheld] == [(Withheld, written_calls[-1])]


def test_smollm2s_stock_refusal_is_never_the_reply():
    model = doubting_model("The query cannot be answered with the provided tools.", "Hello!", family="smollm2")
    assert model.chat("Hi!", [read_counter]).text == "Hello!"
    assert "read_counter" not in model.generator.prompts[-1]


def test_smollm2_is_never_shown_plain_text_in_a_turn_of_its_own():
    model = scripted_model(*smollm2("bump_counter"), family="smollm2")
    model.chat(after("Bump it.", Call("bump_counter", {}), "Bumped.", "Again."), [bump_counter])
    assert "returned: Done.\n\n(You answered: Bumped.)\n\nAgain.<|im_end|>" in model.generator.prompts[0]


@pytest.mark.parametrize(
    ("family", "width", "name"),
    [("smollm2", 2048, "SmolLM2-1.7B"), ("smollm2", 960, "SmolLM2-360M"), ("hermes", 2048, "default")],
)
def test_a_profile_goes_by_the_template_and_the_weights(family, width, name):
    assert Format(byte_vocabulary(), None, family=family, width=width).profile.name == name
