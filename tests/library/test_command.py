"""`ask`, `chat` and `inspect`."""

import json
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from library.support import call, piped

TOOLS = '''
import os
from os.path import join

print("loading")

def shout(text: str) -> str:
    """Shout it."""
    print("shouting")
    os.write(1, b"as a child process would")
    return text.upper()

def _helper(): ...

alias = shout
'''


@pytest.fixture(autouse=True)
def tools_file(tmp_path):
    (tmp_path / "tools.py").write_text(TOOLS)


def test_ask_shows_calls_on_stderr_and_the_answer_on_stdout(script, command):
    script(call("shout", text="おはよう a"), "Done.")
    ran = command("ask", "m", "Go.", "--tools", "tools.py")
    assert (ran.status, ran.out) == (0, "Done.\n")
    assert '→ shout(text="おはよう a")' in ran.err and "← おはよう A" in ran.err


def test_json_pipes_cleanly_whatever_the_tools_print(script, command):
    script(call("shout", text="hi"), "Done.")
    printed = json.loads(command("ask", "m", "Go.", "--tools", "tools.py", "--json").out)
    assert printed["calls"] == [{"name": "shout", "arguments": {"text": "hi"}, "result": "HI"}]
    assert printed["text"] == "Done." and printed["usage"]["completion_tokens"] > 0


@pytest.mark.parametrize("flags", [[], ["--json"]])
def test_terminal_escapes_are_shown_and_not_obeyed(script, command, flags):
    nasty = "a\x1b[2J\x9b1m\r\u202eb"
    script(call("shout", text=nasty), nasty)
    ran = command("ask", "m", "Go.", "--tools", "tools.py", *flags)
    assert not set("\x1b\x9b\r\u202e") & set(ran.out + ran.err)
    assert json.loads(ran.out)["text"] == nasty if flags else r"a\u001b[2J" in ran.out


def test_a_reply_that_is_cut_off_says_so(script, command):
    script("A long, long answer.")
    assert "cut off" in command("ask", "m", "Go.", "--max-tokens", 2).err


def test_a_tools_file_may_have_a_bom_crlf_and_neighbours(script, command):
    Path("neighbour_of_tools.py").write_text("GREETING = 'こんにちは'", encoding="utf-8")
    source = "from neighbour_of_tools import GREETING\n\ndef greet():\n    return GREETING\n"
    Path("json.py").write_text(source, encoding="utf-8-sig", newline="\r\n")
    script(call("greet"), "Ok.")
    assert "← こんにちは" in command("ask", "m", "Go.", "--tools", "json.py").err


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("def broken(:\n", "SyntaxError"),
        ("\nimport not_installed_anywhere", "bad.py, line 2: ModuleNotFoundError"),
        ("raise SystemExit(4)", "SystemExit: 4"),
        ("x = 1", "defines no public functions"),
        ("import socket\ndef send(to: socket.socket): ...", "`to: socket.socket`"),
        ("def shout(): ...", "Two tools are named 'shout'"),
        (None, "no such file"),
    ],
)
def test_a_bad_tools_file_gets_one_message_before_the_model_is_loaded(command, source, message):
    if source:
        Path("bad.py").write_text(source)
    ran = command("ask", "./absent", "Go.", "--tools", "bad.py", "--tools", "tools.py")
    (line,) = [line for line in ran.err.splitlines() if line != "loading"]
    assert (ran.status, ran.out) == (1, "") and message in line


def test_a_missing_model_gets_one_message(command):
    ran = command("ask", "./absent", "Go.")
    assert ran.status == 1 and "absent" in ran.err and ran.err.count("\n") == 1


@pytest.mark.parametrize("name", ["ask", "chat", "extract", "inspect"])
def test_with_no_model_the_message_lists_good_ones(command, name):
    ran = command(name)
    assert ran.status == 1 and "HuggingFaceTB/SmolLM2-1.7B-Instruct" in ran.err


def test_chat_keeps_the_conversation_until_it_is_cleared(script, command, monkeypatch):
    model = script("One.", "Two.", "Three.")
    asked, respond = [], model.respond
    monkeypatch.setattr(model, "respond", lambda request: asked.append(request.messages) or respond(request))
    monkeypatch.setattr(sys, "stdin", piped(b"a\n\nb\n/clear\nc\n"))
    assert command("chat", "m", "--system", "S").out == "One.\nTwo.\nThree.\n"
    assert [[each.content for each in turn] for turn in asked] == [["S", "a"], ["S", "a", "One.", "b"], ["S", "c"]]


def test_inspect_shows_the_exact_prompt_and_what_is_checked_afterwards(script, command):
    schema = {"type": "object", "properties": {"ids": {"type": "array", "uniqueItems": True}}}
    Path("tools.json").write_text(json.dumps([{"name": "pick", "parameters": schema}]))
    prompt = next(script("Hi.").stream("Which?", [{"name": "pick", "parameters": schema}])).prompt
    shown = command("inspect", "m", "Which?", "--tools", "tools.json").out
    assert prompt in shown and "start:" in shown and "uniqueItems" in shown.split("Checked after")[1]


@pytest.mark.parametrize("flags", [[], ["--concurrent"]])
def test_ctrl_c_during_a_hung_tool_ends_the_process_quietly(tmp_path, flags):
    (tmp_path / "hang.py").write_text("import time\ndef hang():\n    print('hanging', flush=True)\n    time.sleep(999)")
    code = (
        "import sys, signal, yobu, yobu.cli, yobu.testing; signal.signal(signal.SIGINT, signal.default_int_handler);"
        f"yobu.load = lambda *a, **k: yobu.testing.scripted_model({call('hang')!r}); sys.exit(yobu.cli.main())"
    )
    arguments = [sys.executable, "-c", code, "ask", "m", "Go.", "--tools", tmp_path / "hang.py", *flags]
    with subprocess.Popen(arguments, stderr=subprocess.PIPE, text=True) as process:
        assert "hanging\n" in process.stderr
        process.send_signal(signal.SIGINT)
        assert (process.wait(20), process.stderr.read()) == (130, "")
