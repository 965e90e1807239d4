"""Everyday questions, end to end, on the 1.7B model."""

from enum import Enum

import pytest
from pydantic import BaseModel


def get_weather(city: str) -> str:
    """Get the current weather in a city."""
    return "Light rain, 17 °C"


class Operator(Enum):
    ADD = "+"
    SUBTRACT = "-"
    MULTIPLY = "*"
    DIVIDE = "/"


def calculate(a: int, operator: Operator, b: int) -> float:
    """Do arithmetic on two numbers."""
    return {Operator.ADD: a + b, Operator.SUBTRACT: a - b, Operator.MULTIPLY: a * b, Operator.DIVIDE: a / b}[operator]


def get_delivery_date(order_id: str) -> str:
    """Get the delivery date of an order."""
    return {"A1001": "March 14", "B2002": "April 27"}[order_id]


def draw_clown_face(face_color="yellow", eye_color="black", nose_color="red", nose_size=0.15, smiling=True):
    """Draw a clown's face."""
    return "Saved the drawing as clown.png."


def plot_function(expression: str, x_min: float = -5, x_max: float = 5) -> str:
    """Plot the graph of a mathematical function of x."""
    return "Saved the graph as plot.png."


TOOLS = [get_weather, calculate, get_delivery_date, draw_clown_face, plot_function]


@pytest.fixture
def ask(tool_model):
    def run(question, *expected):
        result = tool_model.run(question, TOOLS, max_tokens=150)
        assert [(call.name, call.error) for call in result.calls] == [(each.__name__, None) for each in expected]
        assert result.text.strip() and result.finish == "stop"
        assert "<tool" not in result.text and "{" not in result.text, "The answer is markup, not words."
        return result

    return run


@pytest.mark.parametrize("question", ["What is the weather in Osaka?", "大阪の今の天気を教えてください。"])
def test_weather(ask, question):
    result = ask(question, get_weather)
    assert result.calls[0].arguments["city"] in ("Osaka", "大阪")
    assert any(fact in result.text for fact in ("17", "rain", "雨"))


def test_arithmetic_with_an_operator_enum(ask):
    assert "7006652" in ask("What is 1234 times 5678?", calculate).text.replace(",", "")


def test_two_orders_in_one_question(ask):
    result = ask("When will my orders A1001 and B2002 be delivered?", get_delivery_date, get_delivery_date)
    assert "March 14" in result.text and "April 27" in result.text


def test_a_function_with_only_defaults(ask):
    assert ask("Draw a clown face with a blue nose.", draw_clown_face).calls[0].arguments["nose_color"] == "blue"


def test_a_plot_asked_for_in_chinese(ask):
    expression = ask("画出函数 y=x**3 的图像", plot_function).calls[0].arguments["expression"]
    assert expression.replace(" ", "").removeprefix("y=") in ("x**3", "x^3")


def test_a_missing_value_is_asked_for_and_not_invented(ask):
    assert "city" in ask("What is the weather?").text


def test_small_talk_makes_no_call(ask):
    assert "tool" not in ask("Hello! How are you today?").text.lower()


class Address(BaseModel):
    city: str
    country: str


class Person(BaseModel):
    name: str
    age: int
    address: Address


def test_extract_into_a_nested_model(tool_model):
    person = tool_model.extract("Hana Sato is 34 years old and lives in Kyoto, Japan.", Person)
    assert person == Person(name="Hana Sato", age=34, address=Address(city="Kyoto", country="Japan"))
