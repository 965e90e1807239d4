"""One table of calls, in every family's syntax."""

import pytest
from formats.support import Turn, format_of, tool

from yobu.events import ArgumentDelta
from yobu.messages import Call
from yobu.schema.validation import problems
from yobu.syntax.families import FAMILIES
from yobu.testing import scripted_model

STRING, INTEGER = {"type": "string"}, {"type": "integer"}
POINT = {"type": "object", "properties": {"x": {"type": "number"}, "名前": STRING}, "required": ["x"]}
TOOLS = (
    tool("note", ["text"], text=STRING, count=INTEGER, urgent={"type": "boolean"}),
    tool("note_all", points={"type": "array", "items": POINT}, extra={"type": "object"}),
    tool("yard-tools.open:gate", **{"gate-no": {"enum": [1, 12, "auto"]}, "from": STRING}),
    tool("注文", 種類={"enum": ["煎茶", "ほうじ茶"]}, label={"type": ["string", "null"]}),
    tool("pick", n={"anyOf": [{"type": "integer", "minimum": 5}, STRING]}, lot={"type": "string", "pattern": r"^a\d$"}),
    tool("ring"),
)
CALLS = [
    Call("note", {"text": "plain"}),
    Call("note", {"urgent": True, "count": -3, "text": ""}),
    Call("note", {"text": "123", "urgent": False}),
    Call("note", {"text": "\t  stir()\n\n"}),
    Call("note", {"text": "\n春季番茄苗 한국어 🌱"}),
    Call("note", {"text": """print({"a": 'C:\\new'}) <b> & </x>, y=[1])"""}),
    Call("note_all", {"points": [{"名前": "a, b", "x": 1.5}, {"x": -2}], "extra": {"k": [None, True, {}]}}),
    Call("note_all", {"points": []}),
    Call("yard-tools.open:gate", {"gate-no": 12, "from": "null"}),
    Call("yard-tools.open:gate", {"gate-no": "auto"}),
    Call("注文", {"種類": "ほうじ茶", "label": None}),
    Call("注文", {"label": "7"}),
    Call("pick", {"n": 7}),
    Call("pick", {"n": "3"}),
    Call("ring", {}),
]


@pytest.fixture(scope="module", params=[(name, special) for name in FAMILIES for special in (False, True)], ids=str)
def format(request):
    return format_of(request.param[0], special=request.param[1])


def wrapped(format, text):
    return format.family.answer.open + text if format.family.answer else text


def test_a_call_is_allowed_and_read_back(format):
    turn = Turn(format, *TOOLS)
    for call in CALLS:
        text = format.family.write([call])
        assert turn.allows(text), text
        assert turn.read(text) == ("", "", [call]), text


def test_several_calls_unless_parallel_is_off(format):
    text = format.family.write(CALLS)
    assert Turn(format, *TOOLS).allows(text) == (format.family.separator is not None)
    assert not Turn(format, *TOOLS, parallel=False).allows(text)
    if format.family.separator is not None:
        assert Turn(format, *TOOLS).calls(text) == CALLS


def test_choice_is_enforced(format):
    answer, ring, note = wrapped(format, "It is 20°C."), format.family.write(CALLS[-1:]), format.family.write(CALLS[:1])
    for options, expected in [
        ({}, [True, True, True]),
        ({"choice": "none"}, [True, False, False]),
        ({"choice": "required"}, [False, True, True]),
        ({"choice": "required", "allowed": ("ring",)}, [False, True, False]),
    ]:
        turn = Turn(format, *TOOLS, **options)
        assert [turn.allows(text) for text in (answer, ring, note)] == expected, options
    assert Turn(format, *TOOLS).read(answer) == ("", "It is 20°C.", [])


def test_text_before_a_call_is_kept(format):
    turn, text = Turn(format, *TOOLS), wrapped(format, "One moment.\n") + format.family.write(CALLS[:1])
    if not format.family.anchored:
        assert turn.read(text) == ("", "One moment.", CALLS[:1])
    if not format.family.anchored and not format.family.answer:
        assert turn.allows(text)


def test_invalid_calls_cannot_be_written(format):
    turn = Turn(format, *TOOLS)
    for call in (Call("note", {}), Call("note", {"text": "a", "count": 1.5}), Call("ring", {"x": 1}), Call("no", {})):
        assert not turn.allows(format.family.write([call])), call


def test_a_call_or_an_answer_of_the_schema(format):
    turn = Turn(format, *TOOLS, schema={"type": "object", "properties": {"note": STRING}})
    answer = '{"note": "<tool_call"}'
    assert turn.allows(wrapped(format, answer))
    assert turn.read(wrapped(format, answer)) == ("", answer, [])
    assert turn.allows(format.family.write(CALLS[:1]))
    assert turn.calls(format.family.write(CALLS[:1])) == CALLS[:1]
    assert not turn.allows(wrapped(format, "Hello"))


def test_a_cut_off_call_is_not_delivered(format):
    turn, text = Turn(format, *TOOLS), format.family.write(CALLS[:1])
    for end in range(len(format.family.trigger), text.index("plain") + 6):
        _, said, calls = turn.read(text[:end], complete=False)
        assert calls == []
        assert said == "" or format.family.anchored


def test_strings_are_streamed_in_literal_utf8(format):
    events = Turn(format, *TOOLS).events(format.family.write([Call("note", {"text": "春季番茄苗"})]), size=1)
    deltas = [event.text for event in events if isinstance(event, ArgumentDelta)]
    assert "".join(deltas) == '{"text": "春季番茄苗"}'
    assert "番" in deltas


def test_random_walks_parse_and_validate(format):
    turn = Turn(format, *TOOLS, choice="required")
    assert turn.grammar.unenforced == {}
    texts = list(filter(None, (turn.walk(seed, 600) for seed in range(6))))
    assert texts
    for text in texts:
        _, said, calls = turn.read(text)
        assert calls and not said, text
        for call in calls:
            assert problems(next(t.parameters for t in TOOLS if t.name == call.name), call.arguments) == [], text


def test_a_whole_turn_through_the_scheduler(format):
    # The turn steers SmolLM2 by the ordinary tokens that its real vocabulary spells the markers in.
    controls = () if format.family.name == "smollm2" else tuple(format.vocabulary.controls)[2:]
    calls = CALLS[5:6] if format.family.separator is None else [CALLS[5], CALLS[10], CALLS[-1]]
    with scripted_model(
        format.family.write(calls), family=format.family.name, controls=controls, context=8192
    ) as model:
        reply = model.chat("Hi", tools=[spec.to_dict() for spec in TOOLS])
    assert (reply.text, list(reply.calls), reply.finish) == ("", calls, "calls")
