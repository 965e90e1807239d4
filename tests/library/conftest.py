from contextlib import ExitStack
from types import SimpleNamespace

import pytest

import yobu
from yobu.cli import main
from yobu.testing import scripted_model


@pytest.fixture
def script(monkeypatch):
    """Makes a scripted model, which is also what `yobu.load` returns from then on."""
    with ExitStack() as stack:

        def make(*replies, **options):
            model = stack.enter_context(scripted_model(*replies, **options))
            monkeypatch.setattr(yobu, "load", lambda *arguments, **keywords: model)
            return model

        yield make


@pytest.fixture
def command(capfd, tmp_path, monkeypatch):
    """Runs the command in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        status = main(list(map(str, arguments)))
        out, err = capfd.readouterr()
        return SimpleNamespace(status=status, out=out, err=err)

    return run
