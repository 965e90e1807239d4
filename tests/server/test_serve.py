"""`yobu serve`: its flags, and the life of its process."""

import json
import re
import shutil
import signal
import socket
import ssl
import subprocess
import sys
from contextlib import contextmanager

import httpx
import pytest
from server.dialects import CHAT
from server.serving import QUESTION

import yobu
from yobu.cli import main
from yobu.server.listener import Listener
from yobu.testing import scripted_model

SCRIPTED = """
import functools, sys, yobu, yobu.cli, yobu.server, yobu.testing
yobu.load = lambda *names, **options: yobu.testing.scripted_model("Hi", delay=0.01)
yobu.server.Settings = functools.partial(yobu.server.Settings, patience=1)
sys.exit(yobu.cli.main())
"""


@contextmanager
def command(program, *arguments):
    process = subprocess.Popen(
        [sys.executable, "-c", program, "serve", *arguments, "--port", "0"], stderr=subprocess.PIPE, text=True
    )
    with process:
        try:
            yield process, next(match[0] for line in process.stderr if (match := re.search(r"https?://127\S+", line)))
        finally:
            process.kill()


@pytest.fixture
def run(monkeypatch):
    """Runs the command up to the point where it would listen, and gives what it would have loaded."""
    loaded = {}
    monkeypatch.setattr(
        yobu, "load", lambda name, **options: loaded.update(options, name=name) or scripted_model(), raising=False
    )
    monkeypatch.setattr(Listener, "serve", lambda self, *_: loaded.update(settings=self.settings))
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    for name in ("YOBU_API_KEY", "VLLM_API_KEY"):
        monkeypatch.delenv(name, raising=False)
    return lambda *arguments: (main(["serve", "--port", "0", *arguments]), loaded)


def test_vllms_command_line_carries_over(run, capsys):
    template = "{{ messages }} // see https://example.org/"
    status, loaded = run(
        *["--model", "org/name", "--api-key", "a", "b", "--served-model-name", "x", "y", "--max_model_len", "32K"],
        *["--enable-auto-tool-choice", "--tool-call-parser", "hermes", "-tp", "1", "--dtype", "auto", "--seed", "7"],
        *["--allowed-origins", '["https://app.test"]', "--chat-template", template],
        *["--default-chat-template-kwargs", '{"enable_thinking": false}'],
    )
    settings = loaded["settings"]
    assert (status, loaded["name"], loaded["context"], loaded["chat_template"]) == (0, "org/name", 32768, template)
    assert loaded["template_variables"] == {"enable_thinking": False}
    assert (settings.keys, settings.names, settings.seed) == (("a", "b"), ("x", "y"), 7)
    assert settings.allowed_origins == ("https://app.test",)
    assert "--tool-call-parser is not needed" in capsys.readouterr().err


def test_upstreams_and_a_key_from_the_environment(run, monkeypatch):
    monkeypatch.setenv("VLLM_API_KEY", "secret")
    _, loaded = run("http://one.test", "http://two.test", "--upstream-key", "theirs")
    assert (loaded["name"], loaded["upstream_key"]) == (["http://one.test", "http://two.test"], "theirs")
    assert loaded["settings"].keys == ("secret",)


@pytest.mark.parametrize(
    ("flags", "named"),
    [
        (["--host", "0.0.0.0"], "--api-key"),
        (["--host", ""], "--api-key"),
        (["--api-key", ""], "empty"),
        (["--tensor-parallel-size", "2"], "--tensor-parallel-size"),
        (["--gpu-memory-utilization", "0.9"], "--gpu-memory-utilization"),
        (["--max-model-len", "lots"], "lots"),
        (["--ssl-certfile", __file__], "certificate"),
    ],
)
def test_mistakes_are_reported_before_a_model_is_loaded(run, capsys, flags, named):
    assert run("model", *flags) == (1, {})
    assert named in capsys.readouterr().err


def test_a_port_in_use(capsys):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = str(taken.getsockname()[1])
        assert main(["serve", "./no-such-model", "--port", port]) == 1
    assert f"port {port}" in capsys.readouterr().err


def test_silent_connections_are_closed_and_sigterm_drains():
    with command(SCRIPTED, "model") as (process, url), httpx.Client(base_url=url, trust_env=False, timeout=30) as http:
        with socket.create_connection(("127.0.0.1", int(url.rpartition(":")[2])), timeout=30) as silent:
            silent.sendall(b"GET /health HT")
            assert silent.recv(1) == b""
        body = {"inputs": "Go", "parameters": {"temperature": 100, "grammar": {"type": "regex", "value": "[a-z]{150}"}}}
        with http.stream("POST", "/generate_stream", json=body) as response:
            process.send_signal(signal.SIGTERM)
            last = [line for line in response.iter_lines() if line][-1]
        assert len(json.loads(last.removeprefix("data: "))["generated_text"]) == 150
        assert process.wait(30) == 0
        assert "Traceback" not in process.stderr.read()


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl to make a certificate")
def test_real_weights_over_https(small_folder, tmp_path):
    certificate, key = tmp_path / "certificate.pem", tmp_path / "key.pem"
    make = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*make.split(), "-out", certificate, "-keyout", key], check=True, capture_output=True)
    flags = ["--ssl-certfile", certificate, "--ssl-keyfile", key, "--api-key", "sesame", "--no-disk-cache"]
    transport = httpx.HTTPTransport(verify=ssl.create_default_context(cafile=certificate))
    with (
        command("import sys, yobu.cli; sys.exit(yobu.cli.main())", small_folder, *flags) as (_, url),
        httpx.Client(base_url=url, transport=transport, headers={"x-api-key": "sesame"}, timeout=120) as http,
    ):
        (name, arguments), *_ = CHAT.ask(http, messages=QUESTION, tool_choice="required", max_tokens=200)[2]
    assert name == "get_weather" and arguments.keys() == {"city"}
