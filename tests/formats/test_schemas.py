import json
import random

import pytest
from formats.support import Turn, format_of, tool

from yobu.errors import RequestError
from yobu.messages import Call
from yobu.request import ToolSpec
from yobu.schema.validation import problems

HERMES = format_of("hermes")
STRING, INTEGER = {"type": "string"}, {"type": "integer"}
NODE = {"type": "object", "properties": {"n": INTEGER, "next": {"$ref": "#/$defs/Node"}}, "required": ["n"]}


def tagged(kind, **properties):
    return {"type": "object", "properties": {"kind": {"const": kind}, **properties}, "required": ["kind", *properties]}


def takes(schema):
    parameters = {"type": "object", "properties": {"x": schema}, "required": ["x"], "$defs": {"Node": NODE}}
    return ToolSpec("f", "", parameters)


def allows(turn, **arguments):
    return turn.allows(turn.format.family.write([Call("f", arguments)]))


def walk_and_validate(turn, seeds):
    """How many calls were checked. A tool that is listed as unenforced need only parse."""
    schemas, count = {spec.name: spec.parameters for spec in turn.request.tools}, 0
    for text in filter(None, (turn.walk(seed, 1500) for seed in seeds)):
        _, said, calls = turn.read(text)
        assert calls and not said, text
        for call in calls:
            if call.name not in turn.grammar.unenforced:
                assert problems(schemas[call.name], call.arguments) == [], (text, schemas[call.name])
            count += 1
    return count


@pytest.mark.parametrize("family", ["hermes", "qwen3-coder", "lfm2", "gemma-4"])
@pytest.mark.parametrize(
    ("schema", "good", "bad"),
    [
        ({"type": "integer", "minimum": 5, "exclusiveMaximum": 30}, [5, 29], [4, 30, 5.5]),
        ({"type": "number", "maximum": 1, "exclusiveMaximum": True}, [0.5, -7], [1, 2]),
        ({"type": "number", "minimum": 0.5}, [0.5, 7], [0.25, -1]),
        ({"type": "string", "minLength": 2, "maxLength": 3}, ["日本", "a\nb"], ["a", "abcd"]),
        ({"type": "string", "minLength": 300, "maxLength": 2000}, ["</a" * 100], ["a"]),
        ({"type": "string", "maxLength": 10**9}, ["a"], []),
        ({"type": "string", "pattern": r"[a-z]-\d", "maxLength": 9}, ["lot ab-17"], ["ab17", "a-1 is too long"]),
        ({"type": "string", "pattern": r"^\d{2}:\d{2}(:\d{2})?$"}, ["06:30"], ["6:30", "06:30 pm", "０６:３０"]),
        ({"type": "string", "format": "my-own"}, ["anything"], []),
        ({"type": "integer", "enum": [1, 12, "a"]}, [1, 12], ["a", 2]),
        ({"enum": [[1, "a"], {"k": None}]}, [[1, "a"], {"k": None}], [[1]]),
        ({"type": ["integer", "null"]}, [1, None], ["a"]),
        ({"type": "array", "items": INTEGER, "minItems": 1, "maxItems": 3}, [[1], [1, 2, 3]], [[], [1] * 4, ["a"]]),
        ({"type": "array", "maxItems": 0}, [[]], [[1]]),
        ({"type": "array", "prefixItems": [INTEGER, STRING], "items": False}, [[], [1, "a"]], [["a"], [1, "a", 2]]),
        ({"type": "array", "items": [INTEGER], "additionalItems": STRING}, [[1, "a", "b"]], [[1, 2]]),
        ({"$ref": "#/$defs/Node"}, [{"next": {"n": 2}, "n": 1}], [{"next": {}, "n": 1}, {"n": 1, "other": 1}]),
        ({"allOf": [tagged("a"), {"properties": {"n": INTEGER}, "required": ["n"]}]}, [{"n": 1, "kind": "a"}], [{}]),
        (
            {"oneOf": [tagged("a", n=INTEGER), tagged("b", n=STRING)]},
            [{"n": "x", "kind": "b"}],
            [{"n": 1, "kind": "b"}],
        ),
        ({"type": "object", "additionalProperties": INTEGER}, [{}, {"a": 1, "東": 2}], [{"a": "b"}]),
        ({"type": "object", "properties": {"n": INTEGER}, "additionalProperties": STRING}, [{"m": "a"}], [{"n": "a"}]),
        ({"type": "object", "properties": {"a": INTEGER, "never": False}}, [{"a": 1}], [{"never": 1}]),
        ({}, [1, "a", [None, {"k": True}]], []),
    ],
)
def test_what_the_grammar_enforces(family, schema, good, bad):
    turn = Turn(format_of(family), takes(schema))
    assert turn.grammar.unenforced == {}
    for value in good:
        assert turn.calls(turn.format.family.write([Call("f", {"x": value})])) == [Call("f", {"x": value})]
    assert [value for value in good if not allows(turn, x=value)] == []
    assert [value for value in bad if allows(turn, x=value)] == []


