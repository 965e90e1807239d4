"""Downloading, and the ways in which it fails, against a hub on this machine."""

import json
import os
import shutil
import subprocess
import sys

import pytest
from engines.mock_hub import REPO, Hub
from engines.weights import needs
from huggingface_hub import constants
from safetensors.numpy import load, save

import yobu
from yobu import extras
from yobu.errors import LoadError
from yobu.sources.hub import gguf_files, model_files

pytestmark = pytest.mark.usefixtures("own_cache")
NEEDED = ["config.json", "generation_config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json"]
UNNEEDED = ["README.md", "pytorch_model.bin", "consolidated.safetensors", "onnx/model.safetensors", "modeling.py"]


@pytest.fixture
def hub(tiny_checkpoint, tmp_path, monkeypatch):
    server = Hub({name: (tiny_checkpoint / name).read_bytes() for name in NEEDED} | dict.fromkeys(UNNEEDED, b"x"))
    monkeypatch.setattr(
        constants, "HUGGINGFACE_CO_URL_TEMPLATE", server.url + "/{repo_id}/resolve/{revision}/{filename}"
    )
    monkeypatch.setattr(constants, "ENDPOINT", server.url)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
    yield server
    server.stop()


def answers(name=REPO, **options):
    with yobu.load(name, **options) as model:
        return model.complete("Hello", regex="[a-z]{8}")


def start_loading(hub, tmp_path, before=""):
    settings = {"HF_ENDPOINT": hub.url, "HF_HOME": str(tmp_path), "HF_HUB_CACHE": constants.HF_HUB_CACHE}
    environment = {name: value for name, value in os.environ.items() if not name.startswith("HF_")} | settings
    command = [sys.executable, "-c", f"import yobu\n{before}\nyobu.load({REPO!r})"]
    return subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def test_only_what_is_needed_is_downloaded_and_nothing_is_reported(hub, tmp_path):
    out, err = start_loading(hub, tmp_path).communicate()
    assert hub.downloaded == NEEDED
    assert out == "" and "100%" in err
    assert all(REPO in path and "agent/" not in agent and "torch" not in agent for _, path, agent in hub.requests)


def test_a_cached_model_causes_no_traffic_and_needs_no_network(hub, tiny_checkpoint):
    expected = answers(tiny_checkpoint)
    assert answers() == expected
    hub.requests.clear()
    assert answers() == expected
    assert hub.requests == []
    hub.stop()
    assert answers() == expected


def test_a_cache_that_another_program_filled_is_used(hub, tmp_path):
    answers()
    shutil.rmtree(next(tmp_path.glob("hub/*/trees")))
    hub.requests.clear()
    answers()
    assert hub.requests == []


def test_no_network_and_no_cache(hub):
    hub.stop()
    with pytest.raises(LoadError, match=f"Cannot load {REPO}. It is not in the cache, and downloading .* failed"):
        answers()


def test_offline_mode_is_respected(hub, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(LoadError, match="offline mode"):
        answers()
    assert hub.requests == []


def test_a_gated_model(hub):
    hub.gated = True
    with pytest.raises(LoadError, match=f"gated. Accept its terms at {hub.url}/{REPO}"):
        answers()


def test_a_name_or_revision_that_does_not_exist(hub):
    with pytest.raises(LoadError, match="no such model"):
        answers("maker/other")
    with pytest.raises(LoadError, match="no such revision"):
        answers(revision="v9")


def test_a_killed_download_is_finished_by_the_next_load(hub, tmp_path, tiny_checkpoint):
    hub.stall = "model.safetensors"
    with start_loading(hub, tmp_path) as process:
        assert hub.stalled.wait(60)
        process.kill()
    assert list(tmp_path.rglob("*.incomplete"))
    hub.stall = None
    assert answers() == answers(tiny_checkpoint)
    assert not list(tmp_path.rglob("*.incomplete"))


def test_a_cached_file_that_was_cut_short_is_fetched_again(hub, tmp_path):
    expected = answers()
    os.truncate(next(tmp_path.glob("hub/*/snapshots/*/model.safetensors")), 1000)
    hub.requests.clear()
    assert answers() == expected
    assert hub.downloaded == ["model.safetensors"]


def test_a_cache_that_cannot_be_written(hub, tmp_path):
    (tmp_path / "hub").write_text("a file, since root can write to any folder")
    with pytest.raises(LoadError, match=r"cannot be written.*HF_HUB_CACHE"):
        answers()


def test_a_disk_without_room_is_found_before_downloading(hub, tmp_path, monkeypatch):
    usage = shutil.disk_usage(tmp_path)._replace(free=1000)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    with pytest.raises(LoadError, match=r"cannot be written: it needs .* GB"):
        answers()
    assert "model.safetensors" not in hub.downloaded


def test_a_disk_that_fills_during_the_download(hub, tmp_path, tiny_checkpoint):
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, 200_000))"
    assert "cannot be written: File too large" in start_loading(hub, tmp_path, limit).communicate()[1].splitlines()[-1]
    assert answers() == answers(tiny_checkpoint)


