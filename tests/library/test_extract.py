"""`yobu extract`."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from library.support import asked_for

SCHEMA = {"type": "object", "properties": {"said": {"type": "string"}}, "required": ["said"]}


@pytest.fixture(autouse=True)
def schema_file(tmp_path):
    (tmp_path / "s.json").write_text(json.dumps(SCHEMA), encoding="utf-8-sig")


@pytest.fixture
def echo(monkeypatch):
    return asked_for(monkeypatch)


def said(text):
    return [(r["source"], r["data"]["said"] if "data" in r else None) for r in map(json.loads, text.splitlines())]


def test_documents_are_in_flight_together_and_come_out_in_order(echo, command, monkeypatch):
    Path("docs/.git").mkdir(parents=True)
    for name, text in {"docs/b.txt": "二", "docs/a.md": "slow", "docs/.git/x": "hidden", "in": "last"}.items():
        Path(name).write_text(text, encoding="utf-8")
    with open("in") as stdin:
        monkeypatch.setattr(sys, "stdin", stdin)
        ran = command("extract", "m", "--schema", "s.json", "docs", "-")
    assert (ran.status, said(ran.out)) == (0, [("docs/a.md", "slow"), ("docs/b.txt", "二"), ("-", "last")])


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", 'id,text\n1,"x, y"\n2,雨\n'),
        ("a.CSV", "\ufeffID;Text\r\n1;x, y\r\n;\r\n\r\n2;雨"),
        ("a.csv", "sep=;\nid;text\n1;x, y\n2;雨\n"),
        ("a.csv", 'Notes of May,\n\nid,text\n1,"x, y"\n2,雨\n'),
        ("a.csv", '# Exported today\nid,text,\n1,"x, y",\n2,雨,\n'),
        ("a.tsv", "id\ttext\n1\tx, y\n2\t雨\n"),
        ("a.jsonl", '\ufeff{"text": "x, y"}\r\n\r\n"雨"'),
    ],
)
def test_tables_are_read_as_people_save_them(echo, command, name, content):
    Path(name).write_bytes(content.encode())
    ran = command("extract", "m", "--schema", "s.json", name, "--field", "text")
    assert (ran.status, echo) == (0, ["x, y", "雨"])


def test_bad_and_overlong_documents_are_reported_and_the_rest_go_on(script, command):
    lines = [b"{broken", rb'"\ud83d"', json.dumps("word " * 5000).encode(), b'"fine"']
    Path("a.jsonl").write_bytes(b"\n".join(lines))
    script('{"said": "fine"}')
    ran = command("extract", "m", "--schema", "s.json", "a.jsonl")
    assert said(ran.out) == [("a.jsonl:1", None), ("a.jsonl:2", None), ("a.jsonl:3", None), ("a.jsonl:4", "fine")]
    assert ran.status == 1
    assert all(cause in ran.err for cause in ("Not valid JSON", "half a character", "context length", "3 of 4"))


def test_a_run_resumes_and_redoes_only_what_is_missing_or_changed(echo, command):
    arguments = "extract", "m", "--schema", "s.json", "--read-as", "lines", "-o", "out.jsonl"
    Path("other").write_text("kept")
    Path("in").write_text("a\nb\nc")
    command(*arguments, "other", "in")
    Path("out.jsonl").write_text(Path("out.jsonl").read_text()[:-20])
    Path("in").write_text("A\nb\nc")
    echo.clear()
    assert command(*arguments, "in").status == 0
    assert echo == ["A", "c"]
    assert said(Path("out.jsonl").read_text()) == [("other:1", "kept"), ("in:1", "A"), ("in:2", "b"), ("in:3", "c")]


def test_a_file_is_done_once_under_whichever_name(echo, command, monkeypatch, tmp_path):
    Path("docs").mkdir()
    Path("docs/in").write_text("a\nb")
    Path("link").symlink_to("docs")
    arguments = "extract", "m", "--schema", tmp_path / "s.json", "--read-as", "lines", "-o", tmp_path / "out"
    runs = [(".", "docs/in"), (".", tmp_path / "docs/in"), (".", "link"), (".", "docs", "link/in"), ("docs", "in")]
    for folder, *inputs in [*runs, runs[0]]:
        monkeypatch.chdir(tmp_path / folder)
        assert command(*arguments, *inputs).status == 0
        assert [text for _, text in said((tmp_path / "out").read_text())] == echo == ["a", "b"]


def test_a_second_run_on_one_output_is_refused_until_the_first_is_gone(echo, command):
    Path("in").write_text("a")
    arguments = "extract", "m", "--schema", "s.json", "in", "-o"
    code = "import yobu.cli; yobu.load = lambda *a, **k: input('loading\\n'); yobu.cli.main()"
    pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", code, *arguments, "out"], **pipes) as first:
        assert first.stderr.readline().strip() == b"loading"
        second = command(*arguments, Path("out").resolve())
        first.kill()
    assert (second.status, echo) == (1, []) and "Another run is writing" in second.err
    assert (command(*arguments, "out").status, said(Path("out").read_text())) == (0, [("in", "a")])


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_an_output_that_an_editor_saved_again_still_resumes(echo, command, encoding):
    arguments = "extract", "m", "--schema", "s.json", "--read-as", "lines", "in", "-o", "out"
    Path("in").write_text("雨", "utf-8")
    command(*arguments)
    Path("out").write_text(Path("out").read_text("utf-8").strip(), encoding, newline="\r\n")
    Path("in").write_text("雨\nb", "utf-8")
    assert (command(*arguments).status, echo) == (0, ["雨", "b"])
    assert said(Path("out").read_text("utf-8")) == [("in:1", "雨"), ("in:2", "b")]


def test_a_long_number_in_a_record_is_not_rounded(echo, command):
    Path("a.jsonl").write_text('{"sum": 1.234567890123456789, "tip": 19.90}')
    command("extract", "m", "--schema", "s.json", "a.jsonl")
    assert echo == ['{"sum": 1.234567890123456789, "tip": 19.90}']


def test_an_output_of_other_work_is_left_alone(echo, command):
    Path("in").write_text("a")
    Path("notes").write_text("precious")
    command("extract", "m", "--schema", "s.json", "in", "-o", "out")
    for name in ("notes", "out", "in"):
        before = Path(name).read_text()
        assert command("extract", "m", "--schema", "s.json", "in", "-o", name, "--instruction", "New.").status == 1
        assert Path(name).read_text() == before


@pytest.mark.parametrize("reference", ["shapes.py", "shapes.py:Order"])
def test_the_schema_may_be_a_pydantic_model(script, command, reference):
    Path("shapes.py").write_text(
        "from datetime import date\nfrom pydantic import BaseModel\n"
        "class Parcel(BaseModel):\n    due: date\nclass Order(BaseModel):\n    parcel: Parcel\n"
    )
    Path("in").write_text("Due on 2 January 2031.")
    script('{"parcel": {"due": "2031-01-02"}}')
    ran = command("extract", "m", "--schema", reference, "in")
    assert json.loads(ran.out) == {"source": "in", "data": {"parcel": {"due": "2031-01-02"}}}


@pytest.mark.parametrize(
    ("schema", "message"),
    [('{"name": "string"}', "not a JSON Schema"), ('{"type": }', "not valid JSON"), ('{"type": "text"}', "text")],
)
def test_a_bad_schema_gets_one_message(script, command, schema, message):
    Path("s.json").write_text(schema)
    Path("in").write_text("a\nb")
    script()
    ran = command("extract", "m", "--schema", "s.json", "in", "--read-as", "lines")
    assert (ran.status, ran.out, ran.err.count("\n")) == (1, "", 1) and message in ran.err
