"""SmolLM2-135M behind a real llama-server and a real Ollama. Each is skipped unless its program is on PATH."""

import os
import shutil
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress

import httpx
import pytest
from server.request_cases import CASES, check, model_dependent
from server.serving import eventually, running

import yobu
from yobu.events import Done, Start
from yobu.server import create_app

# Ollama reports no cached tokens.
UNREPORTED = {"ollama": ("cache-turn-2", "cache-volatile-2")}


@contextmanager
def started(program, gguf, home):
    if not shutil.which(program):
        pytest.skip(f"needs {program}")
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    url = f"http://127.0.0.1:{port}"
    environment = os.environ | {
        "HOME": str(home),
        "OLLAMA_MODELS": str(home),
        "OLLAMA_HOST": url,
        "OLLAMA_NO_CLOUD": "1",
    }
    quietly = {"env": environment, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    options = ["-m", gguf, "--host", "127.0.0.1", "--port", str(port), "-t", "1", "-c", "4096"]

    def is_up():
        with suppress(httpx.TransportError):
            return httpx.get(f"{url}/v1/models", trust_env=False).is_success

    with subprocess.Popen([program, *(["serve"] if program == "ollama" else options)], **quietly) as process:
        try:
            eventually(is_up, 60)
            if program == "ollama":
                (home / "Modelfile").write_text(f"FROM {gguf}\nPARAMETER num_thread 1\n")
                subprocess.run(["ollama", "create", "small", "-f", home / "Modelfile"], check=True, **quietly)
            yield url, process
        finally:
            process.terminate()


@pytest.fixture(scope="module", params=["llama-server", "ollama"])
def served(request, small_gguf, tmp_path_factory):
    with (
        started(request.param, small_gguf, tmp_path_factory.mktemp("home")) as (url, _),
        yobu.load(url, context=4096) as model,
        running(create_app(model)) as own_url,
        httpx.Client(base_url=own_url, timeout=300, trust_env=False) as client,
    ):
        yield request.param, model, client


@pytest.mark.parametrize("case", [case for case in CASES if not model_dependent(case)], ids=lambda case: case["id"])
def test_requests(served, case):
    program, _, client = served
    if case["id"] in UNREPORTED.get(program, ()):
        pytest.skip("This upstream does not count cached tokens.")
    check(client, case)


def test_the_vocabulary_and_template_come_from_the_upstream(served, small_model):
    _, model, _ = served
    assert model.format.vocabulary.controls == small_model.format.vocabulary.controls
    start, *_, done = model.stream("What is the capital of France? 東京 <|im_end|>", max_tokens=12, logprobs=2)
    assert isinstance(start, Start) and isinstance(done, Done) and "Paris" in done.reply.text
    assert start.prompt_tokens.count(2) == 2  # the ends of the system text and of the question


def test_killing_one_of_two_replicas_under_load_loses_nothing(small_gguf, tmp_path):
    with ExitStack() as stack:
        (first, victim), (second, _) = (
            stack.enter_context(started("llama-server", small_gguf, tmp_path)) for _ in "ab"
        )
        model = stack.enter_context(yobu.load([first, second]))
        schema = {"type": "object", "properties": {"number": {"enum": [1, 2, 3]}}, "required": ["number"]}
        schema["additionalProperties"] = False
        with ThreadPoolExecutor(12) as pool:
            answers = [pool.submit(model.extract, f"Question {n}. Pick a number.", schema) for n in range(24)]
            eventually(lambda: any(slot["is_processing"] for slot in httpx.get(f"{first}/slots").json()))
            victim.kill()
        assert all(answer.result()["number"] in (1, 2, 3) for answer in answers)
