"""The examples, as a user runs them, on a scripted model."""

import json
import os
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from fastapi import FastAPI
from library.support import call, calls
from server.serving import running

from yobu.server import Settings, create_app

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def example(monkeypatch, capfd):
    def run(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *arguments])
        runpy.run_path(str(EXAMPLES / name), run_name="__main__")
        return capfd.readouterr().out.splitlines()

    return run


def test_the_demo_tools(script, command):
    script(
        calls(
            ("calculate", {"a": 1234, "operator": "*", "b": 5678}),
            ("day_of_week", {"day": "2031-03-14"}),
            ("days_between", {"start": "2031-02-01", "end": "2031-03-01"}),
        ),
        "Ok.",
    )
    printed = json.loads(command("ask", "m", "Go.", "--tools", EXAMPLES / "tools.py", "--json").out)
    assert repr([each["result"] for each in printed["calls"]]) == "[7006652, 'Friday', 28]"


@pytest.mark.parametrize("served", [False, True])
def test_weather_and_arithmetic_in_japanese(script, example, monkeypatch, served):
    pytest.importorskip("openai")
    wttr = FastAPI()

    @wttr.get("/{city}")
    def report(city: str, format: str):
        return {("大阪", "j1"): {"current_condition": [{"temp_C": "17", "weatherDesc": [{"value": "Rain"}]}]}}[
            city, format
        ]

    model = script(
        call("get_weather", city="大阪"), "雨です。", call("calculate", a=42, operator="*", b=12), "504です。"
    )
    with running(wttr) as stand_in, running(create_app(model, Settings())) as url:
        monkeypatch.setenv("WTTR_URL", stand_in)
        lines = example("weather.py", f"{url}/v1" if served else "model.gguf")
    assert lines[0].endswith("{'weather': 'Rain', 'celsius': '17'}") and "-> 504" in lines[2]
    assert lines[1::2] == ["雨です。", "504です。"]


def test_drawing(script, command):
    images = pytest.importorskip("matplotlib.image")
    plots = [("plot_function", {"expression": text}) for text in ("y = x^3 - sin(x)", "open('made', 'w')")]
    script(calls(("draw_clown_face", {"nose_color": "blue"}), *plots), "Drawn.")
    printed = json.loads(command("ask", "m", "Go.", "--tools", EXAMPLES / "drawing.py", "--json").out)
    assert "is not arithmetic" in printed["calls"][2]["result"]
    assert sorted(os.listdir()) == ["clown.png", "plot.png"]
    assert images.imread("clown.png")[240, 328].tolist() == [0, 0, 1, 1]


def test_langchain(script, example):
    pytest.importorskip("langchain_core")
    script(
        '{"setup": "Why?", "punchline": "Purr."}', call("add_to_album", image_url="https://a.example/b", caption="C")
    )
    assert example("langchain_album.py") == [
        "Joke(setup='Why?', punchline='Purr.')",
        "Added https://a.example/b as 'C'.",
    ]


def test_two_orders_on_a_server_with_a_key(script, example, monkeypatch):
    openai = pytest.importorskip("openai")
    model = script(calls(*[("get_delivery_date", {"order_id": each}) for each in ("A1001", "B2002")]), "In March.")
    with running(create_app(model, Settings(keys=("secret",)))) as url:
        monkeypatch.setenv("OPENAI_BASE_URL", f"{url}/v1")
        monkeypatch.setenv("OPENAI_API_KEY", "wrong")
        with pytest.raises(openai.AuthenticationError):
            example("orders.py")
        monkeypatch.setenv("OPENAI_API_KEY", "secret")
        assert example("orders.py") == ["A1001 -> 2031-03-14", "B2002 -> 2031-03-20", "In March."]


@pytest.mark.skipif(not shutil.which("go"), reason="needs Go")
def test_ollamas_api_from_go(script):
    model = script(call("get_weather", city="Seoul"), "Sunny.")
    with running(create_app(model, Settings())) as url:
        printed = subprocess.check_output(["go", "run", EXAMPLES / "ollama/main.go", url], text=True)
    assert printed == "get_weather map[city:Seoul]\nSunny.\n"
    assert "21 °C" in model.generator.prompts[-1]
