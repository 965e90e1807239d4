import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from yobu.cli import main
from yobu.errors import RequestError
from yobu.evaluation.cases import read_cases
from yobu.evaluation.report import compare, confidence_auroc, summarise
from yobu.evaluation.runs import CaseResult
from yobu.evaluation.scoring import verdict
from yobu.messages import Call
from yobu.resumable import locked

PROPERTIES = {"city": {"type": "string"}, "days": {"type": "integer", "default": 1}}
TOOLS = [{"name": "weather", "parameters": {"type": "object", "properties": PROPERTIES}}, {"name": "clock"}]
OSAKA = {"name": "weather", "arguments": {"city": {"$any": ["Osaka", "大阪"]}}}


def write(path, *rows):
    path.parent.mkdir(exist_ok=True)
    path.write_text("".join(json.dumps(row, ensure_ascii=False) + "\r\n\r\n" for row in rows), "utf-8-sig")
    return path


@pytest.mark.parametrize(
    ("expected", "calls", "kind"),
    [
        ([OSAKA], [Call("weather", {"city": "大阪", "days": 1})], "right"),
        ([OSAKA, {"name": "clock"}], [Call("clock", {}), Call("weather", {"city": "Osaka"})], "right"),
        ([], [], "right"),
        ([], [Call("clock", {})], "needless call"),
        ([OSAKA], [], "no call"),
        ([OSAKA], [Call("clock", {})], "wrong tool"),
        ([OSAKA, OSAKA], [Call("weather", {"city": "Osaka"})], "missing call"),
        ([OSAKA], [Call("weather", {"city": "Osaka"})] * 2, "extra call"),
        ([OSAKA], [Call("weather", {})], "missing argument"),
        ([OSAKA], [Call("weather", {"city": "Osaka", "unit": "C"})], "extra argument"),
        ([OSAKA], [Call("weather", {"city": "Osaka", "days": True})], "wrong argument"),
    ],
)
def test_verdicts(tmp_path, expected, calls, kind):
    (case,) = read_cases([write(tmp_path / "cases.jsonl", {"question": "?", "tools": TOOLS, "calls": expected})])
    assert verdict(case, calls) == kind


@pytest.mark.parametrize(
    ("arguments", "kind"),
    [
        ({"place": "new-york", "size": 2}, "right"),
        ({"place": "NYC", "size": 2.0, "marks": [1.0], "more": {"a": "X"}}, "right"),
        ({"place": "NYC", "size": 2, "marks": [1]}, "wrong argument"),
        ({"place": "NYC", "size": 2, "more": {"b": 1}}, "wrong argument"),
        ({"place": "NYC"}, "missing argument"),
    ],
)
def test_the_files_and_rules_of_bfcl(tmp_path, arguments, kind):
    types = {"place": "string", "size": "float", "marks": "array", "more": "dict"}
    properties = {key: {"type": name, "items": {"type": "float"}} for key, name in types.items()}
    function = {"name": "a.b", "description": "", "parameters": {"type": "dict", "properties": properties}}
    allowed = {
        "place": ["New York", "NYC"],
        "size": [2.0],
        "marks": [[1.0]] if "marks" in arguments else [""],
        "more": ["", {"a": ["x"]}],
    }
    write(tmp_path / "possible_answer" / "set.json", {"id": "live_simple_2-1-0", "ground_truth": [{"a.b": allowed}]})
    row = {"id": "live_simple_2-1-0", "question": [[{"role": "user", "content": "?"}]], "function": [function]}
    (case,) = read_cases([write(tmp_path / "set.json", row)])
    assert (case.category, case.tools[0].parameters["properties"]["size"]["type"]) == ("live_simple", "number")
    assert verdict(case, [Call("a.b", arguments)]) == kind


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ([], "line 1, is not one JSON object"),
        ({"question": "?", "tools": TOOLS}, "it has no 'calls'"),
        ({"question": "?", "tools": TOOLS, "calls": [{"name": "x"}]}, "'x', which is not one of its tools"),
        ({"question": "?", "tools": TOOLS, "calls": OSAKA}, "'calls' must be a list"),
        ({"question": "?", "tools": TOOLS, "calls": [{"name": "weather", "args": {"days": "2"}}]}, "does not take"),
        ({"question": "?", "tools": TOOLS, "calls": [{"name": "weather", "args": {"City": "Kobe"}}]}, "spells 'city'"),
        ({"question": "?", "tools": TOOLS, "calls": ["clock"]}, "a call must be an object"),
        ({"question": "?", "tools": TOOLS, "calls": [{"name": "weather", "city": "Osaka"}]}, "the key 'city'"),
        ({"question": "?", "tools": TOOLS, "calls": [OSAKA | {"args": {}}]}, "the key 'args'"),
        ({"question": "?", "tools": TOOLS, "calls": [{"name": "weather", "args": "city=1"}]}, "'args' must be a JSON"),
        ({"question": "?", "tools": TOOLS, "calls": [{"name": "weather", "args": {"a": {"$any": "x"}}}]}, "a list"),
        ({"question": "?", "tools": TOOLS, "calls": [], "system": "Be brief."}, "'system', which belongs in"),
    ],
)
def test_a_bad_case_is_named(tmp_path, row, message):
    with pytest.raises(RequestError, match=message):
        read_cases([write(tmp_path / "cases.jsonl", row)])


