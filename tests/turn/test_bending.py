"""A value that the grammar bent is written again, refused, or not trusted."""

from datetime import date
from typing import Annotated, Literal

import pytest
from pydantic import BaseModel, Field
from turn.doubting import doubting_model, written

from yobu import Call, GenerationError, Text
from yobu.syntax.families import FAMILIES
from yobu.testing import scripted_model

DATE = {"type": "string", "format": "date"}
BENT = [
    (DATE, "12 January 2026", "2026-01-12", "YYYY-MM-DD"),
    (DATE, "07/15/2026", "2026-07-15", "YYYY-MM-DD"),
    (DATE, "2026年1月12日", "2026-01-12", "YYYY-MM-DD"),
    ({"type": "string", "pattern": "^[0-9]{5}$"}, "123456", "23456", "matching ^[0-9]{5}$"),
    ({"type": "string", "maxLength": 3}, "Japan", "JPN", "at most 3 characters"),
    ({"type": "integer", "minimum": 0, "maximum": 100}, 1000, 10, "from 0 to 100"),
    ({"type": "integer", "minimum": 0}, -25, 25, "at least 0"),
    ({"type": "integer", "minimum": 0}, 2.5, 150, "a whole number"),
]


def tool(schema):
    properties = {"note": {"type": "string"}, "x": schema, "last": {"type": "integer"}}
    return {"name": "keep", "parameters": {"properties": properties, "required": list(properties)}}


def script(value, family="hermes"):
    return FAMILIES[family].write([Call("keep", {"note": "山田", "x": value, "last": 1})])


@pytest.mark.parametrize("family", ["hermes", "qwen3-coder", "lfm2"])
@pytest.mark.parametrize(("schema", "meant", "right", "form"), BENT)
def test_a_bent_value_is_written_again_with_its_form_known(schema, meant, right, form, family):
    model = scripted_model(script(meant, family), script(right, family), family=family)
    (call,) = model.chat(f"Keep {meant}.", [tool(schema)]).calls
    assert (call.arguments, call.confidence) == ({"note": "山田", "x": right, "last": 1}, pytest.approx(1))
    assert form in model.generator.prompts[-1].rpartition("Write x as")[2]


@pytest.mark.parametrize(("schema", "meant"), [row[:2] for row in BENT])
def test_a_value_from_the_conversation_that_stays_bent_is_an_error(schema, meant):
    with pytest.raises(GenerationError, match=r"set out to write .* for x, which must be"):
        scripted_model(script(meant)).chat(f"Keep {meant}.", [tool(schema)])


def test_so_is_one_that_the_model_then_moves_to_its_bound():
    with pytest.raises(GenerationError, match="'250' for x, which must be a whole number that is at most 100"):
        scripted_model(script(250), script(100)).chat("Keep 250.", [tool({"type": "integer", "maximum": 100})])


def test_so_is_one_that_has_been_streamed():
    with pytest.raises(GenerationError, match=r"'2\.5' for x, which must be a whole number"):
        scripted_model(script(2.5)).chat("Keep 2.5.", [tool({"type": "integer"})])


def test_or_a_question_where_the_call_may_be_withheld():
    def set_volume(level: Annotated[int, Field(ge=0, le=100)]): ...

    reply = doubting_model(written("set_volume", level=1000)).chat("Set the volume to 1000.", [set_volume])
    assert (reply.calls, reply.text) == ((), "Could you tell me the level?")
    assert "'1000' for level, which must be a whole number from 0 to 100" in reply.withheld[0].reason


def test_that_question_is_in_the_users_language_not_in_that_of_the_advice():
    def set_volume(level: Annotated[int, Field(ge=0, le=100)]): ...

    reply = doubting_model(written("set_volume", level=1000)).chat("音量を1000に", [set_volume])
    assert reply.text == "levelを教えていただけますか？"


def test_a_bent_choice_has_a_low_confidence():
    def convert(city: str, unit: Literal["celsius", "fahrenheit"]): ...

    (call,) = scripted_model(written("convert", city="Oslo", unit="kelvin")).chat("Go.", [convert]).calls
    assert call.confidences["city"] > 0.99 > 0.01 > call.confidences["unit"] and call.confidence < 0.01


def test_a_legal_value_at_its_bound_is_written_once():
    model = scripted_model(script(100))
    assert model.chat("Keep 100.", [tool({"type": "integer", "maximum": 100})]).calls[0].arguments["x"] == 100
    assert len(model.generator.prompts) == 1


def test_the_calls_before_a_bent_one_are_delivered_once():
    model = scripted_model(*(f"{script('2026-03-01')}\n{script(day)}" for day in ("2 March 2026", "2026-03-02")))
    assert [call.arguments["x"] for call in model.chat("Go.", [tool(DATE)]).calls] == ["2026-03-01", "2026-03-02"]


class Receipt(BaseModel):
    day: date


def test_an_answer_is_written_again_too_and_the_first_try_is_never_streamed():
    model = scripted_model('{"day": "25/12/2018"}', '{"day": "2018-12-25"}')
    events = list(model.stream("Paid on 25/12/2018.", schema=Receipt.model_json_schema()))
    assert [event.text for event in events if isinstance(event, Text)] == ['{"day": "2018-12-25"}']
    with pytest.raises(GenerationError, match="'25/' for day"):
        scripted_model('{"day": "25/12/2018"}').extract("Paid on 25/12/2018.", Receipt)
