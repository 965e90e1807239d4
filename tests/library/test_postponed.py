"""With postponed annotations, a type that is defined in a function or a class is still found."""

from __future__ import annotations

import functools
from dataclasses import dataclass
from datetime import date
from enum import Enum
from typing import Literal, TypedDict

import pytest
from pydantic import BaseModel

import yobu
from yobu.testing import scripted_model


class Shop:
    Size = Literal["s", "m"]

    class Colour(Enum):
        RED = "red"

    def date(self): ...

    def order(self, colour: Colour, size: Size, day: date):
        return colour, size, day

    @staticmethod
    def paint(colour: Colour):
        return colour

    def __call__(self, colour: Colour):
        return colour


class Branch(Shop): ...


def test_types_of_a_class():
    arguments = {"colour": "red", "size": "m", "day": "2031-02-03"}
    assert yobu.tool(Branch().order).invoke(arguments) == (Shop.Colour.RED, "m", date(2031, 2, 3))
    for each in (Shop.paint, Branch()):
        assert yobu.tool(each).invoke({"colour": "red"}) is Shop.Colour.RED


def test_types_of_a_function():
    class Unit(Enum):
        KG = "kg"

    @dataclass
    class Weight:
        unit: Unit

    class Label(TypedDict):
        unit: Unit

    class Parcel(BaseModel):
        weight: Weight

    @functools.lru_cache
    def convert(unit: Unit): ...

    def ship(parcel: Parcel, weights: list[Weight], label: Label):
        return parcel.weight.unit.value, weights[0].unit.value, label["unit"].value

    one = '{"unit": "kg"}'
    call = f'{{"name": "ship", "arguments": {{"parcel": {{"weight": {one}}}, "weights": [{one}], "label": {one}}}}}'
    with scripted_model(f"[{one}]", f"<tool_call>\n{call}\n</tool_call>", "Done.", context=9000) as model:
        assert model.extract("Go", list[Weight]) == [Weight(Unit.KG)]
        assert model.run("Go", [ship, convert, Weight], withhold=False).calls[0].result == ("kg", "kg", "kg")


def test_a_type_of_a_function_that_has_returned_is_found_if_the_tool_uses_it():
    def make():
        class Unit(Enum):
            KG = "kg"

        def weigh(unit: Unit):
            return unit is Unit.KG

        return weigh

    assert yobu.tool(make()).invoke({"unit": "kg"}) is True


def test_such_a_type_is_also_found_by_a_default_and_is_otherwise_named():
    def make():
        class Unit(Enum):
            KG = "kg"

        def weigh(unit: Unit = Unit.KG):
            return unit.name

        def convert(unit: Unit): ...

        return weigh, convert

    weigh, convert = make()
    assert yobu.tool(weigh).invoke({"unit": "kg"}) == "KG"
    with pytest.raises(yobu.RequestError, match=r"'Unit' is not defined.*call yobu\.tool inside"):
        yobu.tool(convert)