def test_one_quantisation_is_downloaded(hub, tiny_gguf):
    hub.files = {"m-Q4_K_M.gguf": b"x", "m-Q8_0.gguf": tiny_gguf.read_bytes(), "mmproj-Q8_0.gguf": b"x"}
    assert answers(f"{REPO}:q8_0") == answers(tiny_gguf)
    assert hub.downloaded == ["m-Q8_0.gguf"]
    with pytest.raises(LoadError, match=r"m-Q4_K_M\.gguf, m-Q8_0\.gguf"):
        answers(f"{REPO}:Q3_K")


def test_a_missing_extra_is_reported_before_the_weights_are_downloaded(hub, monkeypatch):
    monkeypatch.setattr(extras, "find_spec", lambda _: None)
    hub.files["config.json"] = hub.files["config.json"].replace(b'"llama"', b'"gemma3"')
    with pytest.raises(LoadError, match=r"model_type is 'gemma3'.*pip install \"\.\[transformers\]\""):
        answers()
    hub.files = {"m-Q4_K_M.gguf": b"x"}
    with pytest.raises(LoadError, match=r"pip install \"\.\[gguf\]\""):
        answers(f"{REPO}:Q4_K_M")
    assert not {"model.safetensors", "m-Q4_K_M.gguf"} & set(hub.downloaded)


@pytest.mark.parametrize(
    "shards",
    [
        ["model-00000-of-00001.safetensors", "model-00001-of-00001.safetensors"],
        ["model.safetensors-00001-of-00001.safetensors"],
        ["model-1-of-2.safetensors", "weights/head.safetensors"],
    ],
)
@pytest.mark.parametrize("engine", ["onnx", "transformers"])
def test_shards_are_those_that_the_index_names(hub, tiny_checkpoint, shards, engine):
    needs(engine)
    tensors = load(hub.files.pop("model.safetensors"))
    homes = {name: shards[at % len(shards)] for at, name in enumerate(tensors)}
    hub.files |= {shard: save({name: tensors[name] for name in tensors if homes[name] == shard}) for shard in shards}
    hub.files["model.safetensors.index.json"] = json.dumps({"metadata": {}, "weight_map": homes}).encode()
    hub.files["model-00001-of-00009.safetensors"] = b"of an earlier upload"
    assert answers(engine=engine) == answers(tiny_checkpoint, engine=engine)
    assert [name for name in hub.downloaded if name.endswith(".safetensors")] == shards
    hub.requests.clear()
    answers(engine=engine)
    assert hub.requests == []


@pytest.mark.parametrize(
    ("files", "settings", "has_extra", "message"),
    [
        ({"model.safetensors": None}, {}, False, "in PyTorch's format.*needs the transformers extra"),
        ({"tokenizer.json": None, "tokenizer.model": b"x"}, {}, False, "no tokenizer.json.*transformers extra"),
        ({"config.json": None, "adapter_config.json": b"{}"}, {}, False, "only an adapter"),
        ({}, {"model_type": "not_yet"}, True, "does not know model_type 'not_yet'"),
        ({}, {"model_type": "own", "auto_map": {"AutoConfig": "modeling.Config"}}, True, "trust-remote-code"),
        ({}, {"model_type": "t5"}, True, "not a causal language model"),
        ({}, {"quantization_config": {"quant_method": "aqlm"}}, True, "aqlm"),
        ({}, {"quantization_config": {"quant_method": "exl2"}}, True, "exl2"),
    ],
)
def test_what_cannot_be_loaded_is_told_before_the_download(hub, monkeypatch, files, settings, has_extra, message):
    if has_extra:
        needs("transformers")
    else:
        monkeypatch.setattr(extras, "find_spec", lambda _: None)
    hub.files["config.json"] = json.dumps(json.loads(hub.files["config.json"]) | settings).encode()
    hub.files = {name: content for name, content in (hub.files | files).items() if content}
    with pytest.raises(LoadError, match=message):
        answers()
    assert set(hub.downloaded) <= {"config.json"}


@pytest.mark.parametrize(
    ("names", "quant", "chosen"),
    [
        (["m.Q8_0.gguf", "m.Q4_K_M.gguf"], None, ["m.Q4_K_M.gguf"]),
        (["m-Q6_K_L.gguf", "m-Q6_K.gguf"], "Q6_K", ["m-Q6_K.gguf"]),
        (["m-bf16.gguf", "m-f16.gguf"], "F16", ["m-f16.gguf"]),
        (["m-UD-Q4_K_XL.gguf", "m-IQ4_K_XL.gguf"], "Q4_K_XL", ["m-UD-Q4_K_XL.gguf"]),
        (["a.gguf", "b.gguf"], "b.gguf", ["b.gguf"]),
        (["only.gguf", "mmproj-f16.gguf"], None, ["only.gguf"]),
        (["Q8_0/m-00002-of-00002.gguf"], "Q8_0", ["Q8_0/m-00001-of-00002.gguf", "Q8_0/m-00002-of-00002.gguf"]),
    ],
)
def test_choosing_a_gguf(names, quant, chosen):
    assert gguf_files(names, quant) == chosen


def test_a_models_own_code_is_fetched_only_when_trusted():
    assert "modeling.py" in model_files(NEEDED + UNNEEDED, code=True)
    assert sorted(model_files(NEEDED + UNNEEDED)) == NEEDED
