"""A legal value, in any usual spelling and any codec, comes back as exactly that value."""

import json
import random
import re
from dataclasses import make_dataclass
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from enum import Flag, IntEnum, auto
from fractions import Fraction
from ipaddress import IPv6Address
from typing import Annotated
from uuid import UUID

import pytest
from formats.support import Turn, format_of
from formats.test_schemas import allows, takes
from pydantic import AwareDatetime, Field, HttpUrl, NaiveDatetime, create_model

import yobu
from yobu import exact
from yobu.exact import ExactFloat as Spelled
from yobu.messages import Call
from yobu.schema.validation import problems
from yobu.testing import scripted_model

CODECS = ["hermes", "lfm2", "qwen3-coder"]  # JSON, keywords, tags
WORDS = ["Zoë", "山田", "Ελένη", "наука", "हिन्दी", "مرحبا", "한글", "plain_1", "𠮷野"]
# What the official suite calls valid and does not come back. docs/schemas.md gives the reasons.
LEFT = {
    "formats are checked": 19,
    "properties without a type": 12,
    "undeclared keys": 7,
    "needs another document": 6,
    "a meta-schema that switches validation off": 1,
}


class Desk(IntEnum):
    RETURNS = auto()
    BILLING = auto()


class Access(Flag):
    READ = auto()
    WRITE = auto()


class Writer:
    """A scripted model that writes what it is handed."""

    def __init__(self, family):
        self.text = ""
        self.model = scripted_model(lambda prompt: self.text, family=family, context=40_000)

    def call(self, tool, value, escaped=False):
        """The arguments that arrive when the model calls `tool` with `x=value`, and their streamed text."""
        self.text = self.model.format.family.write([Call("f", {"x": value})])
        if escaped:
            self.text = re.sub(r"[^\x00-\x7f]", lambda found: json.dumps(found[0])[1:-1], self.text)
        events = list(self.model.stream("Go", [tool], tool_choice="required", withhold=False, max_tokens=3000))
        (call,) = events[-1].reply.calls
        return call.arguments, "".join(event.text for event in events if isinstance(event, yobu.ArgumentDelta))

    def extract(self, kind, value):
        self.text = exact.dumps(value)
        return self.model.extract("Go", kind)


@pytest.fixture
def writer(request):
    made = Writer(getattr(request, "param", "hermes"))
    with made.model:
        yield made


def decimal(chance):
    digits = chance.randrange(1, 10 ** chance.choice([1, 2, 4, 19, 49]))
    return Decimal(f"{chance.choice('+-')}{digits}e{chance.choice([0, -1, -2, -5, -20, 3, -300, 200])}")


def spellings(number):
    plain, scientific = f"{number:f}", f"{number:e}"
    padded = re.sub(r"e([+-])(\d)$", r"e\g<1>0\2", scientific)
    shorter = [scientific, scientific.replace("e+", "e"), scientific.upper(), padded, number.to_eng_string()]
    return [*shorter, *([plain, plain + ("0" if "." in plain else ".0")] * 2 if len(plain) < 80 else [])]


def a_number(chance, whole):
    value = decimal(chance)
    value = Decimal(int(value)) if whole else value
    # A whole number with more than nine decimals before its exponent is no usual spelling.
    usual = [text for text in spellings(value) if not whole or not re.search(r"\.\d{10}|^0[eE]", text)]
    return value, Spelled(chance.choice(usual or [str(value)]))


