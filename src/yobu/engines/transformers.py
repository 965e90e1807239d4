"""The engine for every other architecture and for GPUs, and the reference for the others' numerics."""

import copy
import inspect
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

os.environ.setdefault("USE_HUB_KERNELS", "NO")  # or some models fetch compiled code from the hub and run it

import numpy as np
import torch
import transformers
from transformers.cache_utils import DummyLayer, DynamicCache, DynamicLayer, DynamicSlidingWindowLayer
from transformers.quantizers.auto import AutoHfQuantizer

from yobu.engines.engine import Engine, Logits, Span
from yobu.engines.memory import DEFAULT_CONTEXT, available_memory, fit_context, require_memory
from yobu.errors import GenerationError, LoadError
from yobu.sources.folder import read_config, read_settings, weight_files

_DTYPES = {"float32": torch.float32, "float": torch.float32, "bfloat16": torch.bfloat16}
_DTYPES |= {"float16": torch.float16, "half": torch.float16}


def check_model(folder: Path, dtype: str | None, trust_remote_code: bool) -> None:
    """Raise what `open_model` would, as far as it shows without the weights."""
    if dtype and dtype not in _DTYPES:
        raise LoadError(f"dtype must be auto, float32, bfloat16 or float16, not {dtype!r}.")
    kind = read_settings(folder / "config.json").get("model_type")
    has_code = "auto_map" in read_config(folder)
    if kind not in transformers.CONFIG_MAPPING and not (has_code and trust_remote_code):
        if has_code:
            raise LoadError("This model comes with its own code. If you trust it, pass --trust-remote-code.")
        raise LoadError(f"transformers {transformers.__version__} does not know model_type {kind!r}. A newer one may.")
    with _explained(folder):
        config = _read_config(folder, trust_remote_code)
        _loader(config)
        if quantisation := read_config(folder).get("quantization_config"):
            quantiser: Any = AutoHfQuantizer.from_config(quantisation, pre_quantized=True)
            quantiser.validate_environment(device_map=_device_map(), weights_only=True)


def open_model(
    folder: Path,
    *,
    context: int | None = None,
    threads: int | None = None,
    dtype: str | None = None,
    trust_remote_code: bool = False,
    progress: bool = True,
) -> Engine:
    """Of a checkpoint that has passed `check_model`."""
    if threads:
        torch.set_num_threads(threads)
    if not progress:
        transformers.logging.disable_progress_bar()  # type: ignore[no-untyped-call]
    with _explained(folder):
        return TransformersEngine(_read_model(folder, context, dtype, trust_remote_code), context)


@contextmanager
def _explained(folder: Path) -> Iterator[None]:
    try:
        yield
    except LoadError:
        raise
    except Exception as error:  # anything from a damaged file to a missing quantisation library
        cause = str(error).strip().partition("\n")[0]
        raise LoadError(f"transformers cannot load {folder}: {type(error).__name__}: {cause}") from error


def _read_config(folder: Path, trust: bool) -> Any:
    config = transformers.AutoConfig.from_pretrained(folder, trust_remote_code=trust, local_files_only=True)
    config._attn_implementation = None  # config.json may name a kernel on the hub here
    return config


def _loader(config: Any) -> Any:
    """Some chat models, like Ministral 3, exist only as a class that can also read images."""
    if not getattr(config, "is_encoder_decoder", False):
        has_own_class = "AutoModelForCausalLM" in getattr(config, "auto_map", ())
        if has_own_class or type(config) in transformers.MODEL_FOR_CAUSAL_LM_MAPPING:
            return transformers.AutoModelForCausalLM
        if type(config) in transformers.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING:
            return transformers.AutoModelForImageTextToText
    raise LoadError(f"This is a {config.model_type} model, not a causal language model.")


def _device() -> torch.device | None:
    return torch.accelerator.current_accelerator(check_available=True)


def _device_map() -> str | None:
    return "auto" if _device() and find_spec("accelerate") else None


def _read_model(folder: Path, context: int | None, dtype: str | None, trust: bool) -> Any:
    device, settings = _device(), read_config(folder)
    options: dict[str, Any] = {"dtype": _DTYPES.get(dtype or "", "auto"), "device_map": _device_map()}
    if not device:
        size = sum(path.stat().st_size for path in weight_files(folder))
        wide = size if (settings.get("dtype") or settings.get("torch_dtype") or "float32") == "float32" else 2 * size
        # Most processors multiply float32 several times faster than 16-bit floats.
        if not dtype and "quantization_config" not in settings and 1.5 * wide < available_memory():
            options["dtype"] = torch.float32
        require_memory(wide if options["dtype"] is torch.float32 else size, "This model")
    config = _read_config(folder, trust)
    _settle_long_rope(config.get_text_config(decoder=True), context or DEFAULT_CONTEXT)
    model, report = _loader(config).from_pretrained(
        folder, config=config, output_loading_info=True, trust_remote_code=trust, local_files_only=True, **options
    )
    if missing := sorted(report["missing_keys"]):  # transformers has filled these with random numbers
        raise LoadError(f"The weights in {folder} are incomplete: there is no {missing[0]}.")
    return model.to(device) if device and not options["device_map"] else model


