"""Tools from real MCP servers."""

import asyncio
import io
import json
import socket
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
from library.support import call, calls

import yobu

pytest.importorskip("mcp")

SERVER = str(Path(__file__).with_name("mcp_server.py"))
RAW_SERVER = str(Path(__file__).with_name("raw_mcp_server.py"))


def stdio(label=""):
    return {"command": sys.executable, "args": [SERVER], "env": {"LABEL": label}}


def servers(**named):
    return {"mcpServers": named}


def children(process):
    """Apart from those that render templates and validate values."""
    return {child for child in process.children() if "yobu.workers" not in child.cmdline()}


@pytest.fixture(autouse=True)
def no_child_is_left():
    before = children(psutil.Process())
    yield
    assert children(psutil.Process()) <= before


def test_clashing_names_stay_distinct_and_failures_reach_the_model(script, monkeypatch):
    monkeypatch.setenv("SECOND", "two")
    config = servers(a=stdio("one"), b=stdio("${SECOND}"), off={"command": "absent", "disabled": True})
    model = script(
        calls(*[(name, {}) for name in ("a_whoami", "b_whoami", "a_fail", "a_die")]), call("a_whoami"), "Ok."
    )
    with yobu.MCPTools(config) as tools:
        outcomes = model.run("Go.", tools, tool_search=False).calls
    assert [outcome.result.split()[0] for outcome in outcomes] == ["one", "two", "Error:", "Error:", "Error:"]
    assert "MCP server 'a'" in outcomes[3].result and "MCP server 'a'" in outcomes[4].result


def test_a_call_that_hangs_is_an_error_and_the_server_is_still_stopped(script):
    async def main():
        async with yobu.MCPTools(servers(a=stdio())) as tools:
            return await script(call("hang"), "No luck.").arun("Go.", tools, tool_timeout=0.3)

    assert "No result came within 0.3 s" in asyncio.run(main()).calls[0].result


@pytest.mark.parametrize(
    ("entry", "timeout", "message"),
    [
        ({"command": "./no-such-program"}, 60, "did not start: FileNotFoundError"),
        ({"command": sys.executable, "args": ["-c", "exit('no token')"]}, 60, "(?s)did not start.*no token"),
        ({"command": sys.executable, "args": ["-c", "import time; time.sleep(999)"]}, 0.5, "within 0.5 s"),
        ({"command": "x", "args": "-y z"}, 60, "args: Input should be a valid list"),
        ({"command": "${NOT_SET_ANYWHERE}"}, 60, "NOT_SET_ANYWHERE is not set"),
        ({"command": "${input:not-set-anywhere}"}, 60, "set the environment variable NOT_SET_ANYWHERE"),
        ({"command": "${command:python.interpreterPath}"}, 60, "only the editor knows"),
        ({"command": "x", "envFile": "absent.env"}, 60, "absent.env: No such file"),
        ({"command": "x", "disabledTools": "delete"}, 60, "disabledTools must be a list"),
        ({"command": "x", "toolFilter": {"deny": ["delete"]}}, 60, "'toolFilter' may switch tools off"),
        ({}, 60, "either a command or a url"),
    ],
)
def test_a_server_that_cannot_start_is_named(entry, timeout, message):
    with pytest.raises(yobu.YobuError, match=message) as caught, yobu.MCPTools(servers(bad=entry), timeout=timeout):
        pass
    assert "'bad'" in str(caught.value)


@pytest.mark.parametrize(("transport", "path"), [("streamable-http", "mcp"), ("sse", "sse")])
def test_http_servers_get_their_headers_and_a_time_limit(script, transport, path):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with subprocess.Popen([sys.executable, SERVER, transport, str(port)]) as process:
        try:
            while process.poll() is None and not psutil.Process(process.pid).net_connections("tcp"):
                time.sleep(0.05)
            config = servers(web={"url": f"http://127.0.0.1:{port}/{path}", "headers": {"X-Key": "k"}})
            with yobu.MCPTools(config, timeout=2) as tools:
                result = script(calls(("header", {"name": "x-key"}), ("hang", {})), "Ok.").run("Go.", tools)
                process.kill()
        finally:
            process.kill()
    assert [outcome.result for outcome in result.calls] == ["k", "Error: MCP server 'web' gave no result within 2 s."]


