"""What surrounds the calls: reasoning, free text, answers of a given form, and markup that goes wrong."""

import pytest
from formats.support import Turn, format_of, tool

from yobu.errors import RequestError
from yobu.events import CallEnd, CallStart, Text
from yobu.format import Format
from yobu.messages import Call
from yobu.request import Request
from yobu.syntax.parser import Parser
from yobu.testing import byte_vocabulary

CHATML = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content.split('</think>')[-1] }}<|im_end|>\n{% endfor %}"
)
MAY_THINK = CHATML + "<|im_start|>assistant\n{{ '<think></think>' if enable_thinking is false }}"
MUST_THINK = CHATML + "<|im_start|>assistant\n{{ '<think>\n' }}"
TOOL, CALL = tool(bed={"type": "string"}), Call("f", {"bed": "north"})
HERMES = format_of("hermes")
WRITTEN = HERMES.family.write([CALL])


@pytest.fixture(params=[False, True], ids=["spelled", "special"])
def special(request):
    return request.param


def test_reasoning_comes_apart(special):
    turn = Turn(format_of("hermes", template=MAY_THINK, special=special), TOOL)
    text = f"<think>\nDry.\n</think>\n\nOn it.\n{WRITTEN}"
    assert not turn.prompt.thinking and turn.allows(text) and turn.allows(WRITTEN) and turn.allows("<b>Hi</b>")
    assert turn.read(text) == ("Dry.", "On it.", [CALL])


def test_a_prompt_may_open_the_reasoning(special):
    turn = Turn(format_of("hermes", template=MUST_THINK, special=special), TOOL, choice="required")
    assert turn.prompt.thinking and turn.allows(f"Dry.</think>\n\n{WRITTEN}") and not turn.allows("Dry.")
    assert turn.read(f"Dry.</think>\n\n{WRITTEN}") == ("Dry.", "", [CALL])


@pytest.mark.parametrize("template", [MAY_THINK, MUST_THINK, CHATML + "<|im_start|>assistant\n"])
def test_reasoning_can_be_switched_off(template):
    turn = Turn(format_of("hermes", template=template, special=True), TOOL, reasoning=False)
    assert not turn.prompt.thinking and turn.allows(WRITTEN) and not turn.allows("<think>Hm</think>Hi")


def test_a_rehearsed_call_is_not_made_but_one_that_ends_the_turn_is():
    turn = Turn(format_of("hermes", template=MUST_THINK), TOOL)
    assert turn.read(f"Maybe {WRITTEN}</think>No.") == (f"Maybe {WRITTEN}", "No.", [])
    assert turn.calls(f"I will. {WRITTEN}") == [CALL]
    assert turn.read(f"I will. {WRITTEN}", complete=False)[2] == []


@pytest.mark.parametrize(
    ("template", "written", "closing"),
    [(MUST_THINK, "Hm", "\n</think>"), (MAY_THINK, "<think>\nHm\n", "</think>"), (MUST_THINK, "Hm</th", "ink>")],
)
def test_reasoning_can_be_closed_early(special, template, written, closing):
    format = format_of("hermes", template=template, special=special)
    turn = Turn(format, TOOL, choice="required")
    first = turn.prompt
    prompt = format.close_reasoning(first, written)
    assert (prompt.text, prompt.thinking) == (first.text + written + closing, False)
    assert list(prompt.tokens) == format.vocabulary.encode(prompt.text)
    turn.start_from(prompt)
    assert turn.allows(f"\n\n{WRITTEN}")
    assert turn.read(f"\n\n{WRITTEN}") == ("", "", [CALL])


def test_harmony_channels(special):
    turn = Turn(format_of("gpt-oss", special=special), TOOL)
    thought = "<|channel|>analysis<|message|>Dry.<|end|><|start|>assistant"
    call = '<|channel|>commentary to=functions.f <|constrain|>json<|message|>{"bed":"north"}'
    for rest, expected in ((call, ("Dry.", "", [CALL])), ("<|channel|>final<|message|>Hi", ("Dry.", "Hi", []))):
        assert turn.allows(thought + rest)
        assert turn.read(thought + rest) == expected


def test_minicpm3_thinks_then_calls_then_speaks(special):
    turn = Turn(format_of("minicpm3", special=special), TOOL, tool("g", **{"from": {"type": "boolean"}}))
    text = (
        "<|thought_start|>\n我要调用\n<|thought_end|>\n"
        '<|tool_call_start|>\n```python\nf(bed="north")\ng(from=true)\n```\n<|tool_call_end|>\n好的'
    )
    assert turn.allows(text)
    assert turn.read(text) == ("我要调用", "好的", [CALL, Call("g", {"from": True})])


def test_nexusraven_nests_calls_only_when_asked():
    format = Format(byte_vocabulary(("<human_end>",)), None)
    tools, text = (TOOL, tool("driest", among={"type": "integer"})), "Call: f(bed=driest(among=3))<bot_end>"
    turn = Turn(format, *tools, nested=True)
    assert "Function:\ndef driest(among: int = None):\n" in turn.prompt.text
    assert turn.prompt.text.endswith("User Query: Hi<human_end>\n")
    assert turn.allows(text) and not Turn(format, *tools).allows(text)
    assert turn.calls(text) == [Call("f", {"bed": Call("driest", {"among": 3})})]
    assert format.family.write(turn.calls(text)) == text