def a_schema_and_value(chance, depth=0):
    kind = chance.choice(["number", "integer", "text", "format", "enum", *(["array", "object", "null"] * (depth < 2))])
    if kind in ("number", "integer"):
        value, spelled = a_number(chance, kind == "integer")
        bounds = [0, 1, -1, 0.5, 1e-300, 1e300, -(2**63), 2**64 - 1, int(value), float(value), float(decimal(chance))]
        rules = {"minimum": Decimal.__le__, "maximum": Decimal.__ge__}
        rules |= {"exclusiveMinimum": Decimal.__lt__, "exclusiveMaximum": Decimal.__gt__}
        drawn = {key: chance.choice(bounds) for key in rules}
        return {"type": kind} | {k: b for k, b in drawn.items() if rules[k](Decimal(repr(b)), value)}, spelled
    if kind == "text":
        word = chance.choice(WORDS)
        pattern, text = chance.choice(
            [
                (r"^\S+ .+$", f'{word} said "a/b\\c"'),
                (r"^[\p{L}\p{M}\d_]+$", word),
                (r"^[^,]*,[^,]*$", f"{word}\n,'{word}'"),
                (r"\d{3}|^x$", f"{word} 123 {word}"),
                (r"^(?=.*\d).{4,}?$", f"{word}-12"),
                (r"^[ァ-ヶー]+$", "ヤマダ"),
            ]
        )
        lengths = chance.choice([{}, {"maxLength": len(text)}, {"minLength": len(text)}])
        return {"type": "string", "pattern": pattern} | lengths, text
    if kind == "format":
        name, text = chance.choice(
            [
                ("date", "2028-02-29"),
                ("date-time", "2031-12-31t23:59:59.123456789-03:30"),
                ("time", "23:59:60Z"),
                ("duration", chance.choice(["P3W", "P1Y2M3DT4H5M6S", "PT36H"])),
                ("email", '"a b"@example.org'),
                ("idn-email", "山田@例え.jp"),
                ("iri", f"https://example.org/wiki/{chance.choice(WORDS)}"),
                ("uri", "http://[2001:db8::1]:80/a?b=c#d"),
                ("ipv6", "::ffff:192.0.2.1"),
            ]
        )
        return {"type": "string", "format": name}, text
    if kind == "enum":
        listed = [0.00025, 1e-05, 3, 2000000, 0.5, "東京", {"a": 1, "b": [2.5]}]
        spelled = [*map(Spelled, ["2.5e-4", "0.00001", "3.0", "2e6", "0.50"]), "東京", {"b": [2.5], "a": 1}]
        return {"enum": listed}, chance.choice(spelled)
    schema, value = a_schema_and_value(chance, depth + 1)
    if kind == "null":
        return {"anyOf": [schema, {"type": "null"}]}, value
    if kind == "array":
        return {"type": "array", "items": schema}, [value, value]
    key = chance.choice([*WORDS, "New York", 'a "b"'])
    declared = {"properties": {"other": {"type": "null"}}} if chance.random() < 0.5 else {}
    return {"type": "object", "additionalProperties": schema} | declared, {key: value}


def a_type_and_value(chance, depth=0):
    """A Python type, what the model writes, and the value that is meant."""
    word, moment = chance.choice(WORDS), datetime(2000, 1, 1) + timedelta(minutes=chance.randrange(10**8))
    (number, spelled), (whole, spelled_whole) = a_number(chance, False), a_number(chance, True)
    sign = Field(gt=0) if number > 0 else Field(lt=0)
    zoned = moment.replace(tzinfo=chance.choice([UTC, timezone(timedelta(hours=9))]))
    detail = {"timespec": chance.choice(["minutes", "seconds", "milliseconds"])}
    url, identifier = f"https://例え.jp/wiki/{word}?q=a b", UUID(int=chance.getrandbits(128))
    cases = [
        (Annotated[float, sign], spelled, float(number)),
        (Annotated[Decimal, sign], spelled, Decimal(repr(spelled))),
        (Decimal, Spelled("19.90"), Decimal("19.90")),
        (Fraction, spelled, Fraction(number)),
        (int, spelled_whole, int(whole)),
        (Annotated[int, Field(ge=0, le=2**64 - 1)], (big := chance.randrange(2**63, 2**64)), big),
        (Annotated[str, Field(pattern=r"^\w+$")], word, word),
        (Annotated[str, Field(pattern=r"^\d{3}\b")], "１２３ 号", "１２３ 号"),
        (Annotated[str, Field(pattern=re.compile(r"\A[a-z]+\Z", re.IGNORECASE))], "MiXed", "MiXed"),
        (HttpUrl, url, HttpUrl(url)),
        (chance.choice([datetime, NaiveDatetime]), moment.isoformat(chance.choice("T "), **detail), moment),
        (chance.choice([datetime, AwareDatetime]), zoned.isoformat(**detail), zoned),
        (datetime, "2031-03-04", datetime(2031, 3, 4)),
        (time, moment.time().isoformat(**detail), moment.time()),
        (date, str(moment.date()), moment.date()),
        (timedelta, chance.choice(["PT1.5H", "PT90M", "01:30:00", "PT1H1800S"]), timedelta(minutes=90)),
        (timedelta, chance.choice(["-P1W2D", "-9 days"]), timedelta(days=-9)),
        (UUID, chance.choice([identifier.hex, identifier.urn, str(identifier).upper()]), identifier),
        (IPv6Address, "fe80::1%eth0", IPv6Address("fe80::1%eth0")),
        (Desk, 2, Desk.BILLING),
        (Access, 3, Access.READ | Access.WRITE),
    ]
    if depth == 2 or chance.random() < 0.6:
        return chance.choice(cases)
    kind, written, meant = a_type_and_value(chance, depth + 1)
    record = chance.choice([create_model("Record", a=(kind, ...)), make_dataclass("Record", [("a", kind)])])
    return chance.choice(
        [
            (list[kind], [written], [meant]),
            (kind | None, written, meant),
            (tuple[str, kind], [word, written], (word, meant)),
            (dict[Annotated[str, Field(pattern=r"^\w+$")], kind], {word: written}, {word: meant}),
            (record, {"a": written}, record(a=meant)),
        ]
    )


