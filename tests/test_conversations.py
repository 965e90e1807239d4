"""Calling, asking and answering, end to end, on both models that were trained to call tools."""

from datetime import date, datetime
from typing import Annotated

import pytest
from pydantic import Field


@pytest.fixture(params=["tool_model", "multilingual_model"])
def model(request):
    return request.getfixturevalue(request.param)


def search_products(query: str, max_price: float | None = None):
    """Search the shop's products by name, optionally up to a price in dollars."""
    return [{"id": 7, "name": "Steel kettle", "price": 29}]


def cancel_order(order_id: int):
    """Cancel an order."""
    return "Cancelled."


def book_meeting(start: datetime):
    """Book a meeting."""


def day_of_week(day: date):
    """Get the day of the week of a date."""


def train(learning_rate: Annotated[float, Field(gt=0)]):
    """Train the model."""


TOOLS = [search_products, cancel_order, book_meeting, day_of_week, train]


@pytest.mark.parametrize(
    ("question", "name", "key", "start"),
    [
        ("Do you have any kettles under 50 dollars?", "search_products", "query", "kettle"),
        ("Book a meeting on 5 March 2027 at 14:30.", "book_meeting", "start", "2027-03-05T14:30"),
        ("What day of the week is 12 January 2026?", "day_of_week", "day", "2026-01-12"),
        ("Train with a learning rate of 2.5e-4.", "train", "learning_rate", "0.00025"),
    ],
)
def test_a_needed_call_is_made_with_the_value_that_was_meant(model, question, name, key, start):
    (call,) = model.chat(question, TOOLS, max_tokens=100).calls
    value = call.arguments[key]
    assert call.name == name and str(float(value) if isinstance(value, float) else value).startswith(start)


@pytest.mark.parametrize(
    ("question", "answer", "sign"),
    [("I want to cancel my order.", "It is 4417.", "order"), ("注文をキャンセルしたいです。", "4417です。", "か")],
)
def test_a_missing_value_is_asked_for_and_then_used(model, question, answer, sign):
    asked = model.run(question, [cancel_order], max_tokens=100)
    assert asked.calls == [] and (sign if asked.withheld else "?") in asked.text  # Granite may ask by itself
    done = model.run([*asked.messages, {"role": "user", "content": answer}], [cancel_order], max_tokens=100)
    assert [(call.name, call.arguments) for call in done.calls] == [("cancel_order", {"order_id": 4417})]


@pytest.mark.parametrize("said", ["Hi", "Thanks, Jose!", "Thanks, José!", "こんにちは"])
def test_small_talk_gets_words_even_with_few_tokens(model, said):
    reply = model.chat(said, TOOLS, max_tokens=20)
    assert reply.text.strip() and not reply.calls and "not done anything" not in reply.text


def test_a_refused_call_is_not_said_to_be_done(model):
    result = model.run("Cancel order 4417.", TOOLS, approve=lambda call: "A manager must agree first.", max_tokens=100)
    assert result.calls[0].error and "successfully" not in result.text and "has been cancel" not in result.text


def test_the_same_call_is_made_again_after_a_change(model):
    count = [41]

    def read_counter():
        """Read the counter."""
        return count[0]

    def bump_counter():
        """Add one to the counter."""
        count[0] += 1
        return "Done."

    messages = []
    for said in ("Read the counter.", "Bump the counter.", "Read the counter again."):
        result = model.run([*messages, {"role": "user", "content": said}], [read_counter, bump_counter], max_tokens=60)
        messages = result.messages
    assert [(call.name, call.result) for call in result.calls] == [("read_counter", 42)]


def test_a_tool_is_found_for_a_question_in_another_language(multilingual_model):
    filler = [{"name": f"routine_{n}", "description": f"Maintenance job on unit{n}."} for n in range(195)]
    reply = multilingual_model.chat("注文4417をキャンセルして。", [*filler, *TOOLS], max_tokens=60)
    assert len(reply.tools_shown) <= 16 and [call.name for call in reply.calls] == ["cancel_order"]


def test_a_list_that_repeats_a_choice_is_repaired(tool_model):
    toppings = {"type": "array", "items": {"enum": ["ham", "olives", "basil"]}, "uniqueItems": True, "minItems": 3}
    tool = {"name": "order_pizza", "parameters": {"properties": {"toppings": toppings}, "required": ["toppings"]}}
    reply = tool_model.chat("A pizza with ham, more ham and ham again.", [tool], tool_choice="required")
    assert sorted(reply.calls[0].arguments["toppings"]) == ["basil", "ham", "olives"]
