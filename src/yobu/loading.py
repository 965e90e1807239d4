"""From a model's name to a Model: find its files, pick the engine, and put the parts together."""

import os
import re
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from yobu.decoding import Scheduler
from yobu.engines import checkpoint, hub
from yobu.engines.engine import Loaded
from yobu.engines.extras import require_extra
from yobu.errors import LoadError
from yobu.formats import Format
from yobu.model import Model

# The options that only some engines can honour.
_HONOURED = {
    "onnx": {"engine", "threads", "tokenizer"},
    "gguf": {"engine", "threads", "gpu_layers"},
    "transformers": {"engine", "threads", "tokenizer", "dtype"},
    "upstream": {"tokenizer", "upstream_key"},
}
_URL = re.compile(r"https?://", re.IGNORECASE)


def load(
    name_or_urls: str | os.PathLike[str] | Sequence[str],
    *,
    format: str | None = None,
    chat_template: str | os.PathLike[str] | None = None,
    template_variables: Mapping[str, Any] | None = None,
    context: int | None = None,
    engine: str | None = None,
    revision: str | None = None,
    tokenizer: str | os.PathLike[str] | None = None,
    threads: int | None = None,
    gpu_layers: int | None = None,
    dtype: str | None = None,
    trust_remote_code: bool = False,
    disk_cache: bool = True,
    max_queue: int = 256,
    upstream_key: str | None = None,
    progress: bool = True,
) -> Model:
    """Load a hub id, a folder, `x.gguf` or `repo:QUANT`, or connect to the URLs of an upstream's replicas.

    Args:
        format: The family whose call syntax to use, in place of the one detected.
        chat_template: A Jinja file, or a template's text, in place of the model's own.
        template_variables: Defaults for the template's own variables.
        context: The most tokens in a prompt and its reply together.
        engine: "onnx", "gguf" or "transformers", in place of the one that suits the weights.
        revision: A branch, tag or commit on the hub.
        tokenizer: A hub id or folder to take the tokenizer and template from.
        threads: How many processor threads compute.
        gpu_layers: How many of a GGUF's layers go to the GPU; -1 for all.
        dtype: The type of the weights in transformers, such as "bfloat16".
        trust_remote_code: Let transformers run the Python files that come with the model.
        disk_cache: Keep the KV of toolsets on disk between runs.
        max_queue: How many requests may wait before the next is refused.
        upstream_key: The upstream's API key.
        progress: Show downloads and conversion on stderr.
    """
    names = [os.fspath(name_or_urls)] if isinstance(name_or_urls, str | os.PathLike) else list(name_or_urls)
    if not names or not all(names):
        raise LoadError("Name a model: a hub id, a folder, a GGUF file or an upstream's URL.")
    options = _Options(
        context, engine, revision, tokenizer and os.fspath(tokenizer), threads, gpu_layers,
        None if dtype == "auto" else dtype, trust_remote_code, upstream_key, progress,
    )  # fmt: skip
    template = _read_template(chat_template) if chat_template else None
    make_format = partial(Format, family=format, variables=template_variables)
    if len(names) > 1:
        raise LoadError("Name one model. Only the URLs of an upstream's replicas can be listed together.")
    loaded = _open_local(names[0], options)
    model_format = make_format(loaded.vocabulary, template or loaded.template, name=names[0])
    scheduler = Scheduler(loaded.engine, loaded.vocabulary, disk_cache=disk_cache, max_queue=max_queue)
    return Model(names[0], model_format, scheduler)