def precisely(text):
    return json.loads(text, parse_float=Decimal)


@pytest.mark.parametrize("writer", [*CODECS, "gemma-4"], indirect=True)
def test_legal_values_of_random_schemas_come_back(writer):
    for seed in range(150):
        chance = random.Random(seed)
        schema, value = a_schema_and_value(chance)
        escaped = writer.model.format.family.name == "hermes" and chance.random() < 0.3
        arguments, streamed = writer.call(takes(schema).to_dict(), value, escaped)
        meant = precisely(exact.dumps({"x": value}))
        assert precisely(exact.dumps(arguments)) == precisely(streamed) == meant, (seed, schema)


@pytest.mark.parametrize("writer", CODECS, indirect=True)
def test_legal_values_of_random_types_come_back(writer):
    for seed in range(150):
        kind, written, meant = a_type_and_value(random.Random(seed))

        def f(x: kind):
            return x

        tool = yobu.tool(f)
        received = [tool.invoke(writer.call(tool, written)[0])]
        received += [writer.extract(kind, written)] if writer.model.format.family.name == "hermes" else []
        for value in received:
            assert value == meant and (not isinstance(meant, Decimal | int) or repr(value) == repr(meant)), seed


@pytest.mark.parametrize("kind", ["number", "integer"])
def test_bounds_hold_in_every_spelling(kind):
    """The other direction: the grammar agrees with the validator, on numbers near to each bound."""
    format, verdicts = format_of("hermes"), []
    for seed in range(60):
        chance = random.Random(seed)
        low, high = sorted(chance.choice([0, 1, -1, 100, 0.25, 2**64, float(decimal(chance))]) for _ in range(2))
        keys = chance.choice(["minimum", "exclusiveMinimum"]), chance.choice(["maximum", "exclusiveMaximum"])
        schema = {"type": [kind, "null"]} | dict(chance.sample([(keys[0], low), (keys[1], high)], chance.randint(1, 2)))
        turn = Turn(format, schema=schema)
        assert turn.grammar.unenforced == {}
        near = [Decimal(repr(bound)) * Decimal(by) for bound in (low, high, 1) for by in ("1", "1.1", ".9", "10", "-1")]
        for text in (text for number in near if number for text in spellings(number.normalize())):
            valid = not problems(schema, Spelled(text))
            unusual = kind == "integer" and re.search(r"\.\d{10}\d*[eE]", text)
            assert turn.allows(text) == valid or (unusual and valid), (schema, text)
            verdicts.append(valid)
    assert min(verdicts.count(True), verdicts.count(False)) > 500


