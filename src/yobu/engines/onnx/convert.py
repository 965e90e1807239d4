"""Writes a Llama-shaped checkpoint as a graph of 8-bit integer products on rotated weights.

Every norm's gain is folded into the matrices after it. That leaves plain RMS norms, which commute with a rotation, so
the residual stream can stay rotated from the embedding to the output head.
"""

import math
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np

from yobu.engines.onnx.architecture import Architecture, UnsupportedError
from yobu.engines.onnx.checkpoint import Checkpoint
from yobu.engines.onnx.graph import Graph
from yobu.engines.onnx.rotation import Floats, rotate, rotate_blocks, spreading_matrix
from yobu.progress import track

_VOCABULARY_ROWS = 8192  # converted at a time, to keep memory small
_EMBEDDINGS, _HEAD = "model.embed_tokens.weight", "lm_head.weight"
_ZERO = np.array(128, np.uint8)

Quantised = tuple[str, str]  # uint8 activations, and one scale for each token


def convert(
    architecture: Architecture,
    files: list[Path],
    target: Path,
    weight_range: int,
    progress: bool,
) -> None:
    checkpoint, count = Checkpoint(files), len(architecture.stages)
    with (target / "weights").open("wb") as weights:
        for stage in track(range(count), "Converting the model (once)", count, progress):
            graph = Graph(weights, "weights")
            builder = _Builder(graph, architecture, checkpoint, weight_range)
            stream = graph.input("input", np.float32)
            for layer in architecture.stages[stage]:
                stream = builder.feed_forward(builder.attention(stream, layer), layer)
            result = builder.head(stream) if layer == architecture.layers - 1 else stream
            graph.output(result)
            (target / f"stage{stage}.onnx").write_bytes(graph.model().SerializeToString())
    with (target / "embeddings").open("wb") as embeddings:
        name = _held(checkpoint, architecture, _EMBEDDINGS, _HEAD)
        for rows in _vocabulary_slices(architecture):
            embeddings.write(rotate(checkpoint.read(name, rows)).astype(np.float16).data)
    if checkpoint.unread:
        raise UnsupportedError(f"its weights have a tensor {min(checkpoint.unread)}")


def _held(checkpoint: Checkpoint, architecture: Architecture, name: str, twin: str) -> str:
    """As in transformers, tying only stands in for a tensor that is absent. Fine-tunes often save two that differ."""
    return twin if architecture.tied and name not in checkpoint and twin in checkpoint else name


def _vocabulary_slices(architecture: Architecture) -> list[slice]:
    starts = range(0, architecture.vocabulary, _VOCABULARY_ROWS)
    return [slice(start, min(start + _VOCABULARY_ROWS, architecture.vocabulary)) for start in starts]


