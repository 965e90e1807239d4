"""Weather and arithmetic, asked in Japanese, from a GGUF file. The weather comes from wttr.in, or from $WTTR_URL.

In process:          python examples/weather.py model.gguf
Through the server:  yobu serve model.gguf
                     python examples/weather.py http://127.0.0.1:8000/v1     (needs the openai package)
"""

import json
import os
import sys
from typing import Literal
from urllib.parse import quote

import httpx

import yobu

QUESTIONS = ["大阪の今の天気を教えてください。", "42かける12はいくつですか。"]


def get_weather(city: str) -> dict[str, str]:
    """Get the current weather in a city."""
    url = f"{os.environ.get('WTTR_URL', 'https://wttr.in')}/{quote(city, safe='')}"
    now = httpx.get(url, params={"format": "j1"}).raise_for_status().json()["current_condition"][0]
    return {"weather": now["weatherDesc"][0]["value"], "celsius": now["temp_C"]}


def calculate(a: float, operator: Literal["+", "-", "*", "/"], b: float) -> float:
    """Add, subtract, multiply or divide two numbers."""
    return a / b if operator == "/" else {"+": a + b, "-": a - b, "*": a * b}[operator]


def in_process(path: str) -> None:
    with yobu.load(path) as model:
        for question in QUESTIONS:
            result = model.run(question, tools=[get_weather, calculate])
            for call in result.calls:
                print(call.name, call.arguments, "->", call.result)
            print(result.text)


def through_server(url: str) -> None:
    from openai import OpenAI

    client = OpenAI(base_url=url, api_key="unused")
    functions = {"get_weather": get_weather, "calculate": calculate}
    tools = [yobu.tool(function).spec.to_dict() for function in functions.values()]
    for question in QUESTIONS:
        messages = [{"role": "user", "content": question}]
        reply = client.chat.completions.create(model="local", messages=messages, tools=tools).choices[0].message
        if reply.tool_calls:
            messages.append(reply)
            for call in reply.tool_calls:
                arguments = json.loads(call.function.arguments)
                result = functions[call.function.name](**arguments)
                print(call.function.name, arguments, "->", result)
                messages.append({"role": "tool", "tool_call_id": call.id, "content": json.dumps(result)})
            answer = client.chat.completions.create(model="local", messages=messages, tools=tools, tool_choice="none")
            reply = answer.choices[0].message
        print(reply.content)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    (through_server if "://" in sys.argv[1] else in_process)(sys.argv[1])