@pytest.mark.parametrize(
    ("schema", "relaxed", "slips_through", "still_refused"),
    [
        ({"type": "array", "items": INTEGER, "uniqueItems": True}, "uniqueItems", [1, 1], ["a"]),
        ({"type": "integer", "minimum": 0, "not": {"const": 3}}, "not", 3, -1),
        ({"type": "string", "pattern": "^(?!x)", "maxLength": 2}, "pattern", "x", "abc"),
        ({"type": "string", "format": "date"}, "format", "2031-02-29", "May"),
        ({"oneOf": [INTEGER, {"type": "number"}]}, "oneOf", 1, "a"),
        ({"type": "integer", "multipleOf": 5, "maximum": 200}, "multipleOf", 17, 205),
        ({"type": "object", "minProperties": 1}, "minProperties", {}, 1),
    ],
)
def test_only_the_hard_keyword_is_relaxed(schema, relaxed, slips_through, still_refused):
    turn = Turn(HERMES, takes(schema), tool("g", a=STRING))
    assert turn.grammar.unenforced == {"f": [relaxed]}
    assert allows(turn, x=slips_through) and not allows(turn, x=still_refused)
    assert problems(turn.request.tools[0].parameters, {"x": slips_through})


def test_keys_come_in_any_order_and_once_each():
    turn = Turn(HERMES, tool("f", ["a"], a=INTEGER, b=INTEGER, c=INTEGER))
    assert allows(turn, c=1, b=2, a=3) and allows(turn, a=1)
    assert not allows(turn, b=1) and not allows(turn, a=1, d=1)
    assert not turn.allows(HERMES.family.write([Call("f", {"a": 1, "b": 2})]).replace('"b"', '"a"'))


def test_a_tool_with_hundreds_of_keys():
    turn = Turn(HERMES, tool("f", ["k299"], **{f"k{index}": INTEGER for index in range(300)}))
    assert allows(turn, k200=1, k299=2, k0=3) and not allows(turn, k200=1)
    assert turn.grammar.unenforced == {}


def test_more_ranges_than_a_grammar_has_room_for_are_left_to_validation():
    tools = [tool(f"t{n}", x={"type": "number", "minimum": n + 0.5, "maximum": 1000 * n + 7}) for n in range(700)]
    turn = Turn(HERMES, *tools)
    assert "t0" not in turn.grammar.unenforced and turn.grammar.unenforced["t699"] == ["minimum", "maximum"]
    assert turn.allows(HERMES.family.write([Call("t699", {"x": 700.25})]))


def test_a_tool_that_nothing_fits_leaves_the_others_working():
    turn = Turn(HERMES, takes(False), tool("g"))
    assert list(turn.grammar.unenforced) == ["f"]
    assert turn.allows(HERMES.family.write([Call("g", {})]))


def test_escapes_of_any_character_are_allowed_but_not_half_a_pair():
    turn, text = Turn(HERMES, tool(x=STRING)), HERMES.family.write([Call("f", {"x": "@"})])
    assert turn.allows(text.replace("@", r"\u6625\ud83c\udf31"))
    assert turn.calls(text.replace("@", r"\u6625\ud83c\udf31")) == [Call("f", {"x": "春🌱"})]
    assert not turn.allows(text.replace("@", r"\ud83c"))


