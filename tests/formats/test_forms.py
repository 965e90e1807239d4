"""The model is told a value's form before it writes."""

import pytest

from yobu.schema.forms import form_of
from yobu.schema.places import Place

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
        ({"enum": [1, 2], "x-enum-varnames": ["LOW", "HIGH"]}, "one of 1 for LOW, 2 for HIGH"),
        ({"oneOf": [{"const": 1, "title": "Low"}, {"const": 2, "title": "High"}]}, "one of 1 for Low, 2 for High"),
        ({"type": "string", "format": "my-own"}, ""),
        ({}, ""),
    ],
)
def test_a_form_in_words(schema, form):
    assert form_of(Place.root(schema)) == form