@pytest.mark.parametrize(
    "call",
    [
        {"name": "weather", "args": {"city": ["Osaka"]}, "id": "1", "type": "tool_call"},
        {"name": "weather", "parameters": {"city": ["Osaka"]}},
        {"type": "tool_use", "name": "weather", "input": {"city": ["Osaka"]}},
        {"Name": "weather", "Arguments": '{"city": ["Osaka"]}'},
        Call("weather", {"city": ["Osaka"]}).to_dict(),
        {"name": "weather", "arguments": {"city": [{"$any": ["Osaka", "大阪"]}]}},
    ],
)
def test_a_call_may_be_written_as_any_client_writes_it(tmp_path, call):
    (case,) = read_cases(
        [write(tmp_path / "cases.jsonl", {"question": "?", "Tools": [{"name": "weather"}], "calls": [call]})]
    )
    assert [verdict(case, [Call("weather", {"city": [city]})]) for city in ("Osaka", "Kobe")] == [
        "right",
        "wrong argument",
    ]


def test_the_figures():
    def results(*pairs):
        return [
            CaseResult(str(n), "c", kind, 0, n, [{"confidence": sure, "right": kind == "right"}])
            for n, (kind, sure) in enumerate(pairs)
        ]

    run = results(*[("right", 0.9)] * 7, ("right", 0.3), ("no call", 0.5), ("no call", 0.3))
    assert summarise(run)["all"]["interval"] == pytest.approx([0.490, 0.943], abs=0.001)
    assert confidence_auroc(run) == 14.5 / 16
    assert compare(run, results(*[("no call", 0)] * 6))["p_value"] == 2 / 64


@pytest.fixture
def peer():
    """A server that calls `weather` for whatever city it is asked about, until it is told to be busy."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            city = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["messages"][0]["content"]
            self.send_response(server.status if len(server.asked) == server.busy_after else 200)
            self.end_headers()
            server.asked.append(city)
            if len(server.asked) - 1 == server.busy_after:
                return
            message = {"tool_calls": [Call("weather", {"city": 7 if city == "?" else city}).to_dict()]}
            self.wfile.write(json.dumps({"choices": [{"message": message}]}).encode())

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.asked, server.busy_after, server.url = [], None, f"http://127.0.0.1:{server.server_port}/v1"
        server.status = 503
        threading.Thread(target=server.serve_forever).start()
        yield server
        server.shutdown()


def test_the_command_resumes_reports_and_compares(tmp_path, peer, capsys):
    rows = [{"id": city, "question": city, "tools": TOOLS, "calls": [OSAKA]} for city in ("大阪", "Kobe", "?")]
    output = tmp_path / "results.jsonl"
    command = ["eval", peer.url, str(write(tmp_path / "cases.jsonl", *rows)), "--output", str(output)]
    peer.busy_after = 1
    assert main(command) == 1
    with output.open("a") as killed:
        killed.write('{"version": 1, "targ')
    assert main([*command, "--json"]) == 0
    assert peer.asked == ["大阪", "Kobe", "Kobe", "?"]
    figures = json.loads(capsys.readouterr().out)
    assert (figures["all"]["right"], figures["failures"], figures["invalid_calls"]) == (1, {"wrong argument": 2}, 1)

    before = tmp_path / "before.jsonl"
    before.write_text(output.read_text().replace("wrong argument", "right"))
    assert main([*command, "--against", str(before)]) == 0
    assert "0 gained, 2 lost" in capsys.readouterr().out
    assert main([*command, "--max-tokens", "9"]) == 1
    assert "Name another file" in capsys.readouterr().err


@pytest.mark.parametrize("status", [400, 408, 500, 502, 504, 200])
def test_a_case_that_got_no_reply_fails_the_run_and_is_tried_again(tmp_path, peer, capsys, status):
    rows = [{"question": city, "tools": TOOLS, "calls": [OSAKA]} for city in ("Osaka", "大阪")]
    output = tmp_path / "results.jsonl"
    command = ["eval", peer.url, str(write(tmp_path / "cases.jsonl", *rows)), "--output", str(output), "--json"]
    peer.busy_after, peer.status = 0, status
    assert main(command) == 1
    assert f"HTTP {status}" in capsys.readouterr().err
    output.write_text(output.read_text().strip(), "utf-16", newline="\r\n")  # as an editor may leave it
    assert (main(command), json.loads(capsys.readouterr().out)["all"]["right"]) == (0, 2)
    assert (main(command), peer.asked) == (0, ["Osaka", "大阪", "Osaka"])
    with locked(output):
        assert main(command) == 1 and "Another run is writing" in capsys.readouterr().err


def test_a_real_model_is_measured(tmp_path, small_folder, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "tools.py").write_text("def weather(city: str):\n    'The weather in a city.'\n")
    write(tmp_path / "cases.jsonl", {"question": "What is the weather in Osaka?", "calls": [OSAKA]})
    assert main(["eval", str(small_folder), "cases.jsonl", "--tools", "tools.py", "--no-disk-cache", "--json"]) == 0
    figures = json.loads(capsys.readouterr().out)
    assert (figures["all"]["cases"], figures["invalid_calls"], len(list(tmp_path.glob("*.results.jsonl")))) == (1, 0, 1)
