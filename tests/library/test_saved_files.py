"""What the commands read gives one result however it was saved, or a message that names the cause."""

import json
import sys
from pathlib import Path

import pytest
from library.support import piped

import yobu
from yobu.server import Settings

SAVINGS = [("utf-8-sig", "\r\n"), ("utf-16", "\r\n"), ("utf-8", "\r")]
TOOLS = json.dumps([{"name": "pick", "description": "Café // 雨"}], indent=1, ensure_ascii=False)


def saved(text, encoding, newline):
    return text.replace("\n", newline).encode(encoding)


@pytest.fixture
def asked(script, monkeypatch):
    """The messages of each request."""
    model, requests = script("One.", "Two."), []
    respond = model.respond
    monkeypatch.setattr(model, "respond", lambda request: requests.append(request) or respond(request))
    return lambda: [[message.content for message in request.messages] for request in requests]


@pytest.mark.parametrize("saving", SAVINGS)
def test_a_file_of_tools(script, command, saving):
    Path("clean.json").write_text(TOOLS, "utf-8")
    Path("saved.JSON").write_bytes(saved(f"// Ours\n\n{TOOLS[:-1]}, /* more to come */ ]\n", *saving))
    script()
    clean = command("inspect", "m", "--tools", "clean.json")
    script()
    assert command("inspect", "m", "--tools", "saved.JSON") == clean and "Café // 雨" in clean.out


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.json", '["Café"]'.encode("cp1252"), "t.json is not UTF-8 text (line 1)"),
        ("t.json", b'[\n{"name": "a"}\n{"name": "b"}]', "line 3, column 1"),
        ("t.json", "[{“name”: “a”}]".encode(), "double quotes"),
        pytest.param("t.json", b'[\n"' + b'\\"' * 200_000, "a string on line 2 is never closed", id="open strings"),
        pytest.param("t.json", b"[" + b"/* " * 200_000, "a comment on line 1 is never closed", id="open comments"),
        ("t.py", "def pick(): 'Café'".encode("utf-16"), "Save it as UTF-8"),
        ("t.py", "def pick(): 'Café'".encode("cp1252"), "Save it as UTF-8"),
    ],
)
def test_a_file_of_tools_that_cannot_be_read(command, name, content, message):
    Path(name).write_bytes(content)
    ran = command("inspect", "m", "--tools", name)
    assert ran.status == 1 and message in ran.err


@pytest.mark.parametrize("saving", SAVINGS)
@pytest.mark.parametrize(("name", "turns"), [("ask", [["上\n雨"]]), ("chat", [["上"], ["上", "One.", "雨"]])])
def test_standard_input(asked, command, monkeypatch, saving, name, turns):
    monkeypatch.setattr(sys, "stdin", piped(saved("上\n雨\n", *saving)))  # in UTF-16, 上 has a line feed's byte
    assert (command(name, "m").status, asked()) == (0, turns)


@pytest.mark.parametrize("name", ["ask", "chat"])
def test_standard_input_in_another_encoding(asked, command, monkeypatch, name):
    monkeypatch.setattr(sys, "stdin", piped("雨が降る\n".encode("cp932")))
    ran = command(name, "m")
    assert (ran.status, asked()) == (1, []) and "Standard input is not UTF-8" in ran.err


def test_arguments_that_a_shell_took_from_files(asked, command):
    assert "--system is not UTF-8" in command("ask", "m", "Hi", "--system", "Caf\udce9").err
    command("ask", "m", "\ufeffHi\r", "--system", "\ufeffBe\r\nbrief.\r")
    assert asked() == [["Be\nbrief.", "Hi"]]


def test_keys_that_a_shell_took_from_files(script, command, monkeypatch):
    model, given = script(), {}
    monkeypatch.setattr(yobu, "load", lambda name, **options: given.update(options) or model)
    monkeypatch.setattr("yobu.server.listener.Listener.serve", lambda *arguments: None)
    monkeypatch.setattr("yobu.server.Settings", lambda **settings: given.update(settings) or Settings(**settings))
    monkeypatch.setattr("signal.signal", lambda *arguments: None)
    monkeypatch.setenv("YOBU_API_KEY", "\ufeffours\r")
    assert command("serve", "m", "--port", "0", "--upstream-key", "\ufefftheirs\r").status == 0
    assert (given["keys"], given["upstream_key"]) == (("ours",), "theirs")
