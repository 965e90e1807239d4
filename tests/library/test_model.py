"""The public API, and the methods that take one turn."""

import asyncio
import re
import subprocess
import sys
from dataclasses import dataclass
from typing import TypedDict

import pytest
from library.support import call
from pydantic import BaseModel, field_validator

import yobu


def test_the_public_api():
    assert " ".join(yobu.__all__) == (
        "ArgumentDelta BusyError Call CallEnd CallStart ContextOverflowError Done Event GenerationError LimitError "
        "LoadError MCPTools Model Options Outcome Reasoning Reply RequestError Result Start Text Token Tokens Tool "
        "ToolError Usage Withheld YobuError load tool"
    )
    assert all(getattr(yobu, name) for name in yobu.__all__)
    methods = " ".join(name for name in dir(yobu.Model) if not name.startswith("_"))
    assert methods == "achat acomplete aextract arun astream chat close complete extract respond run stream"


@pytest.mark.parametrize("code", ["import yobu", "from yobu.cli import main; main(['--help'])"])
def test_starting_imports_nothing_heavy(code):
    report = "; import sys; print(*sys.modules, file=sys.stderr)"
    loaded = subprocess.run([sys.executable, "-c", code + report], capture_output=True, text=True).stderr.split()
    assert "yobu" in loaded
    assert not {"numpy", "pydantic", "asyncio", "httpx", "jinja2", "onnxruntime"} & set(loaded)


def explode(city: str):
    raise AssertionError


def test_chat_executes_nothing_and_equals_its_stream_and_its_async_twins(script):
    model = script(*[call("explode", city="大阪")] * 4)

    async def twins():
        return await model.achat("Go.", [explode]), [event async for event in model.astream("Go.", [explode])][-1].reply

    replies = model.chat("Go.", [explode]), list(model.stream("Go.", [explode]))[-1].reply, *asyncio.run(twins())
    assert [reply.calls for reply in replies] == [(yobu.Call("explode", {"city": "大阪"}),)] * 4


def test_an_unknown_option_is_refused_by_name(script):
    with pytest.raises(yobu.RequestError, match=r"'temprature'\. Did you mean 'temperature'"):
        script().chat("Hi.", temprature=1)


def test_one_stop_string_is_not_read_as_its_letters(script):
    assert script("one, two, three").chat("Count.", stop="two").text == "one, "


class City(BaseModel):
    name: str

    @field_validator("name")
    @classmethod
    def capitalised(cls, name):
        assert name.istitle(), "needs a capital"
        return name


@dataclass
class Town:
    name: str


class Village(TypedDict):
    name: str


@pytest.mark.parametrize(
    ("into", "value"),
    [
        (City, City(name="Nara")),
        (Town, Town("Nara")),
        (Village, {"name": "Nara"}),
        ({"type": "object", "properties": {"name": {"type": "string"}}}, {"name": "Nara"}),
    ],
)
def test_extract_fills_any_kind_of_schema(script, into, value):
    assert script('{"name": "Nara"}').extract("I live in Nara.", into) == value
    assert script('{"name": "Nara"}').extract("I live in Nara.", schema=into) == value


def test_extract_tries_again_when_a_python_validator_objects_but_not_for_ever(script):
    assert script('{"name": "nara"}', '{"name": "Nara"}').extract("Go.", City).name == "Nara"
    with pytest.raises(yobu.GenerationError, match="needs a capital"):
        script(*['{"name": "nara"}'] * 3).extract("Go.", City)


def test_a_value_that_is_cut_off_is_an_error(script):
    with pytest.raises(yobu.GenerationError, match="cut off"):
        script("123456789").extract("Go.", int, max_tokens=2)
    with pytest.raises(yobu.GenerationError, match="cut off"):
        script("123456789").complete("Go:", regex=r"\d{9}", max_tokens=2)


@pytest.mark.parametrize(
    ("grammar", "pattern"),
    [
        ('root ::= "yes" | "no"', "yes|no"),
        ('start: "yes" | "no"', "yes|no"),
        (r"\d{2}:\d{2}", r"\d\d:\d\d"),
        (re.compile("[a-c]{3}"), "[a-c]{3}"),
        ({"type": "boolean"}, "true|false"),
    ],
)
def test_complete_follows_every_kind_of_grammar(small_model, grammar, pattern):
    assert re.fullmatch(pattern, small_model.complete("The answer is: ", grammar=grammar).strip())
