"""A few tools that need no outside service.

yobu ask HuggingFaceTB/SmolLM2-1.7B-Instruct "What is 1234 times 5678?" --tools examples/tools.py
"""

from datetime import date
from typing import Literal


def calculate(a: float, operator: Literal["+", "-", "*", "/"], b: float) -> float:
    """Add, subtract, multiply or divide two numbers."""
    match operator:
        case "+":
            result = a + b
        case "-":
            result = a - b
        case "*":
            result = a * b
        case "/":
            result = a / b
    return int(result) if result % 1 == 0 else result


def day_of_week(day: date) -> str:
    """The day of the week on which a date falls."""
    return day.strftime("%A")


def days_between(start: date, end: date) -> int:
    """The number of days from one date to another."""
    return (end - start).days