@pytest.mark.parametrize(
    ("schema", "cause"),
    [
        ({"type": "float"}, "float"),
        ({"$ref": "#/$defs/Missing"}, "Missing"),
        ({"pattern": "("}, "regex"),
        ({"required": "a"}, "array"),
        ({"default": {1, 2}}, "plain JSON"),
    ],
)
def test_an_illegal_schema_is_refused_by_name(schema, cause):
    with pytest.raises(RequestError, match=f"Tool 'f'.*{cause}"):
        Turn(HERMES, takes(schema))


def test_a_reference_never_reads_a_file(tmp_path):
    (tmp_path / "other.json").write_text('{"type": "integer"}')
    with pytest.raises(RequestError, match=r"other\.json"):
        problems({"$ref": (tmp_path / "other.json").as_uri()}, 1)


def test_problems_are_short_and_say_where():
    schema = tool(required=["a"], b={"type": "array", "items": {"type": "string", "maxLength": 3}}).parameters
    missing, long = sorted(problem.sentence for problem in problems(schema, {"b": ["ok", "x" * 10_000]}))
    assert missing == '"a" is a required property.'
    assert long.startswith("b.1: ") and long.endswith("longer than 3 characters.") and len(long) < 400


def random_schema(chance, depth=0):
    def inner():
        return random_schema(chance, depth + 1)

    def some(**options):
        return {key: chance.choice(values) for key, values in options.items() if chance.random() < 0.4}

    kind = chance.choice(["string", "integer", "number", "other", *(["array", "object", "mix"] * 2 * (depth < 3))])
    if kind == "string":
        patterns = ["^a.b$", "x|y", "^a|b$", r"^\w+$", r"^[^\d]{2}$", r"\s", "^(ab|c)+$", "a/b", r"^\.$", '"']
        return {"type": kind, **some(minLength=[0, 2], maxLength=[1, 5], pattern=patterns, format=["uuid", "x"])}
    if kind in ("integer", "number"):
        bounds = [-3, 0, 0.1, 2.5, 100]
        return {"type": kind, **some(minimum=bounds, maximum=bounds, exclusiveMinimum=bounds, multipleOf=[2, 0.5])}
    if kind == "array":
        return {"type": kind, "items": inner(), **some(minItems=[1, 2], maxItems=[0, 1, 3], prefixItems=[[inner()]])}
    if kind == "object":
        extras = some(required=[["a"], ["a", "b"], ["z"]], additionalProperties=[True, False, inner()])
        return {"type": kind, "properties": {key: inner() for key in chance.sample(["a", "b", "a b"], 2)}, **extras}
    if kind == "mix":
        return {chance.choice(["anyOf", "anyOf", "oneOf", "allOf"]): [inner(), inner()]}
    enums = [{"enum": ["1", 1, None, "a b", ""]}, {"const": "true"}, {"type": ["boolean", "string"]}]
    return chance.choice([*enums, {}, {"$ref": "#/$defs/Node"}, {"type": "null"}])


@pytest.mark.parametrize("family", ["hermes", "qwen3-coder", "minicpm5", "deepseek-v4", "nexusraven", "gemma-4"])
def test_walks_through_random_schemas_validate(family):
    format, count = format_of(family, special=True), 0
    for seed in range(100):
        turn = Turn(format, takes(random_schema(random.Random(seed))), choice="required", parallel=False)
        count += walk_and_validate(turn, range(3))
    assert count > 250


@pytest.mark.parametrize("family", ["hermes", "qwen3-coder", "lfm2"])
def test_real_mcp_tools_compile_and_their_walks_validate(shared, family):
    lines = (shared / "cases" / "mcp_tools.jsonl").read_text().splitlines()
    assert len(lines) == 227
    format = format_of(family, special=True)
    for line in lines:
        turn = Turn(format, ToolSpec.from_dict(json.loads(line)), choice="required", parallel=False)
        assert walk_and_validate(turn, range(2)) or walk_and_validate(turn, range(2, 20)), line
