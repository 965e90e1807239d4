"""`yobu.load` on folders and GGUF files, sound and damaged."""

import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
from engines.weights import CHATML, needs, write_checkpoint, write_ministral
from safetensors.numpy import load_file, save_file

import yobu
from yobu.engines import memory
from yobu.engines.engine import Span
from yobu.errors import LoadError

pytestmark = pytest.mark.usefixtures("own_cache")
ENGINES = ["onnx", "transformers"]


@pytest.fixture
def folder(tiny_checkpoint, tmp_path):
    return shutil.copytree(tiny_checkpoint, tmp_path / "モデル [1]")


def change(path, **settings):
    path.write_text(json.dumps(json.loads(path.read_text()) | settings))


def opened(source, **options):
    """A closed model: its format and the kind of its engine can still be looked at."""
    needs(options.get("engine", "onnx"))
    with yobu.load(source, progress=False, threads=1, **options) as model:
        assert len(model.complete("Hello", regex="[a-z]{4}")) == 4
        return model


def test_each_kind_of_weights_finds_its_engine(folder, tiny_gguf, tmp_path):
    blob = shutil.copy(tiny_gguf, tmp_path / "sha256-0123")
    sources = [folder, write_checkpoint(tmp_path / "gpt2", "gpt2"), tiny_gguf, tiny_gguf.parent, blob]
    engines = [type(opened(source).generator.engine).__name__ for source in sources]
    assert engines == ["OnnxEngine", "TransformersEngine", *["LlamaCppEngine"] * 3]


def test_ministral_3_loads_though_it_has_no_class_for_text_alone(tmp_path):
    plain, quantised = (write_ministral(tmp_path / str(fp8), fp8) for fp8 in (False, True))
    import torch
    from transformers import Mistral3ForConditionalGeneration

    tokens = list(range(5, 25))  # among them is the number that stands for an image
    with torch.no_grad():
        expected = Mistral3ForConditionalGeneration.from_pretrained(plain)(torch.tensor([tokens])).logits[0, -1].numpy()
    for source, tolerance in ((plain, 1e-4), (quantised, 0.1)):
        opened(source)
        engine = needs("transformers").open_model(source, progress=False)
        engine.forward([Span(0, 0, tokens[:12], [])])
        assert np.std(engine.forward([Span(0, 12, tokens[12:], [7])])[0] - expected) < tolerance * expected.std()


def test_the_default_engine_imports_nothing_heavy_that_it_does_not_need(folder):
    opened(folder)
    heavy = "{'torch', 'transformers', 'llama_cpp', 'onnx', 'httpx', 'httpx2', 'aiohttp'}"
    code = f"import sys, yobu; yobu.load(sys.argv[1]); print({heavy} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code, folder], text=True).strip() == "set()"


def test_the_template_for_tools_is_preferred(folder):
    def chosen():
        return opened(folder).format.template.removesuffix(CHATML)

    variants = [{"name": name, "template": f"{{# {name} #}}{CHATML}"} for name in ("default", "tool_use")]
    change(folder / "tokenizer_config.json", chat_template=variants[:1])
    assert chosen() == "{# default #}"
    (folder / "chat_template.jinja").write_text("{# file #}" + CHATML, "utf-8-sig", newline="\r\n")
    assert chosen() == "{# file #}"
    change(folder / "tokenizer_config.json", chat_template=variants)
    assert chosen() == "{# tool_use #}"
    (folder / "additional_chat_templates").mkdir()
    (folder / "additional_chat_templates" / "tool_use.jinja").write_text("{# tool file #}" + CHATML)
    assert chosen() == "{# tool file #}"


def test_a_template_can_be_given_as_a_file_or_as_text(folder, tmp_path):
    text = "{# mine #}" + CHATML
    (tmp_path / "t.jinja").write_text(text, "utf-16", newline="\r\n")
    assert [opened(folder, chat_template=given).format.template for given in (text, tmp_path / "t.jinja")] == [text] * 2
    with pytest.raises(LoadError, match=r"absent\.jinja: No such file"):
        opened(folder, chat_template="absent.jinja")


def test_every_end_token_counts(folder):
    change(folder / "generation_config.json", eos_token_id=[257, 261])
    vocabulary = opened(folder).format.vocabulary
    assert {vocabulary.decode([end]) for end in vocabulary.ends} == {"<|endoftext|>", "</tool_call>", "<|im_end|>"}


def test_the_tokenizer_can_come_from_elsewhere(folder, tiny_checkpoint):
    (folder / "tokenizer.json").unlink()
    with pytest.raises(LoadError, match="no tokenizer"):
        opened(folder)
    assert opened(folder, tokenizer=tiny_checkpoint).format.template == CHATML


def test_text_never_becomes_a_control_token_of_a_gguf(tiny_gguf):
    vocabulary = opened(tiny_gguf).format.vocabulary  # the weights have been freed by now
    text = "a <tool_call> 東京\0<|im_end|>"
    tokens = vocabulary.encode_plain(text, False)
    assert vocabulary.decode(tokens) == text and not set(tokens) & set(vocabulary.controls.values())
    assert vocabulary.encode("<tool_call><|im_end|>") == [260, 259]


def test_a_gguf_reads_text_like_its_checkpoint(small_gguf, small_model):
    side = needs("gguf").gguf.read_text_side(small_gguf)
    text = "<|im_start|>user\n大阪の天気は？  It's 12.5°C\n\n<|im_end|>"
    assert side.vocabulary.encode(text) == small_model.format.vocabulary.encode(text)
    assert "You are a helpful AI assistant" in side.template


