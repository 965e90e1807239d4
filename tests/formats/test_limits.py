import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from formats.support import Turn, format_of, tool

from yobu import limits
from yobu.errors import GenerationError, LimitError, RequestError
from yobu.format import Format
from yobu.messages import Call, Message
from yobu.prompt.template import Template
from yobu.request import Request
from yobu.testing import byte_vocabulary

HERMES = format_of("hermes")
GREETING = Request((Message("user", "Hi"),))


def nested(levels, key="items"):
    value = {}
    for _ in range(levels - 1):
        value = {key: value}
    return value


def chain(length, link):
    links = {f"d{n}": link({"$ref": f"#/$defs/d{n + 1}"}) for n in range(length)}
    return {"$ref": "#/$defs/d0", "$defs": links | {f"d{length}": {"type": "integer"}}}


@pytest.mark.parametrize(
    ("limit", "options"),
    [
        ("levels in a schema", {"schema": nested(65)}),
        ("levels in a schema", {"schema": nested(5000)}),
        ("characters in a schema", {"schema": {"description": "x" * 1_000_000}}),
        ("characters in a regular expression", {"regex": "a" * 20_001}),
        ("characters in a regular expression", {"schema": {"type": "string", "pattern": "a" * 20_001}}),
        ("subschemas that apply", {"schema": chain(25, lambda ref: {"allOf": [ref, ref]})}),
        ("levels in a schema", {"schema": chain(5000, lambda ref: ref)}),
        ("rules and groups", {"grammar": "start: a0\n" + "".join(f'a{n}: "a" a{n + 1}\n' for n in range(9000))}),
        ("characters in a grammar", {"grammar": " " * 200_001}),
        ("levels in a value", {"messages": (Message("assistant", calls=(Call("f", nested(5000)),)),)}),
    ],
)
def test_a_refusal_names_the_limit(limit, options):
    with pytest.raises(LimitError, match=limit):
        Turn(HERMES, **options)


def test_a_schema_at_the_limit_of_depth_works():
    assert Turn(HERMES, schema=nested(64)).allows("[" * 63 + "]" * 63)


def test_references_that_multiply_are_not_unrolled():
    assert Turn(HERMES, schema=chain(12, lambda ref: {"anyOf": [ref, ref]})).allows("1")


def test_a_long_chain_of_references_is_left_to_validation():
    turn = Turn(HERMES, schema=chain(3000, lambda ref: {"type": "array", "items": ref}))
    assert turn.grammar.unenforced == {"": ["$ref"]} and turn.allows("[[]]")


@pytest.mark.parametrize(
    ("schema", "value", "relaxed"),
    [
        ({"properties": {f"k{n}": {"type": "integer"} for n in range(3000)}}, '{"k2999": 1}', ["properties"]),
        ({"type": "array", "prefixItems": [{"type": "integer"}] * 9000}, "[1]", ["prefixItems"]),
        ({"oneOf": [{"const": f"k{n}", "title": "K"} for n in range(3000)]}, '"k2999"', None),
    ],
)
def test_a_schema_too_wide_for_llguidance_still_works(schema, value, relaxed):
    turn = Turn(HERMES, schema=schema)
    assert turn.allows(value) and turn.grammar.unenforced.get("") == relaxed


def test_schemas_that_are_slow_to_compile_are_refused(monkeypatch):
    monkeypatch.setitem(limits.LIMITS, "milliseconds to compile schemas", 50)
    slow = {f"k{n}": {"type": "string", "pattern": rf"^\p{{L}}{{1,50}}{n}$"} for n in range(3000)}
    with pytest.raises(LimitError, match=r"Tool 'f'.*compile schemas"):
        Turn(HERMES, tool(**slow))


def test_a_long_enum_works():
    turn = Turn(HERMES, tool(city={"enum": [f"city {n}" for n in range(5000)]}))
    assert turn.allows(HERMES.family.write([Call("f", {"city": "city 4999"})]))


def test_a_value_nested_too_deep_is_an_error_that_names_the_limit():
    text = HERMES.family.write([Call("f", {"x": 0})]).replace("0", "[" * 5000)
    with pytest.raises(GenerationError, match="levels in a value: 100"):
        Turn(HERMES, tool(x={})).read(text)


DOUBLING = "{% set ns = namespace(s=START) %}{% for _ in range(60) %}{% set ns.s = STEP %}{% endfor %}{{ ns.s }}"