@pytest.mark.parametrize("writer", ["qwen3-coder", "minicpm5", "deepseek-v4"], indirect=True)
@pytest.mark.parametrize("rule", [{"minLength": 9}, {"pattern": "@"}])
def test_a_choosy_raw_string_shuts_out_no_other_type(writer, rule):
    tool = takes({"type": ["string", "null", "integer", "array"], **rule}).to_dict()
    for value in (None, 12, [], "a@example.org"):
        assert writer.call(tool, value)[0] == {"x": value}


@pytest.mark.parametrize("writer", [*CODECS, "gemma-4"], indirect=True)
def test_a_key_that_only_a_condition_declares_can_be_written(writer):
    then = {"properties": {"zip code": {"type": "string"}}, "required": ["zip code"]}
    schema = {"type": "object", "properties": {"land": {"type": "string"}}, "if": {"required": ["land"]}, "then": then}
    value = {"land": "JP", "zip code": "A-1"}
    assert writer.call(takes(schema).to_dict(), value)[0] == {"x": value}
    writer.text = writer.model.format.family.write([Call("f", value)])
    reply = writer.model.chat("Go", [{"name": "f", "parameters": schema}], tool_choice="required", withhold=False)
    assert reply.calls == (Call("f", value),)


ATOMS = r"""a B 1 é 山 / \/ " ' - \. \\ \n \x41 \u00e9 . \d \D \w \W \s \S \p{L} \P{L} \b ^ $
[a-c] [^a] [^\d] [^\w] [\w-] [\d/]
[^\s"] [ぁ-ん] [^ぁ-ん] [\u3041-\u3093a] [\s\S] [\]\[] [a&] [+*?.] [^\S\n] [-a] [~~] [\b] \t \- \{""".split()  # noqa: SIM905


def a_pattern(chance, depth=0):
    def part():
        inner = f"(?:{a_pattern(chance, 1)})" if not depth and chance.random() < 0.2 else chance.choice(ATOMS)
        return inner + chance.choice(["", "", "", "*", "+?", "?", "{2}", "{0,2}"])

    branches = ("".join(part() for _ in range(chance.randint(1, 2))) for _ in range(chance.choice([1, 1, 2])))
    return "|".join(f"{chance.choice(['^', '^', ''])}{branch}{chance.choice(['$', '$', ''])}" for branch in branches)


@pytest.mark.parametrize("family", CODECS)
def test_a_pattern_excludes_no_match_and_says_when_it_allows_more(family):
    format, matches = format_of(family), 0
    for seed in range(200):
        chance = random.Random(seed)
        pattern = chance.choice(["", "", "(?u)", "(?i)", "(?u)(?i)"]) + a_pattern(chance)
        tool = takes({"type": "string", "pattern": pattern})
        try:
            turn = Turn(format, tool, choice="required")
        except yobu.RequestError:  # as when an anchor is repeated
            continue
        for _ in range(25):
            text = "".join(chance.choices("aAbBc1１éÉ山あ/\"'-.\\\n\r\t \u3000\x08\x7f]{&~😀", k=chance.randint(0, 2)))
            valid, allowed = not problems(tool.parameters, {"x": text}), allows(turn, x=text)
            assert allowed == valid or (allowed and turn.grammar.unenforced), (pattern, text)
            matches += valid
    assert matches > 500


def test_whole_numbers_arrive_as_ints_and_others_as_floats(writer):
    schema = {"type": "array", "prefixItems": [{"type": "integer"}] * 2, "items": {"type": "number"}}
    arguments, _ = writer.call(takes(schema).to_dict(), [*map(Spelled, ["2.5e6", "3.0", "2.5e-4", "19.90"]), 7])
    assert repr(arguments["x"]) == "[2500000, 3, 0.00025, 19.90, 7]"
    assert type(arguments["x"][2]) is float and json.dumps(arguments["x"][3] * 2) == "39.8"


def test_a_number_that_never_ends_is_an_error_not_a_shorter_number(writer):
    writer.text = "1" * 3001
    with pytest.raises(yobu.GenerationError, match="characters in a number: 3,000"):
        writer.model.extract("Go", int)