@pytest.mark.parametrize("value", ["6*7", "open('x')", "__import__('os')", "[1]+[2]", "1e99999"])
def test_nothing_is_evaluated(value):
    text = f"Call: f(bed={value})<bot_end>"
    assert Turn(format_of("nexusraven"), TOOL, nested=True).read(text) == ("", text, [])


def test_smollm2_declines_with_an_empty_list():
    format, text = format_of("smollm2"), "<tool_call>[]</tool_call>"
    assert Turn(format, TOOL).allows(text) and not Turn(format, TOOL, choice="required").allows(text)
    assert Turn(format, TOOL).events(text) == []


def test_a_closer_that_ends_the_turn_never_arrives():
    turn = Turn(Format(byte_vocabulary(("<bot_end>",)), None, family="nexusraven"), TOOL)
    assert turn.calls("Call: f(bed='north');") == [CALL]
    assert Turn(HERMES, TOOL).calls(WRITTEN.removesuffix("</tool_call>")) == [CALL]


def test_without_tools_nothing_is_constrained_or_parsed():
    turn = Turn(HERMES)
    assert turn.grammar.lark is None
    assert turn.read(f" {WRITTEN}\n") == ("", f" {WRITTEN}\n", [])


def test_a_raw_prompt_and_its_text_are_untouched():
    format = format_of("hermes", template=MUST_THINK)
    request = Request(raw_prompt="<|im_start|>Once <think>")
    prompt = format.prompt(request)
    assert prompt.tokens[0] == format.vocabulary.controls["<|im_start|>"] and not prompt.thinking
    assert Parser.of(format.spec(request, prompt)).feed(" <think>a\n") == [Text(" <think>a\n")]


def test_markup_inside_a_string_or_an_answer_is_data():
    call = Call("f", {"bed": WRITTEN})
    assert Turn(HERMES, TOOL).calls(HERMES.family.write([call])) == [call]
    assert Turn(HERMES, TOOL, schema={"type": "string"}).read('"<tool_call>"') == ("", '"<tool_call>"', [])


def test_the_parser_takes_any_spacing():
    text = '<tool_call> { "name":"f",\n  "arguments" : { \'bed\':\t\'north\', } }</tool_call>'
    assert Turn(HERMES, TOOL).calls(text) == [CALL]


@pytest.mark.parametrize(
    "text", ["<tool_call> is a tag", WRITTEN.replace('"f"', '"fly"'), WRITTEN.replace(": {", ": {{")]
)
def test_markup_that_is_no_call_is_handed_on_as_text(text):
    assert Turn(HERMES, TOOL).read(f"See {text}") == ("", f"See {text}", [])


def test_calls_are_numbered_and_keep_their_ids():
    events = Turn(HERMES, TOOL).events(HERMES.family.write([CALL, CALL]))
    starts = [(event.index, event.id) for event in events if isinstance(event, CallStart)]
    assert starts == [(event.index, event.call.id) for event in events if isinstance(event, CallEnd)]
    assert [index for index, _ in starts] == [0, 1] and starts[0][1] != starts[1][1]


@pytest.mark.parametrize(
    ("form", "good", "bad"),
    [
        ({"regex": r"\d{3}-\d/[あ-ん]+"}, "123-4/すし", "１２３-4/すし"),
        ({"regex": r"^(yes|no)$"}, "no", "no!"),
        ({"grammar": '\ufeffroot ::= "(" root ")" | [a-c]+\r\n'}, "((ab))", "((ab)"),
        ({"grammar": 'root ::= word "s"\nword ::= [a-z]+'}, "cats", "cat"),
        ({"grammar": 'root ::= word "s" root?\nword ::= [a-z]+ # plural'}, "cats", "cat"),
        ({"grammar": r'root ::= "\u00e9\x22\[/\n" [\u3042-\u3093\x5d]{2} . ("a" | "ab") "bc"'}, 'é"[/\nあ]\nabc', "é"),
        ({"grammar": 'start: "a" NUMBER ("," NUMBER)*\nNUMBER: /[0-9]+/ // the end'}, "a1,22", "a1,"),
        ({"schema": {"type": "array", "items": {"type": "integer"}}}, "[1, 2]", "[1,\n\n2]"),
    ],
)
def test_answers_of_a_given_form(form, good, bad):
    for turn in (Turn(HERMES, **form), Turn(HERMES, TOOL, **form), Turn(HERMES, raw_prompt="Go", **form)):
        assert turn.allows(good) and not turn.allows(bad)
        assert turn.read(good) == ("", good, [])
    assert Turn(HERMES, TOOL, **form).allows(WRITTEN)
    assert Turn(format_of("hermes", template=MUST_THINK), **form).allows(f"Hm</think>\n\n{good}")


@pytest.mark.parametrize(
    ("form", "cause"),
    [
        ({"regex": "(a"}, "regular expression"),
        ({"regex": "(?<=a)b"}, "look-"),
        ({"grammar": "root ::= missing"}, "missing"),
        ({"grammar": "start: missing"}, "missing"),
        ({"grammar": 'start: "a"\n}\nother: "b"'}, "grammar"),
        ({"grammar": ""}, "grammar"),
        ({"grammar": "root ::= " + "(" * 5000}, "grammar"),
        ({"schema": {"type": "integer", "enum": ["a"]}}, "No value"),
    ],
)
def test_a_bad_form_is_refused(form, cause):
    with pytest.raises(RequestError, match=cause):
        Turn(HERMES, **form)