def test_killing_the_command_stops_a_hung_server(tmp_path):
    (tmp_path / "mcp.json").write_text(json.dumps(servers(a=stdio())))
    code = f"import yobu.cli, yobu.testing; yobu.load = lambda *a, **k: yobu.testing.scripted_model({call('hang')!r})"
    arguments = [sys.executable, "-c", f"{code}; yobu.cli.main()", "ask", "m", "Go.", "--mcp", "mcp.json", "--yes"]
    with subprocess.Popen(arguments, cwd=tmp_path, stderr=subprocess.PIPE) as process:
        assert b"hang()" in process.stderr.readline()
        (server,) = children(psutil.Process(process.pid))
        process.terminate()
        assert (process.wait(30), server.is_running()) == (143, False)


def raw(*tools, **entry):
    """A server that lists these tools, whatever is wrong with them, and gives each call's `result` back."""
    return {"command": sys.executable, "args": [RAW_SERVER, json.dumps(tools)]} | entry


def named(*names):
    return [{"name": name, "inputSchema": {"type": "object"}} for name in names]


def offered(config, **options):
    with yobu.MCPTools(config, **options) as tools:
        return [tool.spec.name for tool in tools]


def texts(*blocks):
    return [{"type": "text", "text": text} for text in blocks]


def test_a_result_keeps_its_summary_and_its_data_and_says_nothing_twice(script):
    results = [
        ({"content": texts("Found 2."), "structuredContent": {"ids": ["雨", 7]}}, 'Found 2.\n{"ids": ["雨", 7]}'),
        ({"content": texts('{"a":1,"b":2}'), "structuredContent": {"b": 2, "a": 1}}, '{"a":1,"b":2}'),
        ({"content": texts("12"), "structuredContent": {"result": "12"}}, "12"),
        ({"content": texts("1", "2"), "structuredContent": {"result": [1, 2]}}, "1\n2"),
        ({"content": [], "structuredContent": {"a": 1}}, {"a": 1}),
        ({"content": texts("No."), "structuredContent": {"wait": 5}, "isError": True}, 'Error: No.\n{"wait": 5}'),
    ]
    echo = named("echo")[0] | {"outputSchema": {"type": "object", "required": ["never sent"]}}
    model = script(calls(*[("echo", {"result": result}) for result, _ in results]), "Ok.")
    with yobu.MCPTools(servers(a=raw(echo))) as tools:
        outcomes = model.run("Go.", tools, withhold=False).calls
    assert [outcome.result for outcome in outcomes] == [shown for _, shown in results]


def test_a_result_that_breaks_its_output_schema_is_passed_on_with_a_warning(script, caplog):
    schemas = {"kept": {"required": ["a"]}, "broken": {"required": ["b"]}, "illegal": {"type": "whatever"}}
    listed = [named(name)[0] | {"outputSchema": schema} for name, schema in schemas.items()]
    result = {"content": [], "structuredContent": {"a": 1}}
    model = script(calls(*[(name, {"result": result}) for name in schemas]), "Ok.")
    with yobu.MCPTools(servers(a=raw(*listed))) as tools:
        assert [outcome.result for outcome in model.run("Go.", tools, withhold=False).calls] == [{"a": 1}] * 3
    broken, illegal = sorted(record.message for record in caplog.records if record.name == "yobu.tools")
    assert "'broken'" in broken and '"b" is a required property' in broken and "cannot be checked" in illegal


def test_a_tool_with_a_broken_schema_is_left_out_and_the_rest_work(script, caplog):
    broken = {
        "unknown_type": {"type": "object", "properties": {"a": {"type": "whatever"}}},
        "lost_reference": {"type": "object", "properties": {"a": {"$ref": "#/$defs/absent"}}},
        "no_properties": {"type": "object", "properties": 7},
        "no_object": {"type": "string"},
        "no_schema": "text",
    }
    evident = {"empty": {}, "absent": None, "untyped": {"properties": {"a": {"type": "string", "format": None}}}}
    listed = [{"name": name, "inputSchema": schema} for name, schema in (broken | evident).items()]
    with yobu.MCPTools(servers(a=raw(*listed, *named("fine")))) as tools:
        assert [tool.spec.name for tool in tools] == [*evident, "fine"]
        assert script(call("fine"), "Ok.").run("Go.", tools, withhold=False).calls[0].result == "done"
    assert [name for name in broken if f"{name!r} of MCP server 'a' is left out" not in caplog.text] == []


