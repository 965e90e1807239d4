"""What fuzz.py and random walks have found."""

import re

import pytest
from formats.support import Turn, format_of
from formats.test_schemas import allows, takes, walk_and_validate

from yobu.errors import RequestError
from yobu.messages import Call
from yobu.testing import scripted_model

DRAFT_4 = "http://json-schema.org/draft-04/schema#"
HERMES = format_of("hermes")


@pytest.mark.parametrize("schema", [{"prefixItems": 1}, {"$schema": DRAFT_4, "prefixItems": 1}])
def test_nonsense_in_a_keyword_of_another_draft(schema):
    assert Turn(HERMES, schema=schema).allows("[1]")


def test_a_regular_expression_that_ends_with_a_backslash():
    with pytest.raises(RequestError, match="backslash"):
        Turn(HERMES, regex="a\\")
    assert Turn(HERMES, regex="a\\\\").allows("a\\")


def test_a_raw_string_with_a_huge_least_length():
    turn = Turn(format_of("minicpm5"), takes({"type": "string", "minLength": 10**30}))
    assert turn.grammar.unenforced == {"f": ["minLength"]} and allows(turn, x="a")


@pytest.mark.parametrize("rules", [{"multipleOf": 2}, {"minimum": 8709, "maximum": 8709}])
def test_a_number_just_before_a_control_token(rules):
    turn = Turn(format_of("minicpm5", special=True), takes({"type": "integer", **rules}), choice="required")
    assert walk_and_validate(turn, range(40))


def test_a_bare_key_with_a_combining_mark():
    turn, call = Turn(format_of("gemma-4"), takes({"type": "object"})), Call("f", {"x": {"e\u0301\u3000": 1}})
    assert allows(turn, **call.arguments)
    assert turn.calls(turn.format.family.write([call])) == [call]


def test_a_raw_string_that_nothing_fits_is_no_dead_end():
    schema = {"type": "string", "maxLength": 1, "pattern": "abc"}
    turn = Turn(format_of("qwen3-coder"), takes(schema), choice="required", parallel=False)
    assert turn.grammar.unenforced == {"f": ["pattern"]} and walk_and_validate(turn, range(3))


@pytest.mark.parametrize("family", ["hermes", "qwen3-coder"])
def test_fixed_text_that_is_spelled_like_a_control_token(family):
    text = "a <|im_end|> b"
    with scripted_model(family=family) as model:
        reply = model.chat("Hi", tools=[takes({"const": text}).to_dict()], tool_choice="required")
        assert reply.calls == (Call("f", {"x": text}),)
        assert model.complete("Go", regex=re.escape(text)) == text
        assert model.complete("Go", grammar=f'root ::= "{text}"') == text