def test_llama_cpp_prints_nothing(tiny_gguf, capfd):
    opened(tiny_gguf)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("weights", "options", "message"),
    [
        ("tiny_checkpoint", {"gpu_layers": 10}, "onnx engine, which cannot honour gpu_layers"),
        ("tiny_checkpoint", {"dtype": "float16"}, "cannot honour dtype; only transformers"),
        ("tiny_checkpoint", {"upstream_key": "k"}, "cannot honour upstream_key"),
        ("tiny_checkpoint", {"engine": "transformers", "dtype": "int3"}, "dtype must be"),
        ("tiny_checkpoint", {"engine": "transformers", "context": 4096}, "at most 2,048"),
        ("tiny_checkpoint", {"engine": "gguf"}, "no GGUF"),
        ("tiny_checkpoint", {"engine": "fast"}, "engine must be"),
        ("tiny_checkpoint", {"threads": 0}, "threads must be"),
        ("tiny_checkpoint", {"revision": "v1"}, "revision applies only"),
        ("tiny_gguf", {"tokenizer": "x"}, "cannot honour tokenizer"),
        ("tiny_gguf", {"engine": "onnx"}, "is a GGUF. Leave engine out"),
        ("tiny_gguf", {"context": 4096}, "at most 2,048"),
    ],
)
def test_an_option_that_cannot_be_honoured_is_refused_by_name(weights, options, message, request):
    needs("transformers" if options.get("engine") == "transformers" else "onnx")
    with pytest.raises(LoadError, match=message):
        yobu.load(request.getfixturevalue(weights), **options)


def test_gpu_layers_without_a_gpu(tiny_gguf, monkeypatch):
    monkeypatch.setattr("llama_cpp.llama_supports_gpu_offload", lambda: False)
    with pytest.raises(LoadError, match="gpu_layers cannot be honoured"):
        yobu.load(tiny_gguf, gpu_layers=-1)


@pytest.mark.parametrize("name", ["absent.gguf", "./absent", "/absent/model", "~/absent", "no such model"])
def test_a_path_that_does_not_exist(name):
    with pytest.raises(LoadError, match="no such file or folder"):
        yobu.load(name)


@pytest.mark.parametrize("engine", [*ENGINES, "gguf"])
def test_too_little_memory(engine, folder, request, monkeypatch):
    needs(engine)
    monkeypatch.setattr(memory, "available_memory", lambda: 1000)
    with pytest.raises(LoadError, match=r"needs about .* of memory, but only"):
        yobu.load(request.getfixturevalue("tiny_gguf") if engine == "gguf" else folder, engine=engine)


def test_a_containers_memory_limit_counts(tmp_path, monkeypatch):
    monkeypatch.setattr(memory, "CGROUP", tmp_path)
    (tmp_path / "memory.stat").write_text("anon 300\nfile 600\n")
    (tmp_path / "memory.max").write_text("1000\n")
    assert memory.available_memory() == 700


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("name", ["model.safetensors", "config.json", "tokenizer.json", "tokenizer_config.json"])
def test_a_file_that_was_cut_short(name, engine, folder):
    os.truncate(folder / name, (folder / name).stat().st_size // 2)
    with pytest.raises(LoadError, match=r"damaged|SafetensorError"):
        opened(folder, engine=engine)


@pytest.mark.parametrize("engine", ENGINES)
def test_a_missing_tensor_is_never_made_up(engine, folder):
    tensors = load_file(folder / "model.safetensors")
    del tensors["model.layers.1.mlp.up_proj.weight"]
    save_file(tensors, folder / "model.safetensors")
    with pytest.raises(LoadError, match=r"layers\.1\.mlp\.up_proj"):
        opened(folder, engine=engine)


def test_sharded_weights_and_a_missing_shard(tmp_path):
    folder = write_checkpoint(tmp_path / "sharded", shard_size="600KB")
    opened(folder)
    next(folder.glob("model-00002-*")).unlink()
    with pytest.raises(LoadError, match=r"model-00002-of-\d+\.safetensors is missing"):
        opened(folder)


@pytest.mark.parametrize("kept", [0, 3, 30, 2000, -5000, -100])
def test_a_gguf_that_was_cut_short(kept, tiny_gguf, tmp_path):
    (tmp_path / "x.gguf").write_bytes(tiny_gguf.read_bytes()[:kept])
    with pytest.raises(LoadError, match=r"x\.gguf is damaged"):
        yobu.load(tmp_path / "x.gguf")


def test_a_gguf_of_an_unknown_architecture(tiny_gguf, tmp_path):
    (tmp_path / "x.gguf").write_bytes(tiny_gguf.read_bytes().replace(b"gemma3", b"gemma0"))
    with pytest.raises(LoadError, match="unknown model architecture: 'gemma0'"):
        yobu.load(tmp_path / "x.gguf")


def test_a_models_own_code_runs_only_when_trusted(folder, tmp_path, monkeypatch):
    needs("transformers")
    monkeypatch.setattr("transformers.dynamic_module_utils.HF_MODULES_CACHE", str(tmp_path / "modules"))
    monkeypatch.syspath_prepend(tmp_path / "modules")
    folder = folder.rename(tmp_path / "custom")
    (folder / "own.py").write_text(
        f"from transformers import LlamaConfig, LlamaForCausalLM\nopen({str(tmp_path / 'ran')!r}, 'w').close()\n"
        "class Config(LlamaConfig): model_type = 'own'\nclass Model(LlamaForCausalLM): config_class = Config\n"
    )
    classes = {"AutoConfig": "own.Config", "AutoModelForCausalLM": "own.Model"}
    change(folder / "config.json", model_type="own", auto_map=classes)
    with pytest.raises(LoadError, match="trust-remote-code"):
        opened(folder)
    assert not (tmp_path / "ran").exists()
    opened(folder, trust_remote_code=True)
    assert (tmp_path / "ran").exists()
