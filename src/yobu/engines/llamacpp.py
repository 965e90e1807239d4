"""The engine for GGUF files: llama.cpp, through llama-cpp-python's low-level API."""

import ctypes
import os
import weakref
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import llama_cpp as ll
import numpy as np
import psutil

from yobu.engines.engine import Engine, Logits, Span
from yobu.engines.memory import fit_context, require_memory
from yobu.errors import GenerationError, LoadError
from yobu.sources import gguf
from yobu.vocabulary import TextSide


def open_gguf(
    path: Path, *, context: int | None, threads: int | None, gpu_layers: int | None
) -> tuple[Engine, TextSide]:
    has_gpu = ll.llama_supports_gpu_offload()
    if gpu_layers and not has_gpu:
        raise LoadError("gpu_layers cannot be honoured: llama-cpp-python finds no GPU, or was built without support.")
    layers = -1 if gpu_layers is None and has_gpu else gpu_layers or 0
    # Neither runs on the caller's thread: there, llama.cpp's log callback would swallow a Ctrl-C.
    with ThreadPoolExecutor(2) as pool:
        text_side = pool.submit(gguf.read_text_side, path)
        engine = pool.submit(LlamaCppEngine, path, context, threads, layers)
        return engine.result(), text_side.result()


class LlamaCppEngine(Engine):
    """All sequences live in one unified KV cache, so sharing a prefix copies nothing."""

    shares_memory = True
    token_cost = 0.6

    def __init__(self, path: Path, context: int | None, threads: int | None, gpu_layers: int) -> None:
        if not gpu_layers:
            require_memory(path.stat().st_size, path.name)
        model = gguf.open_file(path, n_gpu_layers=gpu_layers)
        handles = [(ll.llama_model_free, model)]
        self._free = weakref.finalize(self, _free, handles)
        self._free.atexit = False  # the scheduler's thread may still be in a pass
        if ll.llama_model_has_encoder(model) or ll.llama_model_is_diffusion(model):
            raise LoadError(f"{path} is not a model that writes one token after another.")
        self._vocabulary_size = ll.llama_vocab_n_tokens(ll.llama_model_get_vocab(model))
        self.shares_any_prefix = not (ll.llama_model_is_recurrent(model) or ll.llama_model_is_hybrid(model))
        self._window = ll.llama_model_n_swa(model) if self.shares_any_prefix else 0
        if not self.shares_any_prefix:
            self.drafts = None
            self.max_sequences = 16  # each has a state of tens of megabytes
        # Each token of a hybrid has KV in about one layer of four.
        self.token_bytes = _kv_bytes_per_token(model) // (1 if self.shares_any_prefix else 4)
        self.context, self.capacity = fit_context(
            context, ll.llama_model_n_ctx_train(model), self.token_bytes, not gpu_layers
        )

        params = ll.llama_context_default_params()
        params.n_ctx = self.capacity
        params.n_batch = params.n_ubatch = self.max_batch = min(self.max_batch, self.capacity)
        self._scratch = self.max_sequences * (2 if self._window else 1)
        params.n_seq_max = self._scratch + 1
        params.n_threads = params.n_threads_batch = threads or _cores()
        params.kv_unified = params.swa_full = True
        # Flash attention skips other sequences' KV. Without it, every token pays for all that the prefix cache holds.
        params.flash_attn_type = ll.LLAMA_FLASH_ATTN_TYPE_AUTO
        self._context = ll.llama_init_from_model(model, params)
        if not self._context:
            raise LoadError(f"llama.cpp cannot run {path} with a context of {self.context}: {gguf.take_error()}.")
        self._batch = ll.llama_batch_ext_init(self._context)
        handles += [(ll.llama_free, self._context), (ll.llama_batch_ext_free, self._batch)]
        self._memory = ll.llama_get_memory(self._context)
        if not self._memory:
            raise LoadError(f"{path} is not a model that writes one token after another.")
        self.identity = f"llama.cpp {ll.__version__} {gguf.stamp(path)} {gpu_layers} {self.capacity}"
        # A saved sequence has only its last window of KV, so nothing shorter can be had from one that was loaded.
        self._shortest: dict[int, int] = {}

    def forward(self, batch: Sequence[Span]) -> Logits:
        ll.llama_batch_ext_clear(self._batch)
        rows: list[int] = []
        count = 0
        for span in batch:
            for position, token in enumerate(span.tokens, span.position):
                if ll.llama_batch_ext_add_token(self._batch, span.sequence, token) != count:
                    raise GenerationError(f"llama.cpp refused token {token} of sequence {span.sequence}.")
                ll.llama_batch_ext_set_pos(self._batch, count, (ll.llama_pos * 1)(position))
                count += 1
            rows += [count - len(span.tokens) + index for index in span.logit_indices]
        for row in rows:
            ll.llama_batch_ext_set_output_logits(self._batch, row, True)
        if status := ll.llama_process(self._context, ll.LLAMA_PROCESS_TYPE_DECODE, self._batch):
            raise GenerationError(f"llama.cpp failed: {'its KV cache is full' if status == 1 else gguf.take_error()}.")
        for span in batch:
            self._pin(span.sequence, span.position)
        logits = np.empty((len(rows), self._vocabulary_size), np.float32)
        for target, row in zip(logits, rows, strict=True):
            ctypes.memmove(target.ctypes.data, ll.llama_get_logits_ith(self._context, row), target.nbytes)
        return logits

    def share(self, source: int, target: int, length: int) -> int:
        held = ll.llama_memory_seq_pos_max(self._memory, source) + 1
        # A recurrent state exists only for the whole sequence.
        if length < (self._shortest.get(source, 0) if self.shares_any_prefix else held):
            return 0
        self._shortest[target] = self._shortest.get(source, 0)
        ll.llama_memory_seq_cp(self._memory, source, target, 0, length)
        self._pin(target, 0)
        return int(min(length, held))

    def cut(self, sequence: int, length: int) -> None:
        if not length:
            self._shortest.pop(sequence, None)
        elif length < self._shortest.get(sequence, 0):
            raise GenerationError("The KV before this sequence's last window was not saved.")
        for owner in (sequence, sequence + self.max_sequences) if self._window else (sequence,):
            if not ll.llama_memory_seq_rm(self._memory, owner, length, -1):
                raise GenerationError("A recurrent model's state cannot be taken back.")

    def _pin(self, sequence: int, start: int) -> None:
        """llama.cpp overwrites KV that has slid out of its only owner's window, even with `swa_full`.

        A cut or a shared prefix brings that KV back into the window, so each sequence gets a twin as a second owner.
        """
        if self._window:
            ll.llama_memory_seq_cp(self._memory, sequence, sequence + self.max_sequences, start, -1)

    def save(self, sequence: int, length: int, path: Path) -> None:
        try:
            whole = self.share(sequence, self._scratch, length) == length
            if not (whole and ll.llama_state_seq_save_file(self._context, os.fsencode(path), self._scratch, None, 0)):
                raise OSError(f"llama.cpp cannot save this KV: {gguf.take_error()}.")
        finally:
            self.cut(self._scratch, 0)

    def load(self, sequence: int, length: int, path: Path) -> None:
        tokens, count = (ll.llama_token * 1)(), ctypes.byref(ctypes.c_size_t())
        ll.llama_state_seq_load_file(self._context, os.fsencode(path), sequence, tokens, 1, count)
        if ll.llama_memory_seq_pos_max(self._memory, sequence) + 1 != length:
            self.cut(sequence, 0)
            raise OSError(f"llama.cpp cannot load this KV: {gguf.take_error()}.")
        self._pin(sequence, 0)
        if self._window and ll.llama_memory_seq_pos_min(self._memory, sequence) > 0:
            self._shortest[sequence] = length

    def close(self) -> None:
        self._free()
        del self._context, self._memory, self._batch  # a late call is then an exception, not a crash


def _free(handles: list[tuple[Any, Any]]) -> None:
    for free, handle in reversed(handles):
        free(handle)


def _kv_bytes_per_token(model: Any) -> int:
    architecture = gguf.metadata(model, "general.architecture")
    usual = ll.llama_model_n_embd(model) // max(1, ll.llama_model_n_head(model))
    head = int(gguf.metadata(model, f"{architecture}.attention.key_length") or usual)
    return int(ll.llama_model_n_layer(model) * max(1, ll.llama_model_n_head_kv(model)) * head * 2 * 2)  # K and V, f16


def _cores() -> int:
    """More threads than physical cores make llama.cpp's spinning workers slower."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(allowed, psutil.cpu_count(logical=False) or allowed)