class _Builder:
    def __init__(self, graph: Graph, architecture: Architecture, checkpoint: Checkpoint, weight_range: int) -> None:
        self.graph, self.architecture, self.checkpoint, self.weight_range = (
            graph,
            architecture,
            checkpoint,
            weight_range,
        )
        self.ones = graph.constant(np.ones(architecture.width, np.float32))
        inputs = {"last_cell": np.int32, "cells": np.int32, "cos": np.float32, "sin": np.float32}
        for name, dtype in (
            inputs | {"positions": np.int64, "attention_mask": np.float32, "logit_indices": np.int64}
        ).items():
            graph.input(name, dtype)

    def attention(self, stream: str, layer: int) -> str:
        graph, architecture, read = self.graph, self.architecture, self.checkpoint.read
        name = f"model.layers.{layer}.self_attn"
        gain = read(f"model.layers.{layer}.input_layernorm.weight")
        query, key, value = (rotate(read(f"{name}.{part}_proj.weight") * gain) for part in "qkv")
        # Each head's values are rotated too, and the output projection turns them back.
        weight = np.concatenate([query, key, rotate_blocks(value.T, architecture.head_size).T])
        packed = self.linear(self.normalise(stream), [weight])
        if f"{name}.q_proj.bias" in self.checkpoint:
            query, key, value = (read(f"{name}.{part}_proj.bias") for part in "qkv")
            packed = graph.node(
                "Add", packed, np.concatenate([query, key, rotate_blocks(value, architecture.head_size)])
            )
        if f"{name}.q_norm.weight" in self.checkpoint:
            packed = self.normalise_heads(packed, name)

        past = [graph.input(f"past{2 * layer + part}", np.float32) for part in range(2)]
        present = [graph.output(f"present{2 * layer + part}") for part in range(2)]
        rotary = architecture.rotary_layers[layer]
        attended = graph.node(
            "com.microsoft.GroupQueryAttention",
            graph.reshape(packed, 1, -1, len(weight)),
            *("", "", *past, "last_cell", "cells"),
            *(("cos", "sin", "positions") if rotary else ("", "", "")),
            "attention_mask",
            outputs=[f"attended{layer}", *present],
            num_heads=architecture.heads,
            kv_num_heads=architecture.kv_heads,
            scale=architecture.attention_scale,
            do_rotary=int(rotary),
        )
        attended = graph.reshape(attended, -1, architecture.heads * architecture.head_size)
        if layer == architecture.layers - 1:  # every token's KV is written; only rows whose logits are read need go on
            attended, stream = (
                graph.node("Gather", attended, "logit_indices"),
                graph.node("Gather", stream, "logit_indices"),
            )
        return self.add_to_stream(stream, attended, f"{name}.o_proj", architecture.head_size)

    def normalise_heads(self, packed: str, name: str) -> str:
        """Qwen3 normalises each head's query and key."""
        graph, architecture = self.graph, self.architecture
        parts = [f"{name}.{part}" for part in "qkv"]
        counts = np.array([architecture.heads, architecture.kv_heads, architecture.kv_heads], np.int64)
        graph.node(
            "Split", graph.reshape(packed, -1, counts.sum(), architecture.head_size), counts, outputs=parts, axis=1
        )
        normalised = [
            graph.node(
                "RMSNormalization", part, self.checkpoint.read(f"{part}_norm.weight"), epsilon=architecture.epsilon
            )
            for part in parts[:2]
        ]
        return graph.node("Concat", *normalised, parts[2], axis=1)

    def feed_forward(self, stream: str, layer: int) -> str:
        graph, name = self.graph, f"model.layers.{layer}.mlp"
        gain = self.checkpoint.read(f"model.layers.{layer}.post_attention_layernorm.weight")
        shared = f"model.layers.{layer}.shared_mlp"
        if f"{shared}.input_linear.weight" in self.checkpoint:  # Granite 4 keeps the gate and the up matrix in one
            gate, up = np.split(self.checkpoint.read(f"{shared}.input_linear.weight"), 2)
            down = f"{shared}.output_linear"
        else:
            gate, up = (self.checkpoint.read(f"{name}.{part}_proj.weight") for part in ("gate", "up"))
            down = f"{name}.down_proj"
        inputs = self.normalise(stream)
        halves = [
            self.add_bias(self.linear(inputs, [rotate(weight * gain)]), f"{name}.{part}_proj", np.asarray)
            for part, weight in (("gate", gate), ("up", up))
        ]
        inner = graph.node("Mul", graph.node("com.microsoft.QuickGelu", halves[0], alpha=1.0), halves[1])
        # No rotation can be folded through the gate, so this one happens at run time, in blocks.
        block = math.gcd(len(up), 64)
        inner = graph.node("MatMul", graph.reshape(inner, -1, block), spreading_matrix(block))
        return self.add_to_stream(stream, graph.reshape(inner, -1, len(up)), down, block)

    def head(self, stream: str) -> str:
        name = _held(self.checkpoint, self.architecture, _HEAD, _EMBEDDINGS)
        gain = self.checkpoint.read("model.norm.weight") * np.float32(self.architecture.logit_scale)
        blocks = (rotate(self.checkpoint.read(name, rows) * gain) for rows in _vocabulary_slices(self.architecture))
        return self.linear(self.normalise(stream), blocks)

    def add_to_stream(self, stream: str, inputs: str, name: str, block: int) -> str:
        """Project inputs that were rotated in blocks, and add them to the rotated stream."""

        def into_stream(values: Floats) -> Floats:
            return rotate(values) * np.float32(self.architecture.residual_scale)

        weight = into_stream(rotate_blocks(self.checkpoint.read(f"{name}.weight"), block).T).T
        projected = self.add_bias(self.linear(self.quantise(inputs), [weight]), name, into_stream)
        return self.graph.node("Add", stream, projected)

    def add_bias(self, value: str, name: str, adapt: Callable[[Floats], Floats]) -> str:
        if f"{name}.bias" not in self.checkpoint:
            return value
        return self.graph.node("Add", value, adapt(self.checkpoint.read(f"{name}.bias")))

    def normalise(self, stream: str) -> Quantised:
        return self.quantise(self.graph.node("RMSNormalization", stream, self.ones, epsilon=self.architecture.epsilon))

    def quantise(self, values: str) -> Quantised:
        """Scale each token by itself: with one scale for the pass, one request would change another's result."""
        node = self.graph.node
        largest = node("ReduceMax", node("Abs", values), np.array([1], np.int64))
        scale = node("Max", node("Div", largest, np.array(127, np.float32)), np.array(1e-30, np.float32))
        return node("QuantizeLinear", node("Div", values, scale), np.array(1, np.float32), _ZERO), scale

    def linear(self, inputs: Quantised, blocks: Iterable[Floats]) -> str:
        """One integer product. `blocks` are the weight's rows, a row for each output; each row has its own scale."""
        integers, scales = [], []
        for block in blocks:
            scales.append(np.maximum(np.abs(block).max(axis=1), np.float32(1e-30)) / np.float32(self.weight_range))
            integers.append(np.rint(block / scales[-1][:, None]).astype(np.int8))
        weight, scale = np.concatenate(integers).T, np.concatenate(scales)
        return self.graph.node("com.microsoft.MatMulIntegerToFloat", inputs[0], weight, inputs[1], scale, _ZERO)
