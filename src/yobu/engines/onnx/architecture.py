"""Reads a `config.json` into the one shape that the graph implements, or says why it cannot."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from yobu.errors import LoadError
from yobu.sources.folder import read_settings

ARCHITECTURES = ("llama", "mistral", "qwen2", "qwen3", "smollm3", "granite", "granitemoehybrid", "minicpm")


class UnsupportedError(LoadError):
    """The checkpoint needs something that the graph does not implement."""


@dataclass(frozen=True)
class Architecture:
    layers: int
    width: int
    heads: int
    kv_heads: int
    head_size: int
    vocabulary: int
    context: int
    epsilon: float
    rope: dict[str, Any]
    rotary_layers: tuple[bool, ...]
    tied: bool
    embedding_scale: float
    residual_scale: float
    attention_scale: float
    logit_scale: float

    @classmethod
    def read(cls, folder: Path) -> Self:
        path = folder / "config.json"
        try:
            return cls._from_config(read_settings(path))
        except KeyError as error:
            raise UnsupportedError(f"its config.json has no {error}") from None
        except (ValueError, TypeError, AttributeError) as error:
            raise LoadError(f"Cannot read {path}: {error}") from error

    @classmethod
    def _from_config(cls, config: dict[str, Any]) -> Self:
        minicpm = config.get("architectures") == ["MiniCPMForCausalLM"]
        kind = config.get("model_type") or ("minicpm" if minicpm else None)
        _require("model_type", kind, *ARCHITECTURES)
        rope = {"rope_theta": config.get("rope_theta", 10_000.0)}
        rope |= config.get("rope_parameters") or config.get("rope_scaling") or {}
        rope["rope_type"] = rope.get("rope_type") or rope.get("type") or "default"
        _require("rope_type", rope["rope_type"], "default", "linear", "llama3")
        _require("partial_rotary_factor", (config | rope).get("partial_rotary_factor"), None, 1)
        _require("hidden_act", config.get("hidden_act"), None, "silu")
        _require("quantization_config", (config.get("quantization_config") or {}).get("quant_method"), None)
        for setting in ("rope_interleaved", "num_experts", "num_local_experts", "sparse_config"):
            _require(setting, config.get(setting), None, False)

        layers, width, heads = config["num_hidden_layers"], config["hidden_size"], config["num_attention_heads"]
        head_size = config.get("head_dim") or width // heads
        if head_size % 16:
            raise UnsupportedError(f"head_dim is {head_size}, which is no multiple of 16")
        # Up to the window's length, sliding-window attention is plain attention.
        slides = config.get("use_sliding_window", kind == "mistral")
        window = config.get("sliding_window", 4096) if slides else None
        interval = config.get("no_rope_layer_interval", 4) if kind == "smollm3" else layers + 1
        rotary = config.get("no_rope_layers") or [(layer + 1) % interval for layer in range(layers)]
        scales = {"embedding": 1.0, "residual": 1.0, "attention": head_size**-0.5, "logit": 1.0}
        if kind == "granitemoehybrid":  # Granite 4's dense sizes are Granite's layers under other names
            for layer_type in config.get("layer_types") or config.get("layers_block_type") or ["mamba"]:
                _require("a layer's type", layer_type, "attention", "full_attention")
            rotary = [config.get("position_embedding_type") == "rope"] * layers
        if kind in ("granite", "granitemoehybrid"):
            scales = {name: config.get(f"{name}_multiplier", 1.0) for name in scales}
            scales["logit"] = 1 / config.get("logits_scaling", 1.0)
        if kind == "minicpm":
            scales["embedding"], scales["residual"] = config["scale_emb"], config["scale_depth"] / math.sqrt(layers)
            scales["logit"] = config["dim_model_base"] / width
        return cls(
            layers=layers,
            width=width,
            heads=heads,
            kv_heads=config.get("num_key_value_heads") or heads,
            head_size=head_size,
            vocabulary=config["vocab_size"],
            context=min(filter(None, [config["max_position_embeddings"], window])),
            epsilon=config.get("rms_norm_eps", 1e-6),
            rope=rope,
            rotary_layers=tuple(map(bool, rotary)),
            tied=config.get("tie_word_embeddings", kind in ("smollm3", "minicpm")),
            **{f"{name}_scale": float(scale) for name, scale in scales.items()},
        )

    @property
    def kv_bytes_per_token(self) -> int:
        return self.layers * 2 * self.kv_heads * self.head_size * 4

    @property
    def stages(self) -> list[range]:
        """The layers of each graph. Loading a graph holds its weights twice, so there are several, loaded in turn."""
        size = math.ceil(self.layers / 4)
        return [range(start, min(start + size, self.layers)) for start in range(0, self.layers, size)]

    def rotary_angles(self, positions: int) -> NDArray[np.float64]:
        rope = self.rope
        frequencies = float(rope["rope_theta"]) ** -(np.arange(0, self.head_size, 2) / self.head_size)
        if rope["rope_type"] == "linear":
            frequencies /= rope["factor"]
        if rope["rope_type"] == "llama3":
            # Slow waves are stretched, fast ones are kept, and those between are blended.
            turns = rope["original_max_position_embeddings"] * frequencies / (2 * math.pi)
            kept = np.interp(turns, [rope["low_freq_factor"], rope["high_freq_factor"]], [0, 1])
            frequencies *= kept + (1 - kept) / rope["factor"]
        return np.outer(np.arange(positions), frequencies)


def _require(setting: str, value: Any, *implemented: Any) -> None:
    if value not in implemented:
        raise UnsupportedError(f"{setting} is {value!r}")
