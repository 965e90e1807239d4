from types import SimpleNamespace

import httpx
import pytest
from server.serving import running

from yobu.server import Settings, create_app
from yobu.testing import scripted_model


@pytest.fixture(scope="session")
def port():
    """One HTTP server for all tests, each of which plugs its own application into it."""

    async def forward(scope, receive, send):
        await plug.app(scope, receive, send)

    with running(forward) as url, httpx.Client(base_url=url, timeout=120, trust_env=False) as http:
        plug = SimpleNamespace(url=url, http=http, app=None)
        yield plug


@pytest.fixture
def serve(port):
    """serve(*replies) serves a scripted model, and gives its `url`, an `http` client and the `prompts` it was sent."""
    scripted = []

    def start(*replies, model=None, settings=None, **options):
        if model is None:
            scripted.append(model := scripted_model(*replies, **options))
        port.app = create_app(model, Settings(**settings or {}))
        prompts = getattr(model.generator, "prompts", None)
        return SimpleNamespace(url=port.url, http=port.http, model=model, prompts=prompts)

    yield start
    for model in scripted:
        model.close()
