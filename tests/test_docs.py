"""The code in the README and the docs runs on a real model. A page's Python blocks run in order, as one script."""

import re
import runpy
import shlex
import shutil
from contextlib import ExitStack
from pathlib import Path

import pytest
from server.serving import running

import yobu
from yobu.cli import make_app
from yobu.server import Settings, create_app

ROOT = Path(__file__).parents[1]
PAGES = {page.name: page.read_text(encoding="utf-8") for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
SERVER = re.compile(r"http://(?:127\.0\.0\.1|localhost):8000")


def blocks(page, languages):
    return re.findall(rf"^```(?:{languages})\n(.*?)^```", PAGES[page], re.MULTILINE | re.DOTALL)


def commands(page):
    text = "".join(blocks(page, "sh|bash|shell|console")).replace("\\\n", " ")
    return re.findall(r"^(?:\$ )?(?:\w+=\S+ +)*yobu ((?:\"[^\"]*\"|'[^']*'|[^|<>&#\n])*)", text, re.MULTILINE)


def promised_output(code):
    """A pattern from the comment that each `print` must have. In one, … stands for any text."""
    promises = [line.partition("  # ")[2] for line in code.splitlines() if re.match(r" *print\(", line)]
    assert all(promises), "A print has no comment that says what it prints."
    return "".join(re.escape(promise).replace("…", ".*") + "\n" for promise in promises)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")])
def test_python_blocks_print_what_they_say(page, tool_model, monkeypatch, capsys):
    code = "\n".join(blocks(page, "python"))
    monkeypatch.setattr(tool_model, "close", lambda: None)
    monkeypatch.setattr(yobu, "load", lambda *arguments, **options: tool_model)
    with ExitStack() as stack:
        if SERVER.search(code):
            code = SERVER.sub(stack.enter_context(running(create_app(tool_model, Settings()))), code)
        Path("page.py").write_text(code, encoding="utf-8")
        try:
            runpy.run_path("page.py", run_name="__main__")
        except ImportError as error:
            if (error.name or "yobu").startswith("yobu") and "extra" not in str(error):
                raise
            pytest.skip(str(error))
    printed = capsys.readouterr().out
    assert re.fullmatch(promised_output(code), printed, re.DOTALL), printed


@pytest.mark.parametrize(("page", "line"), [(page, line) for page in PAGES for line in commands(page)])
def test_commands_are_understood(page, line):
    arguments = shlex.split(line)
    for name in arguments:
        if name.startswith("examples/"):
            assert Path(name).exists()
        elif name.endswith(".pem"):
            Path(name).touch()
    assert make_app().parse_args(arguments, exit_on_error=False, print_error=False)
