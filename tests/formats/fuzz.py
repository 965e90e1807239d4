"""Fuzzes what reads untrusted text: `python tests/formats/fuzz.py parser|schema|grammar|history [libFuzzer's options]`.

It needs `pip install atheris`. Each finding is kept as a test in test_findings.py.
"""

import json
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path

import atheris

sys.path.insert(0, str(Path(__file__).parents[1]))
with atheris.instrument_imports(
    include=["yobu.grammar", "yobu.schema", "yobu.syntax", "yobu.prompt", "llguidance.gbnf_to_lark"]
):
    from formats.support import Turn, format_of, summary
    from formats.test_families import CALLS, TOOLS
    from formats.test_schemas import takes, walk_and_validate
    from formats.test_turn import MAY_THINK

    from yobu.errors import RequestError
    from yobu.messages import Call, Message
    from yobu.syntax.families import FAMILIES

KEYWORDS = """type enum const properties required additionalProperties items prefixItems additionalItems
minItems maxItems minLength maxLength pattern format minimum maximum exclusiveMinimum multipleOf
anyOf oneOf allOf not $ref $schema $id patternProperties minProperties a b""".split()  # noqa: SIM905
SCALARS = [
    *(0, 1, 2, -1, 2.0, 0.5, 10**30, 1e300, True, False, None, "", "a", "b", "é\n'\"", "\ud800", "^a+$", "a|^b"),
    *(
        "string",
        "integer",
        "number",
        "array",
        "object",
        "null",
        "uuid",
        "#",
        "#/$defs/Node",
        "#/properties",
        "#/required",
    ),
    *("http://json-schema.org/draft-04/schema#", "http://json-schema.org/draft-07/schema#"),
]
GRAMMAR_PIECES = [
    "root",
    " ::= ",
    "start: ",
    "a",
    "A",
    '"',
    "[",
    "]",
    "(",
    ")",
    "/",
    "\\",
    "|",
    "*",
    "{2,",
    "}",
    "\n",
    " ",
]


@cache
def turn_of(family, structured):
    options = {"schema": {}} if structured else {}
    return Turn(format_of(family, template=MAY_THINK), *TOOLS, nested=FAMILIES[family].nests, **options)


@cache
def special_format(family):
    return format_of(family, special=True)


def mixture(data, pieces):
    """Text made of slices of `pieces` and of anything at all."""
    text = ""
    while data.remaining_bytes():
        piece, kind = data.PickValueInList(pieces), data.ConsumeIntInRange(0, 3)
        cut = data.ConsumeIntInRange(0, len(piece))
        text += data.ConsumeUnicodeNoSurrogates(4) if kind == 3 else (piece, piece[:cut], piece[cut:])[kind]
    return text


def parser(data):
    turn = turn_of(data.PickValueInList(list(FAMILIES)), data.ConsumeBool())
    complete, size = data.ConsumeBool(), data.ConsumeIntInRange(1, 9)
    pieces = [turn.format.family.write([call]) for call in CALLS] + [turn.format.family.write(CALLS[:2])]
    text = mixture(data, [*pieces, "<think>", "</think>", "\\ud83c\\udf31", "ring()", " \n"])
    whole, chunked = (summary(turn.events(text, step, complete), turn.request.nested) for step in (None, size))
    assert whole == chunked, text


def value(data, depth=0):
    kind = data.ConsumeIntInRange(0, 2) if 0 < depth < 5 else 0 if depth else 2
    if kind == 0:
        return data.PickValueInList(SCALARS)
    size = range(data.ConsumeIntInRange(0, 3))
    return (
        [value(data, depth + 1) for _ in size]
        if kind == 1
        else {data.PickValueInList(KEYWORDS): value(data, depth + 1) for _ in size}
    )


def schema(data):
    family, drawn = data.PickValueInList(["hermes", "minicpm5", "lfm2", "gemma-4"]), value(data)
    try:
        with suppress(RequestError):
            walk_and_validate(Turn(special_format(family), takes(drawn), choice="required", parallel=False), [0])
    except Exception:
        print(family, json.dumps(drawn))
        raise


def grammar(data):
    kind, text = data.PickValueInList(["grammar", "regex"]), mixture(data, GRAMMAR_PIECES)
    with suppress(RequestError):
        error = Turn(turn_of("hermes", False).format, **{kind: text}).matcher().get_error()
        assert not error, (kind, text)


def history(data):
    format = turn_of("hermes", False).format
    messages = []
    for _ in range(data.ConsumeIntInRange(1, 6)):
        role, id = data.PickValueInList(["system", "user", "assistant", "tool"]), data.PickValueInList(["", "a", "b"])
        calls = (Call("ring", {}, id),) * data.ConsumeIntInRange(0, 2) if role == "assistant" else ()
        messages.append(Message(role, f"mark{len(messages)}", calls, call_id=id))
    text = mixture(data, ["<|im_end|>", "</think>", "\U0001d0f4", "\U0001d0f5", "0", "1"])
    plain, odd = (Turn(format, messages=(*messages, Message("user", f"({said})"))).prompt for said in ("", text))
    assert all(message.content in odd.text for message in messages) and text in odd.text
    assert odd.tokens.count(format.vocabulary.controls["<|im_end|>"]) == plain.text.count("<|im_end|>")


if __name__ == "__main__":
    target = {"parser": parser, "schema": schema, "grammar": grammar, "history": history}[sys.argv.pop(1)]
    atheris.Setup(sys.argv, lambda raw: target(atheris.FuzzedDataProvider(raw)))
    atheris.Fuzz()
