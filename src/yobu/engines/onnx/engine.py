"""Runs the converted graph."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from yobu.engines.engine import Engine, Logits, Span
from yobu.engines.onnx.architecture import Architecture
from yobu.engines.onnx.cells import FIRST, NO_CELLS, Cells
from yobu.engines.onnx.stage import Stage

_MASKED = np.float32(-1e30)  # finite, or a tile of attention with nothing visible would give NaN


class OnnxEngine(Engine):
    max_sequences = 256
    shares_memory = True
    drafts = "tree"
    token_cost = 0.06

    def __init__(
        self, folder: Path, architecture: Architecture, context: int, capacity: int, threads: int | None
    ) -> None:
        self.context, self.capacity = context, capacity
        self.token_bytes = architecture.kv_bytes_per_token
        self.identity = f"onnx {folder.name}"
        self._embedding_scale = np.float32(architecture.embedding_scale)
        self._embeddings = np.memmap(
            folder / "embeddings", np.float16, "r", shape=(architecture.vocabulary, architecture.width)
        )
        self._cells = Cells(architecture, FIRST + capacity)
        angles = architecture.rotary_angles(self._cells.size)
        self._rotary = {"cos": np.cos(angles).astype(np.float32), "sin": np.sin(angles).astype(np.float32)}
        self._stages = [
            Stage(folder / f"stage{index}.onnx", layers, self._cells.buffer, threads)
            for index, layers in enumerate(architecture.stages)
        ]

    def forward(self, batch: Sequence[Span]) -> Logits:
        cells = self._cells
        tokens = [token for span in batch for token in span.tokens]
        top = cells.arrange([span.sequence for span in batch], len(tokens))
        total = top + len(tokens)
        attention_mask = np.full((len(tokens), total), _MASKED)
        positions = np.empty(len(tokens), np.int64)
        logit_indices: list[int] = []
        grown = {}
        row = 0
        for span in batch:
            end, past = row + len(span.tokens), cells.of.get(span.sequence, NO_CELLS)
            sees = _ancestry(span)
            attention_mask[row:end, past] = 0
            attention_mask[row:end, top + row : top + end][sees] = 0
            positions[row:end] = span.position + sees.sum(axis=1) - 1
            logit_indices += [row + index for index in span.logit_indices]
            grown[span.sequence] = np.concatenate([past, np.arange(top + row, top + end)])
            row = end
        inputs: dict[str, np.ndarray] = {
            "last_cell": np.array([total - 1], np.int32),
            "cells": np.array(total, np.int32),
            "positions": positions[None],
            "attention_mask": attention_mask[None, None],
            "logit_indices": np.array(logit_indices, np.int64),
        }
        values = np.asarray(self._embeddings[tokens], np.float32) * self._embedding_scale
        for stage in self._stages:
            values = stage.run({"input": values} | inputs | self._rotary)
        cells.of |= grown
        return values

    def share(self, source: int, target: int, length: int) -> int:
        self._cells.of[target] = self._cells.of[source][:length]
        return length

    def cut(self, sequence: int, length: int) -> None:
        kept = self._cells.of.pop(sequence, NO_CELLS)[:length]
        if length:
            self._cells.of[sequence] = kept

    def commit(self, sequence: int, length: int, path: Sequence[int]) -> None:
        cells = self._cells.of[sequence]
        self._cells.of[sequence] = np.concatenate([cells[:length], cells[length:][list(path)]])

    def save(self, sequence: int, length: int, path: Path) -> None:
        with path.open("wb") as file:
            for part in self._cells.buffer:
                file.write(part.take(self._cells.of[sequence][:length], axis=1).data)

    def load(self, sequence: int, length: int, path: Path) -> None:
        top = self._cells.arrange([], length)

        def read(index: int) -> None:
            heads = self._cells.buffer[index, :, top : top + length]
            with path.open("rb", buffering=0) as file:
                file.seek(index * heads.nbytes)
                for head in heads:
                    file.readinto(head.data)

        with ThreadPoolExecutor(os.cpu_count()) as pool:  # the time goes on fresh pages, which cores can share
            list(pool.map(read, range(len(self._cells.buffer))))
        self._cells.of[sequence] = np.arange(top, top + length)

    def close(self) -> None:
        self._stages.clear()
        del self._cells


def _ancestry(span: Span) -> np.ndarray:
    """Which of the span's tokens each one sees: itself and those that it follows."""
    if span.parents is None:
        return np.tri(len(span.tokens), dtype=bool)
    sees = np.eye(len(span.tokens), dtype=bool)
    for index, parent in enumerate(span.parents):
        if parent >= 0:
            sees[index] |= sees[parent]
    return sees
