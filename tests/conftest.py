import logging
from pathlib import Path

import pytest

import yobu

SMALL = "HuggingFaceTB/SmolLM2-135M-Instruct"
TOOL_TRAINED = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
MULTILINGUAL = "ibm-granite/granite-4.0-350m"


@pytest.fixture(autouse=True)
def no_drafter_faults(caplog):
    """A fault in a drafter changes no reply, so only its log line can fail a test."""
    yield
    faults = [record for record in caplog.get_records("call") if record.name == "yobu.decoding"]
    assert [logging.Formatter().format(record) for record in faults] == []


@pytest.fixture(scope="session")
def small_model():
    with yobu.load(SMALL, disk_cache=False) as model:
        yield model


@pytest.fixture(scope="session")
def tool_model():
    with yobu.load(TOOL_TRAINED, disk_cache=False) as model:
        yield model


@pytest.fixture(scope="session")
def multilingual_model():
    with yobu.load(MULTILINGUAL, disk_cache=False) as model:
        yield model


@pytest.fixture(scope="session")
def small_folder(small_model):
    from huggingface_hub import hf_hub_download

    return Path(hf_hub_download(SMALL, "config.json", local_files_only=True)).parent


@pytest.fixture(scope="session")
def shared():
    folder = Path(__file__).parents[2] / "shared"
    if not folder.is_dir():
        pytest.skip("needs the folder ../shared")
    return folder
