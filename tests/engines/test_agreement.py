"""The default engine against transformers, on tiny random checkpoints of every architecture that it accepts."""

import json

import numpy as np
import pytest
from engines.weights import write_checkpoint
from safetensors.numpy import load_file, save_file

from yobu.engines import onnx
from yobu.engines.engine import Span
from yobu.engines.onnx.architecture import ARCHITECTURES

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

LLAMA3 = {"rope_type": "llama3", "factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0, "rope_theta": 500.0}
GRANITE = {"embedding_multiplier": 6, "residual_multiplier": 0.3, "attention_multiplier": 0.05, "logits_scaling": 4}
GRANITE_4 = {"layer_types": ["attention"] * 2, "num_local_experts": 0, "shared_intermediate_size": 192}
CASES = {
    "llama": {},
    "llama, tied": {"tie_word_embeddings": True},
    "llama, biases": {"attention_bias": True, "mlp_bias": True},
    "llama, odd widths": {"hidden_size": 144, "intermediate_size": 200, "num_attention_heads": 6, "head_dim": 16},
    "llama, llama3 rope": {"rope_parameters": LLAMA3 | {"original_max_position_embeddings": 32}},
    "llama, linear rope": {"rope_parameters": {"rope_type": "linear", "factor": 4.0, "rope_theta": 10_000.0}},
    "mistral": {"sliding_window": None},
    "mistral, window": {"sliding_window": 64},
    "qwen2": {},
    "qwen3": {"head_dim": 64},
    "smollm3": {"num_hidden_layers": 4},
    "granite": GRANITE,
    "granitemoehybrid": GRANITE | GRANITE_4 | {"position_embedding_type": "rope"},
    "granitemoehybrid, no positions": GRANITE | GRANITE_4 | {"position_embedding_type": "nope"},
}


def test_every_architecture_has_a_case():
    # transformers has no code of its own for MiniCPM.
    assert {name.split(",")[0] for name in CASES} == set(ARCHITECTURES) - {"minicpm"}


@pytest.mark.parametrize("name", CASES)
def test_logits_agree_within_rounding(name, tmp_path, own_cache):
    assert_agreement(write_checkpoint(tmp_path / "model", name.split(",")[0], **CASES[name]))


@pytest.mark.parametrize("absent", [None, "lm_head.weight", "model.embed_tokens.weight"])
def test_tying_only_stands_in_for_an_absent_tensor(absent, tmp_path, own_cache):
    folder = write_checkpoint(tmp_path / "model")
    tensors = load_file(folder / "model.safetensors")
    save_file({name: tensors[name] for name in tensors if name != absent}, folder / "model.safetensors")
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"tie_word_embeddings": True}))
    assert_agreement(folder)


def assert_agreement(folder):
    tokens = np.random.default_rng(0).integers(256, size=64).tolist()
    with torch.no_grad():
        expected = transformers.AutoModelForCausalLM.from_pretrained(folder)(torch.tensor([tokens])).logits[0].numpy()
    assert onnx.unsupported(folder) is None
    engine = onnx.open_model(folder, progress=False)
    pieces = [Span(0, 0, tokens[:40], range(40)), Span(0, 40, tokens[40:], range(24))]
    actual = np.concatenate([engine.forward([span]).copy() for span in pieces])
    error = np.sqrt(np.mean((actual - expected) ** 2)) / expected.std()
    assert error < 0.12
