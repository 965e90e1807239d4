from contextlib import ExitStack

import pytest

import yobu


@pytest.fixture(scope="session")
def small_gguf(small_folder, tmp_path_factory):
    from engines.weights import convert_to_gguf

    return convert_to_gguf(small_folder, tmp_path_factory.mktemp("gguf") / "SmolLM2-135M-Q8_0.gguf")


@pytest.fixture(scope="session")
def tiny_checkpoint(tmp_path_factory):
    from engines.weights import write_llama

    return write_llama(tmp_path_factory.mktemp("tiny"))


@pytest.fixture(scope="session")
def tiny_gguf(tmp_path_factory):
    from engines.weights import write_gguf

    return write_gguf(tmp_path_factory.mktemp("tiny") / "tiny.gguf")


@pytest.fixture
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("YOBU_CACHE", str(tmp_path / "yobu"))


@pytest.fixture
def upstream(tmp_path):
    """upstream(*replies) starts a scripted one."""
    from engines.fake_upstream import FakeUpstream

    started = []

    def start(*replies, **options):
        started.append(FakeUpstream(tmp_path, *replies, **options))
        return started[-1]

    yield start
    for server in started:
        server.stop()


@pytest.fixture
def connect():
    """`yobu.load` for servers, closed after the test."""
    with ExitStack() as models:
        yield lambda *servers, **options: models.enter_context(yobu.load([s.url for s in servers], **options))
