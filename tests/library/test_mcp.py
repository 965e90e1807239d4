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


def stdio(label=""):
    return {"command": sys.executable, "args": [SERVER], "env": {"LABEL": label}}


def servers(**named):
    return {"mcpServers": named}


def children(process):
    """Apart from the one that renders templates."""
    return {child for child in process.children() if not "".join(child.cmdline()).endswith("sandbox.py")}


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
