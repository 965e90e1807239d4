"""Opens a GGUF file with llama.cpp, and reads its vocabulary and chat template."""

import ctypes
import functools
import os
import threading
from pathlib import Path
from typing import Any

import llama_cpp as ll
from llguidance.llamacpp import lltokenizer_from_vocab

from yobu.errors import LoadError
from yobu.vocabulary import TextSide, Vocabulary

_LOG_ERROR = 4
_log = threading.local()


@ll.llama_log_callback  # type: ignore[untyped-decorator]
def _keep_first_error(level: int, text: bytes, _: object) -> None:
    """llama.cpp reports a failure only in its log, where the first line has the cause."""
    if level == _LOG_ERROR and not hasattr(_log, "error"):
        _log.error = text.decode(errors="replace").strip().split(": ", 1)[-1]


ll.llama_log_set(_keep_first_error, ctypes.c_void_p(0))
ll.llama_backend_init()
ll.llama_token_get_attr = ll.llama_vocab_get_attr  # llguidance uses the old name, which warns for every token


def take_error() -> str:
    """Why the last call on this thread failed."""
    return str(vars(_log).pop("error", "llama.cpp gave no reason"))


def open_file(path: Path, **settings: Any) -> Any:
    """A `llama_model`, which the caller frees."""
    params = ll.llama_model_default_params()
    for name, value in settings.items():
        setattr(params, name, value)
    take_error()
    if not (model := ll.llama_model_load_from_file(os.fsencode(path), params)):
        raise LoadError(f"{path} is damaged, or is not a GGUF that this llama.cpp can run: {take_error()}.")
    return model


def metadata(model: Any, key: str) -> str | None:
    if (size := ll.llama_model_meta_val_str(model, key.encode(), None, 0)) < 0:
        return None
    buffer = ctypes.create_string_buffer(size + 1)
    ll.llama_model_meta_val_str(model, key.encode(), buffer, size + 1)
    return buffer.value.decode(errors="replace")


def stamp(path: Path) -> str:
    """Changes whenever the file does."""
    status = path.stat()
    return f"{path.resolve()}:{status.st_size}:{status.st_mtime_ns}"


def read_text_side(path: Path) -> TextSide:
    """The vocabulary and the template, in its variant for tools if there is one."""
    return _read_text_side(path, stamp(path))


@functools.cache
def _read_text_side(path: Path, _stamp: str) -> TextSide:
    # llguidance keeps a raw pointer to the vocabulary. So that the weights can be freed without leaving it dangling,
    # the vocabulary is loaded apart from them, once for each file, and never freed.
    model = open_file(path, vocab_only=True)
    vocab = ll.llama_model_get_vocab(model)
    ids = range(ll.llama_vocab_n_tokens(vocab))
    if not (ends := [id_ for id_ in ids if ll.llama_vocab_is_eog(vocab, id_)]):
        raise LoadError(f"{path} is not a language model: it has no token that ends a text.")
    guidance = lltokenizer_from_vocab(vocab, eos_token=ends)
    spellings = {id_: guidance.decode_str([id_]) for id_ in ids if guidance.is_special_token(id_)}

    def encode_plain(text: str, _first: bool) -> list[int]:
        data = text.encode(errors="replace")
        buffer = (ll.llama_token * (len(data) + 4))()
        count = ll.llama_tokenize(vocab, data, len(data), buffer, len(buffer), False, False)
        tokens: list[int] = []
        for id_ in buffer[:count]:  # llama.cpp finds markup like <tool_call> even when told to parse nothing special
            tokens += guidance.greedy_tokenize(spellings[id_]) if id_ in spellings else [id_]
        return tokens

    bos, eos = (spellings.get(id_, "") for id_ in (ll.llama_vocab_bos(vocab), ll.llama_vocab_eos(vocab)))
    controls = {text: id_ for id_, text in spellings.items() if text}
    vocabulary = Vocabulary(guidance, controls, encode_plain, bos, eos, bool(bos and ll.llama_vocab_get_add_bos(vocab)))
    template = metadata(model, "tokenizer.chat_template.tool_use") or metadata(model, "tokenizer.chat_template")
    width = metadata(model, f"{metadata(model, 'general.architecture')}.embedding_length")
    return TextSide(vocabulary, template, int(width) if width else None)
