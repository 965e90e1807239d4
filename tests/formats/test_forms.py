"""The model is told a value's form before it writes."""

from dataclasses import dataclass
from datetime import date, datetime
from enum import Enum, IntEnum, auto
from typing import Annotated

import pytest
from formats.support import Turn, format_of
from pydantic import Field
from typing_extensions import Doc

import yobu
from yobu.format import Format
from yobu.schema.forms import form_of, with_forms
from yobu.schema.places import Place
from yobu.testing import byte_vocabulary, scripted_model

DATE = "a date as YYYY-MM-DD, year then month then day"


@pytest.mark.parametrize(
    ("schema", "form"),
    [
        ({"anyOf": [{"type": "string", "format": "date"}, {"type": "null"}]}, DATE),
        ({"type": "number", "minimum": 0, "maximum": 1}, "a number from 0 to 1"),
        (
            {"type": "integer", "exclusiveMinimum": 0, "multipleOf": 5},
            "a whole number that is above 0 and a multiple of 5",
        ),
        ({"type": "integer"}, "a whole number in digits"),
        ({"type": "string", "pattern": "^[A-Z]{2}$"}, "text matching ^[A-Z]{2}$"),
        ({"type": "string", "maxLength": 8}, "text of at most 8 characters"),
        ({"enum": ["a", 2]}, 'one of "a", 2'),
        ({"enum": [1, 2], "x-enum-varnames": ["LOW", "HIGH"]}, "LOW = 1, HIGH = 2"),
        ({"oneOf": [{"const": 1, "title": "Low"}, {"const": 2, "title": "High"}]}, "Low = 1, High = 2"),
        ({"type": "string", "format": "my-own"}, ""),
        ({}, ""),
    ],
)
def test_a_form_in_words(schema, form):
    assert form_of(Place.root(schema)) == form


class Desk(IntEnum):
    RETURNS = 1
    SHIPPING = 2


class Tone(Enum):
    """How it should sound."""

    WARM = auto()
    COLD = auto()


@dataclass
class Stay:
    nights: list[date]
    room: Annotated[str, "as on the key"]


def route(
    desk: Desk,
    due: datetime | None,
    land: Annotated[str, "two-letter ISO code"],
    tags: list[Annotated[str, Doc("in lower case")]],
    tone: Tone,
    code: Annotated[str, Field(pattern=r"^\w{3}$", description="From the label")],
    share: Annotated[float, Field(ge=0.125, le=0.875)],
):
    """Route a ticket.

    Args:
        desk: Who takes it.
        code: Without spaces.
        tone: Of the reply.

    Never route a ticket twice.
    """


TOLD = [
    "Who takes it. (RETURNS = 1, SHIPPING = 2)",
    "YYYY-MM-DDThh:mm:ss, year then month then day",
    "two-letter ISO code",
    "in lower case",
    "How it should sound. Of the reply. (WARM = 1, COLD = 2)",
    "From the label. Without spaces.",
    "w{3}$",
    "0.875",
    "Never route a ticket twice.",
]


def prompt_for(format, tool):
    return Turn(format, yobu.tool(tool).spec).prompt.text


@pytest.mark.parametrize("family", ["generic", "smollm2", "hermes", "nexusraven"])
def test_every_listing_tells_the_forms(family):
    prompt = prompt_for(format_of(family), route)
    assert [text for text in TOLD if text not in prompt] == []
    assert [text for text in ("python-", "(?u)", "x-enum") if text in prompt] == []


def test_every_real_template_tells_the_forms(shared):
    paths = sorted((shared / "templates").rglob("*.jinja"))
    assert len(paths) > 20
    prompts = {path.name: prompt_for(Format(byte_vocabulary(), path.read_text("utf-8")), route) for path in paths}
    assert [(name, text) for name, prompt in prompts.items() for text in TOLD if text not in prompt] == []


def test_an_output_schema_tells_the_forms():
    with scripted_model('{"nights": [], "room": "a"}') as model:
        model.extract("Go", Stay)
        assert f"each {DATE}" in model.generator.prompts[0] and "as on the key" in model.generator.prompts[0]


def test_nothing_is_added_where_there_is_no_form():
    class Colour(Enum):
        DARK_RED = "dark red"

    def paint(colour: Colour, coats: Annotated[int, Field(ge=1)], note: str, price: float | None = None): ...

    schema = yobu.tool(paint).spec.parameters
    assert with_forms(schema) == schema and "description" not in str(schema)
