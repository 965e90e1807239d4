"""A tool of Python types: what it is called with, and what others are told of it."""

import json
import re
from datetime import date, datetime, timedelta
from decimal import Decimal
from enum import IntEnum
from fractions import Fraction
from types import SimpleNamespace
from typing import Annotated

import pytest
from library.support import call
from pydantic import BaseModel, ConfigDict, Field, NegativeFloat, PositiveFloat, PositiveInt

import yobu

PRIVATE = re.compile(r"python-|\(\?u\)")


def book(
    start: datetime,
    gaps: list[timedelta],
    price: Decimal,
    name: Annotated[str, Field(pattern=r"\A\w+\z")],
    code: Annotated[str, Field(pattern=re.compile("^[a-z]+$", re.IGNORECASE))],
):
    return repr((start, name, code))


class Booking(BaseModel):
    start: datetime


def test_a_spec_for_another_server_is_standard():
    assert yobu.tool(book, name="other").spec.to_dict()["function"]["parameters"]["properties"] == {
        "start": {"type": "string", "format": "date-time"},
        "gaps": {"type": "array", "items": {"type": "string", "format": "duration"}},
        "price": {"anyOf": [{"type": "number"}, {"type": "string"}]},
        "name": {"type": "string", "pattern": r"^\w+$"},
        "code": {"type": "string"},
    }
    assert not PRIVATE.search(json.dumps(yobu.tool(Booking).spec.to_dict()))


def test_the_model_is_shown_no_private_format_and_is_held_to_no_standard_one(script):
    arguments = {"start": "2031-02-03T04:05", "gaps": [], "price": 1, "name": "Zoë", "code": "AB"}
    model = script(call("book", **arguments), "Ok.")
    (outcome,) = model.run("Go.", [book], withhold=False).calls
    assert outcome.result == repr((datetime(2031, 2, 3, 4, 5), "Zoë", "AB"))
    assert not PRIVATE.search("".join(model.generator.prompts))


@pytest.mark.parametrize("number", ["19.90", "1.234567890123456789", "2.5"])
@pytest.mark.parametrize("kind", [Decimal, Fraction])
def test_a_number_in_a_union_with_text_keeps_its_digits(script, kind, number):
    class Line(BaseModel):
        model_config = ConfigDict(strict=True)
        amounts: list[kind | str]
        day: date
        weight: float

    line = script(f'{{"amounts": [{number}, "free"], "day": "2031-02-03", "weight": 1.50}}').extract("Go.", Line)
    assert repr(line) == repr(Line(amounts=[kind(number), "free"], day=date(2031, 2, 3), weight=1.5))


class Level(IntEnum):
    LOW = 10
    HIGH = 20


@pytest.mark.parametrize(
    ("kind", "text", "value"),
    [
        (int, "1500e3", 1_500_000),
        (PositiveInt, "2500e2", 250_000),
        (PositiveFloat, "1500e-6", 0.0015),
        (NegativeFloat, "-0.05e3", -50.0),
        (dict[Level, int], '{"20": 1}', {Level.HIGH: 1}),
        ({"type": "string", "pattern": r"^[\w-.]+\d-[\d-]$"}, '"a-b.1--"', "a-b.1--"),
    ],
)
def test_rarer_spellings_arrive_whole(script, kind, text, value):
    assert repr(script(text).extract("Go.", kind)) == repr(value)


@pytest.mark.parametrize("sample", [{"type": "string", "amount": "number"}, {"type": "object", "vendor": "string"}])
def test_a_sample_with_a_field_called_type_is_no_schema(script, sample):
    with pytest.raises(yobu.RequestError, match="sample of the data"):
        script().extract("Go.", sample)


def test_a_plain_object_is_shown_by_its_public_attributes(script):
    class Account:
        def __init__(self):
            self.sum, self.bank, self._pin = Decimal("1.50"), self, "secret"

    account = Account()
    tool = yobu.tool(lambda: [account, SimpleNamespace(a=1)], name="find")
    messages = script(call("find"), "Ok.").run("Go.", [tool], withhold=False).messages
    assert json.loads(messages[-2]["content"]) == [{"sum": "1.50", "bank": repr(account)}, {"a": 1}]
