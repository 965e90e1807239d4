"""The default engine: ONNX Runtime, with 8-bit integer products on rotated weights."""

from pathlib import Path

from yobu.engines.engine import Engine
from yobu.engines.memory import available_memory, require_memory
from yobu.engines.onnx.architecture import Architecture, UnsupportedError
from yobu.engines.onnx.store import converted
from yobu.errors import LoadError

_LEAST_CONTEXT = 2048
_SPARE_TOKENS = 4096  # of KV beyond one whole context, for drafts and other requests


def unsupported(folder: Path, weights: str = "model.safetensors") -> str | None:
    """Why this engine cannot run the checkpoint, or None if it can. The weights need not have been downloaded."""
    try:
        Architecture.read(folder)
    except UnsupportedError as error:
        return str(error)
    return None if ".safetensors" in weights else "its weights are in PyTorch's format, not in safetensors"


def open_model(
    folder: Path, *, context: int | None = None, threads: int | None = None, progress: bool = True
) -> Engine:
    from yobu.engines.onnx.engine import OnnxEngine

    try:
        architecture = Architecture.read(folder)
        if context and context > architecture.context:
            raise LoadError(f"A context of {context} tokens was asked for, but this model's is {architecture.context}.")
        entry = converted(folder, architecture, weight_range(), progress)
    except UnsupportedError as error:
        raise LoadError(f"The onnx engine cannot run this model: {error}.") from None
    weights = (entry / "weights").stat().st_size
    least = context or min(_LEAST_CONTEXT, architecture.context)
    require_memory(weights + least * architecture.kv_bytes_per_token, f"This model with a context of {least} tokens")
    affordable = max(least, (available_memory() - weights) // 2 // architecture.kv_bytes_per_token)
    context = context or min(architecture.context, affordable)
    capacity = max(context + OnnxEngine.max_batch, min(context + _SPARE_TOKENS, affordable))
    return OnnxEngine(entry, architecture, context, capacity, threads)


def weight_range() -> int:
    """The largest weight that this processor's kernel multiplies exactly.

    Without VNNI, x86 adds pairs of products in 16 bits, which weights within ±63 can never saturate.
    """
    from numpy._core._multiarray_umath import __cpu_features__ as features

    return 63 if features["SSE2"] and not features["AVX512VNNI"] else 127