@dataclass(frozen=True)
class _Options:
    context: int | None
    engine: str | None
    revision: str | None
    tokenizer: str | None
    threads: int | None
    gpu_layers: int | None
    dtype: str | None
    trust_remote_code: bool
    upstream_key: str | None
    progress: bool

    def __post_init__(self) -> None:
        if self.engine not in (None, "onnx", "gguf", "transformers"):
            raise LoadError(f"engine must be onnx, gguf or transformers, not {self.engine!r}.")
        for name, least in (("context", 16), ("threads", 1), ("gpu_layers", -1)):
            value = getattr(self, name)
            if value is not None and not (isinstance(value, int) and value >= least):
                raise LoadError(f"{name} must be a whole number, at least {least}, not {value!r}.")

    def check(self, engine: str) -> None:
        """Refuse an option that would otherwise be dropped."""
        for name in sorted(set().union(*_HONOURED.values()) - _HONOURED[engine]):
            if getattr(self, name) is not None:
                able = " and ".join(other for other, names in _HONOURED.items() if name in names)
                raise LoadError(f"This model runs on the {engine} engine, which cannot honour {name}; only {able} can.")


def _read_template(template: str | os.PathLike[str]) -> str:
    is_source = isinstance(template, str) and ("{{" in template or "{%" in template)
    return str(template) if is_source else checkpoint.read_text(Path(template).expanduser())


def _open_local(name: str, options: _Options) -> Loaded:
    path = Path(name).expanduser()
    source, quant = name, None
    if os.path.exists(path):
        if options.revision:
            raise LoadError(f"revision applies only to a model on the hub, and {name} is on this disk.")
    elif labelled := re.fullmatch(r"(.{2,}):([^:\\]+)", name):
        source, quant = labelled.groups()
    if os.path.isfile(path) and path.suffix.lower() not in (".safetensors", ".bin", ".json"):
        return _open_gguf(path, options)  # whatever its name: Ollama's files have no extension

    def choose(names: Any) -> list[str]:
        if quant or options.engine == "gguf":
            chosen = hub.gguf_files(names, quant)
        else:
            chosen = hub.model_files(names, code=options.trust_remote_code, tokenizer=not options.tokenizer)
        if hub.is_gguf(chosen[0]):  # say so before a long download, not after it
            require_extra("gguf", "It is a GGUF.")
        return chosen

    weights = hub.fetch(source, choose, options.revision, options.progress)[0]
    return _open_gguf(weights, options) if hub.is_gguf(weights.name) else _open_checkpoint(weights.parent, options)


def _open_gguf(path: Path, options: _Options) -> Loaded:
    if options.engine not in (None, "gguf"):
        raise LoadError(f"The {options.engine} engine cannot run a GGUF. Leave engine out.")
    options.check("gguf")
    require_extra("gguf", f"{path.name} is a GGUF.")
    from yobu.engines import llamacpp

    return llamacpp.open_gguf(path, context=options.context, threads=options.threads, gpu_layers=options.gpu_layers)


def _open_checkpoint(folder: Path, options: _Options) -> Loaded:
    from yobu.engines import onnx

    checkpoint.read_config(folder)  # a damaged one is named as such, not taken for an unknown architecture
    if options.engine == "transformers":
        reason = "The transformers engine was asked for."
    else:
        reason = onnx.unsupported(folder) or ""
        reason = reason and f"The onnx engine cannot run this model: {reason}."
    if reason and options.engine == "onnx":
        raise LoadError(reason)
    options.check("transformers" if reason else "onnx")
    if reason:
        require_extra("transformers", reason if options.engine else f"{reason} It can run on transformers.")
        from yobu.engines import transformers

        open_model = partial(transformers.open_model, dtype=options.dtype, trust_remote_code=options.trust_remote_code)
    else:
        open_model = partial(onnx.open_model)
    text = _tokenizer_folder(options.tokenizer, options) if options.tokenizer else folder
    with ThreadPoolExecutor(1) as pool:  # the vocabulary is built while the weights are read
        vocabulary = pool.submit(checkpoint.read_vocabulary, text, folder, options.trust_remote_code)
        engine = open_model(folder, context=options.context, threads=options.threads, progress=options.progress)
    return Loaded(engine, vocabulary.result(), checkpoint.read_template(text))


def _tokenizer_folder(source: str, options: _Options, revision: str | None = None) -> Path:
    choose = partial(hub.text_files, code=options.trust_remote_code)
    return hub.fetch(source, choose, revision, options.progress)[0].parent
