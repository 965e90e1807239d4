"""From a model's name to a Model: find its files, pick the engine, and put the parts together."""

import os
import re
from collections.abc import Collection, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from yobu.decoding import Scheduler
from yobu.engines.engine import Engine
from yobu.errors import LoadError
from yobu.extras import require_extra
from yobu.format import Format
from yobu.generator import TokenGenerator
from yobu.model import Model
from yobu.prompt.template import SANDBOXES
from yobu.sources import hub
from yobu.sources.folder import is_index, read_text, read_text_side, require_converter, shard_names
from yobu.syntax.families import family_named
from yobu.vocabulary import TextSide

if TYPE_CHECKING:
    from yobu.remote import Remote

# The options that only some engines can honour.
_HONOURED = {
    "onnx": {"engine", "threads", "tokenizer"},
    "gguf": {"engine", "threads", "gpu_layers"},
    "transformers": {"engine", "threads", "tokenizer", "dtype"},
    "upstream": {"tokenizer", "upstream_key"},
}
_IS_GGUF = "This model is a GGUF."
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
    options = _LoadOptions(
        context, engine, revision, os.fspath(tokenizer) if tokenizer else None, threads, gpu_layers,
        None if dtype == "auto" else dtype, trust_remote_code, upstream_key, progress,
    )  # fmt: skip
    if format is not None:
        family_named(format)  # a wrong name is reported before a download, not after it
    template = _given_template(chat_template) if chat_template else None
    SANDBOXES.prepare()
    generator: TokenGenerator
    if all(map(_URL.match, names)):
        generator = remote = _connect(names, options, max_queue)
        name, text = remote.upstream.model, remote.text_side
        if not (template or text.template or format):
            remote.close()
            raise LoadError(
                f"{remote.upstream.kind} does not tell {name}'s chat template. "
                "Name the model's hub id with --tokenizer, or a Jinja file with --chat-template."
            )
    elif len(names) > 1:
        raise LoadError("Name one model. Only the URLs of an upstream's replicas can be listed together.")
    else:
        name, (local, text) = names[0], _open_local(names[0], options)
        generator = Scheduler(local, text.vocabulary, disk_cache=disk_cache, max_queue=max_queue)
    try:
        template = template or text.template
        known = Format(text.vocabulary, template, family=format, width=text.width, variables=template_variables)
    except BaseException:
        generator.close()
        raise
    return Model(name, known, generator)


@dataclass(frozen=True)
class _LoadOptions:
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


def _given_template(template: str | os.PathLike[str]) -> str:
    is_source = isinstance(template, str) and ("{{" in template or "{%" in template)
    return str(template) if is_source else read_text(Path(template).expanduser())


def _connect(urls: list[str], options: _LoadOptions, max_queue: int) -> "Remote":
    from yobu.remote import Remote

    def read_tokenizer(source: str) -> TextSide:
        folder = _tokenizer_folder(source, options, options.revision)
        return read_text_side(folder, None, options.trust_remote_code)

    options.check("upstream")
    key, tokenizer = options.upstream_key, options.tokenizer
    return Remote(urls, read_tokenizer, key=key, tokenizer=tokenizer, context=options.context, max_queue=max_queue)


def _open_local(name: str, options: _LoadOptions) -> tuple[Engine, TextSide]:
    path = Path(name).expanduser()
    source, quant = name, None
    if os.path.exists(path):
        if options.revision:
            raise LoadError(f"revision applies only to a model on the hub, and {name} is on this disk.")
    elif labelled := re.fullmatch(r"(.{2,}):([^:\\]+)", name):
        source, quant = labelled.groups()
    if os.path.isfile(path) and path.suffix.lower() not in (".safetensors", ".bin", ".json"):
        _settle_engine("gguf", _IS_GGUF, options)  # whatever its name: Ollama's files have no extension
        return _open_gguf(path, options)

    needed: list[str] = []

    def choose_description(names: Collection[str]) -> list[str]:
        if quant or options.engine == "gguf":
            needed[:] = hub.gguf_files(names, quant)
        else:
            needed[:] = hub.model_files(names, code=options.trust_remote_code, tokenizer=not options.tokenizer)
        return [file for file in needed if file == "config.json" or is_index(file) or file.endswith(".py")]

    # A few small files come first, so that whatever stands in the way is reported before a long download.
    description = hub.fetch(source, choose_description, options.revision, progress=False)
    if not description:
        _settle_engine("gguf", _IS_GGUF, options)
        return _open_gguf(hub.fetch(source, lambda _: needed, options.revision, options.progress)[0], options)
    folder, weights = description[0].parent, needed[0]
    engine = _checkpoint_engine(folder, weights, options)
    if not options.tokenizer and "tokenizer.json" not in needed:
        require_converter()
    text = _tokenizer_folder(options.tokenizer, options) if options.tokenizer else None
    files = list(dict.fromkeys([*needed, *shard_names(folder, weights)]))
    folder = hub.fetch(source, lambda _: files, options.revision, options.progress)[0].parent
    return _open_checkpoint(engine, folder, text or folder, options)


def _checkpoint_engine(folder: Path, weights: str, options: _LoadOptions) -> str:
    """The engine that will run a checkpoint, as far as its configuration and the name of its weights tell."""
    from yobu.engines import onnx

    if options.engine == "transformers":
        reason = "The transformers engine was asked for."
    elif objection := onnx.unsupported(folder, weights):
        reason = f"The onnx engine cannot run this model: {objection}."
    else:
        options.check("onnx")
        return "onnx"
    _settle_engine("transformers", reason, options)
    from yobu.engines import transformers

    transformers.check_model(folder, options.dtype, options.trust_remote_code)
    return "transformers"


def _settle_engine(engine: str, reason: str, options: _LoadOptions) -> None:
    """Make sure that an optional engine is wanted, honours the options and is installed."""
    if options.engine not in (None, engine):
        raise LoadError(f"{reason} Leave engine out, and it runs on {engine}.")
    options.check(engine)
    require_extra(engine, reason)


def _open_gguf(path: Path, options: _LoadOptions) -> tuple[Engine, TextSide]:
    from yobu.engines import llamacpp

    return llamacpp.open_gguf(path, context=options.context, threads=options.threads, gpu_layers=options.gpu_layers)


def _open_checkpoint(kind: str, folder: Path, text: Path, options: _LoadOptions) -> tuple[Engine, TextSide]:
    if kind == "transformers":
        from yobu.engines import transformers

        open_model = partial(transformers.open_model, dtype=options.dtype, trust_remote_code=options.trust_remote_code)
    else:
        from yobu.engines import onnx

        open_model = partial(onnx.open_model)
    with ThreadPoolExecutor(1) as pool:  # the vocabulary is built while the weights are read
        text_side = pool.submit(read_text_side, text, folder, options.trust_remote_code)
        engine = open_model(folder, context=options.context, threads=options.threads, progress=options.progress)
    return engine, text_side.result()


def _tokenizer_folder(source: str, options: _LoadOptions, revision: str | None = None) -> Path:
    choose = partial(hub.text_files, code=options.trust_remote_code)
    return hub.fetch(source, choose, revision, options.progress)[0].parent