@pytest.mark.parametrize(
    ("kind", "written", "cause"),
    [
        ({"type": "string", "pattern": r"^\w+$"}, "Zoë", '"Zoë" does not match'),
        ({"type": "string", "format": "uri"}, "https://example.org/通天閣", "通天閣"),
        ({"type": "string", "format": "duration"}, "PT1.5H", "PT1.5H"),
        ({"type": "integer", "multipleOf": 5}, 17, "17 is not a multiple of 5"),
        (date | None, "2031-02-30", '"2031-02-30" is not a date as YYYY-MM-DD'),
        (timedelta, "90 minutes", '"90 minutes" is not an ISO 8601 duration'),
        (timedelta, "P2H", '"P2H" is not an ISO 8601 duration'),
        (re.Pattern, "a(", "is not a regex"),
        (IPv6Address, "1::2::3", "is not an IPv6 address"),
        (Decimal, "1,234.50", '"1,234.50" is not a decimal'),
        (float, Spelled("1e400"), "too large for a float"),
    ],
)
def test_what_is_nearly_legal_is_refused_whole(writer, kind, written, cause):
    with pytest.raises(yobu.GenerationError, match=cause):
        writer.extract(kind, written)


def suite(folder):
    """Each valid instance, with a name and its schema."""
    for path in sorted((folder / "cases" / "json_schema_suite").glob("*.json")):
        for group in json.loads(path.read_text("utf-8")):
            for case in group["tests"]:
                if case["valid"]:
                    yield f"{path.stem}: {group['description']}: {case['description']}", group["schema"], case["data"]


def as_argument(schema):
    """Under the key `x`, with its references to the root following it there."""
    if not re.search(r'"\$id"|"enum": \[\{"\$ref"', json.dumps(schema)):
        schema = json.loads(re.sub(r'("\$ref": "#)(?=["/])', r"\1/properties/x", json.dumps(schema)))
    elif isinstance(schema, dict):
        schema = {"$id": "urn:example:x"} | schema
    return {"name": "f", "parameters": {"type": "object", "properties": {"x": schema}, "required": ["x"]}}


def why_left(writer, schema, value):
    """None if the value comes back."""
    try:
        tool = as_argument(schema)
        if found := problems(tool["parameters"], {"x": value}):
            return (
                "formats are checked" if found[0].keyword == "format" else "a meta-schema that switches validation off"
            )
        arguments, _ = writer.call(tool, value)
    except yobu.RequestError:
        return "needs another document"
    except (yobu.GenerationError, ValueError):
        arguments = None
    if arguments == {"x": value} and isinstance(arguments["x"], bool) == isinstance(value, bool):
        return None
    if Turn(writer.model.format, yobu.tool(tool).spec, choice="required").allows(writer.text):
        return "a string that spells another type"
    if '"properties"' not in json.dumps(schema):
        return "the grammar"
    return "undeclared keys" if isinstance(value, dict) else "properties without a type"


@pytest.mark.parametrize("writer", CODECS, indirect=True)
def test_the_valid_instances_of_the_official_suite_come_back(shared, writer):
    left = {}
    for name, schema, value in (cases := list(suite(shared))):
        left.setdefault(why_left(writer, schema, value), []).append(name)
    counts = {reason: len(names) for reason, names in left.items() if reason}
    spelled_like_json = {"a string that spells another type": 3} if writer.model.format.family.name == CODECS[2] else {}
    assert (len(cases), counts) == (749, LEFT | spelled_like_json), left


@pytest.mark.parametrize("template", [None, "{{ tools | tojson }}{{ messages | tojson }}"])
def test_a_past_call_is_shown_with_its_digits(template):
    past = Call("f", {"x": Spelled("1.234567890123456789")}, "a")
    messages = [{"role": "user", "content": "Go"}, {"role": "assistant", "tool_calls": [past.to_dict()]}]
    with scripted_model("Done.", template=template, family="hermes") as model:
        model.chat([*messages, {"role": "tool", "content": "ok"}], [takes({}).to_dict()], withhold=False)
        assert "1.234567890123456789" in model.generator.prompts[0]
