"""Schemas from signatures, and Python values from arguments."""

import functools
import json
from dataclasses import dataclass
from datetime import date
from enum import Enum
from typing import Annotated, Literal, NotRequired, TypedDict

import jsonschema_rs
import pytest
from pydantic import BaseModel, Field

import yobu
from yobu.tools.functions import read_tools


class Colour(Enum):
    RED = "red"
    BLUE = "blue"


@dataclass
class Point:
    x: int
    y: int = 0


class Address(TypedDict):
    city: str
    floor: NotRequired[int]


class Book(BaseModel):
    """Shelve a book."""

    title: str
    where: Point


class Tree(BaseModel):
    children: list["Tree"]


def properties(function):
    return yobu.tool(function).spec.parameters["properties"]


@pytest.mark.parametrize(
    "docstring",
    [
        "Weather in a city.\n\nArgs:\n    city: The city's\n        name.\n",
        "Weather in a city.\n\nParameters\n----------\ncity : str\n    The city's name.\n",
        "Weather in a city.\n\n:param city: The city's name.\n",
    ],
)
def test_a_signature_and_docstring_become_the_spec(docstring):
    def weather(city: str, unit: Literal["metric", "uscs"] = "metric"): ...

    weather.__doc__ = docstring
    assert yobu.tool(weather).spec.to_dict()["function"] == {
        "name": "weather",
        "description": "Weather in a city.",
        "parameters": {
            "type": "object",
            "properties": {
                "city": {"type": "string", "description": "The city's name."},
                "unit": {"type": "string", "enum": ["metric", "uscs"], "default": "metric"},
            },
            "required": ["city"],
            "additionalProperties": False,
        },
    }


@pytest.mark.parametrize(
    "parameters",
    [
        "Args:\n    city: Its\n        name.\n\n    days (int): How many.",
        "Parameters\n----------\ncity : str\n    Its name.\ndays : int\n    How many.",
        ":param city: Its\n    name.\n:type city: str\n:param int days: How many.",
    ],
)
@pytest.mark.parametrize("before", ["", "Weather.\n\n"])
@pytest.mark.parametrize(
    "after", ["Never guess", "Note: not at sea.", "Returns:\n    Degrees.", "Notes\n-----\nNot at sea.", ":returns: C."]
)
def test_text_after_the_parameters_is_kept(before, parameters, after):
    def weather(city: str, days: int): ...

    weather.__doc__ = f"\n{before}{parameters}\n\n{after}"
    assert yobu.tool(weather).spec.description == before + after
    assert [schema["description"] for schema in properties(weather).values()] == ["Its name.", "How many."]


@pytest.mark.parametrize(
    ("kind", "good", "value", "bad"),
    [
        (Colour, "red", Colour.RED, "green"),
        (int | str, "7", "7", 1.5),
        (int | None, None, None, "x"),
        (list[Colour], ["blue"], [Colour.BLUE], "blue"),
        (dict[str, Point], {"a": {"x": 1}}, {"a": Point(1)}, {"a": {}}),
        (tuple[int, str], [1, "a"], (1, "a"), [1]),
        (date, "2031-02-03", date(2031, 2, 3), 5),
        (Book, {"title": "本", "where": {"x": 2}}, Book(title="本", where=Point(2)), {"where": {"x": 2}}),
        (list[Address], [{"city": "부산"}], [{"city": "부산"}], [{"floor": 1}]),
        (Tree, {"children": [{"children": []}]}, Tree(children=[Tree(children=[])]), {"children": [{"children": [1]}]}),
        (Annotated[int, Field(ge=1)], 1, 1, 0),
        ("list[Point]", [{"x": 1}], [Point(1)], [1]),
    ],
)
def test_functions_receive_python_values(kind, good, value, bad):
    def echo(given: kind):
        return given

    tool = yobu.tool(echo)
    assert jsonschema_rs.is_valid(tool.spec.parameters, {"given": good})
    assert not jsonschema_rs.is_valid(tool.spec.parameters, {"given": bad})
    assert tool.invoke({"given": good}) == value


def test_unannotated_parameters_are_typed_loosely_from_their_defaults():
    def draw(what, colour="red", size=1, filled=True, at=(0, 0.5), label=None, limit=float("inf")):
        return size, at

    types = {name: schema.get("type") for name, schema in properties(draw).items()}
    assert list(types.values()) == [None, "string", "number", "boolean", "array", None, "number"]
    assert repr(yobu.tool(draw).invoke({"what": 1, "size": 2, "at": [1, 2.5]})) == "(2, (1, 2.5))"
    json.dumps(properties(draw), allow_nan=False)


def test_every_kind_of_parameter_and_name_is_passed_on():
    marker = object()

    def odd(a, b=marker, /, *rest: int, schema: str, _x: int = Field(4, description="X"), title=1, **more):
        return a, b, rest, schema, _x, title

    assert list(properties(odd)) == ["a", "b", "rest", "schema", "_x", "title"]
    assert yobu.tool(odd).invoke({"a": 1, "rest": [2, 3], "schema": "s"}) == (1, marker, (2, 3), "s", 4, 1)


def test_what_a_partial_binds_stays_hidden_and_bound():
    def search(query: str, key: str) -> "OnlyForTypeCheckers":  # noqa: F821
        return query, key

    tool = yobu.tool(functools.partial(search, key="secret"))
    assert "secret" not in str(tool.spec)
    assert (tool.spec.name, tool.invoke({"query": "q"})) == ("search", ("q", "secret"))


def test_methods_and_callable_objects_are_tools():
    class Counter:
        def add(self, step: int):
            return step + 1

        def __call__(self, point: "Point"):
            return point.x

    assert yobu.tool(Counter().add).invoke({"step": 1}) == 2
    assert yobu.tool(Counter()).invoke({"point": {"x": 3}}) == 3


def test_a_pydantic_model_is_a_tool_with_its_parts_written_in_place():
    tool = yobu.tool(Book)
    assert (tool.spec.name, tool.spec.description) == ("Book", "Shelve a book.")
    assert tool.spec.parameters["properties"]["title"] == {"type": "string"}
    assert tool.spec.parameters["properties"]["where"]["required"] == ["x"]
    assert tool.invoke({"title": "t", "where": {"x": 1}}) == Book(title="t", where=Point(1))


def test_a_dict_is_a_tool_and_can_be_given_a_function():
    spec = {"type": "function", "function": {"name": "double", "description": "", "parameters": {"type": "object"}}}
    tool = yobu.tool(spec, lambda n: 2 * n)
    assert (tool.spec.to_dict(), tool.invoke({"n": 4})) == (spec, 8)


class Socket: ...


def connect(host: str, socket: Socket): ...


def lookup(key: "Missing"): ...  # noqa: F821


@pytest.mark.parametrize(
    ("tools", "message"),
    [
        ([connect], r"'connect'.*`socket: .*Socket`.*no JSON form"),
        ([lookup], r"'lookup'.*'Missing' is not defined"),
        ([Socket], "Socket has no JSON form"),
        ([lambda: 1], "lambda needs a name"),
        (["connect"], "must be a function"),
        (connect, "must be a list"),
    ],
)
def test_what_cannot_be_a_tool_is_named(tools, message):
    with pytest.raises(yobu.RequestError, match=message):
        read_tools(tools)