class TransformersEngine(Engine):
    """Each sequence has a cache of its own, and is run on its own."""

    max_sequences = 16
    token_cost = 0.15

    def __init__(self, model: Any, context: int | None) -> None:
        self._model = model
        self._caches: dict[int, Any] = {}
        self._lengths: dict[int, int] = {}
        self._takes = inspect.signature(model.forward).parameters
        if not (names := [name for name in ("cache", "past_key_values", "cache_params") if name in self._takes]):
            raise LoadError(f"{type(model).__name__} keeps no cache of a kind that yobu knows.")
        self._cache_name = names[0]
        config = model.config.get_text_config(decoder=True)
        self._width = config.vocab_size
        layers = DynamicCache(config=model.config).layers
        plain = all(type(layer) in (DynamicLayer, DynamicSlidingWindowLayer, DummyLayer) for layer in layers)
        self.shares_any_prefix = plain and not getattr(model, "_is_stateful", False)
        self.drafts = "chain" if self.shares_any_prefix else None
        trained = getattr(config, "max_position_embeddings", None) or DEFAULT_CONTEXT
        self.context, self.capacity = fit_context(context, trained, _kv_bytes(config, model.dtype), False)
        self._stepwise = False
        self._stepwise = not self.shares_any_prefix and not self._continues_in_bulk()

    def _continues_in_bulk(self) -> bool:
        """Some recurrent models, like Mamba and Jamba, forget their state when given several tokens at once."""
        self.forward([Span(0, 0, range(10, 26), [])])
        self.share(0, 1, 16)
        bulk = self.forward([Span(0, 16, [30, 31], [0])])
        single = self.forward([Span(1, 16, [30], [0])])
        self.cut(0, 0)
        self.cut(1, 0)
        return bool(np.abs(bulk - single).mean() < 0.01 * single.std())

    @torch.inference_mode()
    def forward(self, batch: Sequence[Span]) -> Logits:
        return np.concatenate([self._run(span) for span in batch])

    def _run(self, span: Span) -> Logits:
        if self._stepwise and span.position and len(span.tokens) > 1:
            return self.forward(
                [
                    Span(span.sequence, span.position + index, [token], [0] * (index in span.logit_indices))
                    for index, token in enumerate(span.tokens)
                ]
            )
        device, end = self._model.device, span.position + len(span.tokens)
        # A cache made without the configuration keeps what slides out of a window, so it can be cut anywhere.
        cache = self._caches.get(span.sequence, DynamicCache() if self.shares_any_prefix else None)
        tail = len(span.tokens) - min(span.logit_indices, default=len(span.tokens) - 1)
        optional = {"logits_to_keep": tail, "position_ids": torch.arange(span.position, end, device=device)[None]}
        output = self._model(
            input_ids=torch.tensor([list(span.tokens)], device=device),
            use_cache=True,
            **{self._cache_name: cache},
            **{name: value for name, value in optional.items() if name in self._takes},
        )
        self._caches[span.sequence], self._lengths[span.sequence] = getattr(output, self._cache_name), end
        rows = [index - len(span.tokens) for index in span.logit_indices]
        return np.asarray(output.logits[0, rows, : self._width].float().cpu())

    @torch.inference_mode()
    def share(self, source: int, target: int, length: int) -> int:
        cache, held = self._caches[source], self._lengths[source]
        if self.shares_any_prefix:  # its tensors are replaced, never written to, so both sequences can hold them
            cache = copy.copy(cache)
            cache.layers = list(map(copy.copy, cache.layers))
        elif length < held:  # a recurrent state exists only for the whole sequence
            return 0
        else:
            cache = copy.deepcopy(cache)
        self._caches[target], self._lengths[target] = cache, held
        self.cut(target, length)
        return min(length, held)

    def cut(self, sequence: int, length: int) -> None:
        if not length:
            self._caches.pop(sequence, None)
            self._lengths.pop(sequence, None)
        elif length < self._lengths[sequence] and not self.shares_any_prefix:
            raise GenerationError("A recurrent model's state cannot be taken back.")
        elif self.shares_any_prefix:
            for layer in self._caches[sequence].layers:  # after a pass that failed, they differ in length
                layer.crop(min(0, length - layer.get_seq_length()))
            self._lengths[sequence] = min(length, self._lengths[sequence])

    def close(self) -> None:
        self._caches.clear()
        self._model = None


def _kv_bytes(config: Any, dtype: torch.dtype) -> int:
    """For one token, roughly."""
    heads = getattr(config, "num_attention_heads", 1)
    width = config.hidden_size // heads * (getattr(config, "num_key_value_heads", None) or heads)
    return int(2 * config.num_hidden_layers * width * dtype.itemsize)


def _settle_long_rope(config: Any, context: int) -> None:
    """LongRoPE changes its frequencies once a sequence is long, which would spoil the KV held until then.

    Like llama.cpp, use those that suit the whole context from the first token on.
    """
    rope = getattr(config, "rope_parameters", None) or {}
    if rope.get("rope_type") == "longrope" and context > rope["original_max_position_embeddings"]:
        rope["short_factor"] = rope["long_factor"]