@pytest.mark.parametrize(
    ("entry", "rest", "names"),
    [
        ({"disabledTools": ["delete"]}, {}, ["read", "read_all"]),
        ({"excludeTools": ["read*"]}, {}, ["delete"]),
        ({"includeTools": ["read", "delete"], "disabled_tools": ["delete"]}, {}, ["read"]),
        ({"tools": ["*"], "disabledTools": []}, {"excludeTools": ["a__delete"]}, ["read", "read_all"]),
        (
            {},
            {"agent": {"profiles": {"write": {"context_servers": {"a": {"tools": {"read": False}}}}}}},
            ["read_all", "delete"],
        ),
        ({"disabled": "true", "url": "${NOT_SET_ANYWHERE}"}, {}, []),
        ({"isActive": False}, {}, []),
        ({}, {"disabledMcpjsonServers": ["a"]}, []),
        ({}, {"permissions": {"deny": ["mcp__a"]}}, []),
        ({}, {"permissions": {"deny": ["Bash(rm:*)", "mcp__a__delete"]}, "disabledTools": ["read"]}, ["read_all"]),
        ({}, {"mcp": {"excluded": ["a"]}}, []),
        ({}, {"mcp": {"allowed": ["b"]}}, []),
    ],
)
def test_what_the_user_switched_off_is_not_offered(entry, rest, names):
    assert offered(servers(a=raw(*named("read", "read_all", "delete"), **entry)) | rest) == names


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_an_editors_file_reads_as_it_does_in_the_editor(script, tmp_path, monkeypatch, encoding):
    project = tmp_path / "プロジェクト"
    (project / ".vscode").mkdir(parents=True)
    (project / ".env").write_text('# Keys\nexport SAVED="a $b"\nBOTH=file\n', encoding, newline="\r\n")
    env = {"BOTH": "entry", "KEY": "${input:api-key}", "MODE": "${input:mode}", "TYPED": "${input:pin}${input:pin}"}
    env |= {"DATA": "${workspaceFolder}${/}data", "BARE": "$API_KEY pa$API_KEY", "URL": "http://a/*b*/,]", "ON": True}
    entry = json.dumps(raw(*named("environment"), envFile=".env", env=env | {"UNSET": None}))
    (project / ".vscode/mcp.json").write_text(
        '// Ours\n{"inputs": [{"id": "mode", "default": "safe"}, {"id": "pin", "description": "PIN"},],\n'
        f'/* "b": {{}}, */ "servers": {{"a": {entry}, // last\n}},\n}}',
        encoding,
        newline="\r\n",
    )
    monkeypatch.setenv("API_KEY", "k")
    asked = []
    with yobu.MCPTools(project / ".vscode/mcp.json", ask=lambda question: asked.append(question) or "7") as tools:
        seen = script(call("environment"), "Ok.").run("Go.", tools, withhold=False).calls[0].result
    wanted = env | {"KEY": "k", "MODE": "safe", "TYPED": "77", "DATA": str(project / "data"), "ON": "true"}
    wanted |= {"BARE": "k pa$API_KEY", "SAVED": "a $b", "cwd": str(project.resolve()), "UNSET": None}
    assert ({key: seen.get(key) for key in wanted}, asked) == (wanted, ["PIN"])


def test_other_editors_keep_servers_elsewhere():
    entry = raw(*named("read"))
    old_zed = {"command": {"path": entry["command"], "args": entry["args"], "env": None}}
    for config in ({"mcp": {"servers": {"a": entry}}}, {"context_servers": {"a": old_zed}}):
        assert offered(config) == ["read"]


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.mark.parametrize(
    ("stdin", "flags", "shown"),
    [
        (Terminal("y\n"), [], "← ran"),
        (Terminal("\n"), [], "← Error: The user refused"),
        (io.StringIO("y\n"), [], "Pass --yes"),
        (io.StringIO(), ["--yes"], "← ran"),
    ],
)
def test_the_command_asks_before_it_runs_an_mcp_tool(script, command, monkeypatch, stdin, flags, shown):
    Path("mcp.json").write_text(json.dumps(servers(a=stdio("ran")), indent=1), encoding="utf-8-sig", newline="\r\n")
    Path("own.py").write_text("def whoami(): ...")
    script(call("a_whoami"), "Ok.")
    monkeypatch.setattr(sys, "stdin", stdin)
    assert shown in command("ask", "m", "Go.", "--mcp", "mcp.json", "--tools", "own.py", *flags).err