@pytest.mark.parametrize(
    "template",
    [
        "{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}",
        "{% macro f(n) %}{% if n %}{{ f(n - 1) }}{{ f(n - 1) }}{% endif %}{% endmacro %}{{ f(60) }}",
        "{% for a in range(99999) %}{{ 'x' * 9999 }}{% endfor %}",
        "{% set text %}{% for a in range(99999) %}{{ messages }}{{ 'x' * 9999 }}{% endfor %}{% endset %}",
        DOUBLING.replace("START", "'x'").replace("STEP", "ns.s ~ ns.s"),
        DOUBLING.replace("START", "'x'").replace("STEP", "ns.s + ns.s"),
        DOUBLING.replace("START", "'xx'").replace("STEP", "ns.s.replace('x', ns.s)"),
        DOUBLING.replace("START", "'xx'").replace("STEP", "ns.s.join(ns.s)"),
        DOUBLING.replace("START", "'x'").replace("STEP", "[ns.s, ns.s]"),
        DOUBLING.replace("START", "9").replace("STEP", "ns.s * ns.s"),
        "{{ 'x' * 10 ** 9 }}",
        "{{ 9 ** (9 ** 9) }}",
        "{{ 'x'.ljust(10 ** 9) }}",
        "{{ 'x' | center(10 ** 9) }}",
        "{{ '%1000000000d' % 1 }}",
        "{{ '{:1000000000}'.format(1) }}",
        "{{ [1] | tojson(indent=10 ** 9) }}",
        "{% macro f(s) %}{{ f(s ~ 'x') }}{% endmacro %}{{ f('x' * 30000000) }}",
        "{% macro f(s) %}{{ f(s[1:]) }}{% endmacro %}{{ f('x' * 30000000) }}",
        "{% set a = [] %}{% set b = [a] * 99999 %}{{ a.append('x' * 99999) }}{{ b }}",
        "{{ ('x' * 99999).translate({120: 'y' * 99999}) }}",
        "{{ ([[1] * 99] * 99999) | sum(start=[]) | length }}",
        "{% set ns = namespace(a=0, b=0) %}{% for _ in range(60) %}"
        "{% set ns.a = [ns.a, ns.a] %}{% set ns.b = [ns.b, ns.b] %}{% endfor %}{{ ns.a == ns.b }}",
    ],
)
def test_a_runaway_template_is_stopped(template, monkeypatch):
    monkeypatch.setitem(limits.LIMITS, "milliseconds to render a template", 100)
    monkeypatch.setitem(limits.LIMITS, "characters that a template makes", 100_000)
    with pytest.raises(LimitError, match=r"limit on \w+ (to render a template|that a template makes)"):
        Format(byte_vocabulary(), template).prompt(GREETING)


def test_a_template_is_held_to_its_memory_and_the_next_one_renders():
    with pytest.raises(LimitError, match="megabytes to render a template: 256"):
        Format(byte_vocabulary(), "{% macro f(s) %}{{ f(s ~ 'x') }}{% endmacro %}{{ f('x' * 9000000) }}")
    assert "Hi" in HERMES.prompt(GREETING).text


def test_a_template_may_build_its_text_piece_by_piece():
    template = DOUBLING.replace("START", "''").replace("range(60)", "messages").replace("STEP", "ns.s + _.content")
    messages = [{"content": "x" * 1000}] * 1000
    assert Template(template).render({"messages": messages}) == "x" * 1_000_000


def test_each_thread_gets_its_own_rendering():
    template = Template("{{ text }}")
    texts = [f"{n}\r\n雨\ud83d" * n for n in range(200)]
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(lambda text: template.render({"text": text}), texts)) == texts


@pytest.mark.skipif(sys.platform == "win32", reason="needs fork")
def test_templates_render_after_a_fork_and_after_their_process_was_killed():
    code = """
import os, psutil
from yobu.prompt.template import Template
template = Template("{{ n }}")
child = os.fork()
assert all(template.render({"n": (child, n)}) == str((child, n)) for n in range(200))
(sandbox,) = [each for each in psutil.Process().children() if each.pid != child]
sandbox.kill()
sandbox.wait()
assert template.render({"n": 1}) == "1"
assert not child or os.waitpid(child, 0)[1] == 0
"""
    subprocess.run([sys.executable, "-c", code], check=True)


ITSELF = {"$ref": "#/$defs/node"}


@pytest.mark.parametrize(
    "node",
    [
        {"type": "object", "properties": {"next": ITSELF}, "required": ["next"]},
        {"type": "array", "items": ITSELF, "minItems": 1},
        {"anyOf": [{"properties": {key: {"allOf": [ITSELF]}}, "required": [key]} for key in "ab"]},
    ],
)
def test_a_value_that_must_hold_itself_is_never_begun(node):
    defined = {"$defs": {"node": node}}
    with pytest.raises(RequestError, match="No value can satisfy"):
        Turn(HERMES, schema=defined | ITSELF)
    optional = Turn(HERMES, schema=defined | {"properties": {"endless": ITSELF, "n": {"type": "integer"}}})
    assert optional.allows('{"n": 1}') and "endless" not in optional.grammar.lark


def test_a_value_that_may_hold_itself_is_allowed():
    node = {"properties": {"next": {"anyOf": [{"$ref": "#"}, {"$ref": "#/$defs/end"}]}}, "required": ["next"]}
    end = {"properties": {"last": {"type": "null"}}, "required": ["last"]}
    assert Turn(HERMES, schema=node | {"$defs": {"end": end}}).allows('{"next": {"next": {"last": null}}}')
