"""Ollama. It takes text, not ids, and no constraint but a JSON Schema."""

import mmap
import re
import struct
from collections.abc import Sequence
from contextlib import suppress
from itertools import groupby
from pathlib import Path
from typing import Any

from yobu.errors import LoadError
from yobu.events import Token
from yobu.generator import Job
from yobu.remote.deltas import Delta
from yobu.remote.pieces import from_pieces
from yobu.remote.replicas import Replicas
from yobu.remote.upstream import Upstream, UpstreamConstraint, common_options
from yobu.vocabulary import TextSide, Vocabulary

DEFAULT_CONTEXT = 16_384  # Ollama sets the whole context's memory aside

_JOINER = "\u2060"  # invisible
_UNKNOWN, _CONTROL, _ADDED, _BYTE = 2, 3, 4, 6  # GGUF's kinds of token
# Byte-level tokenizers spell the bytes that are not printable as the characters from U+0100 on.
_PRINTABLE = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
_UNPRINTABLE = {0x100 + index: byte for index, byte in enumerate(sorted(set(range(0x100)) - set(_PRINTABLE)))}


class Ollama(Upstream):
    kind = "Ollama"
    path = "/api/generate"
    health_path = "/api/version"
    takes_gbnf = takes_logit_bias = False

    def body(self, job: Job, constraint: UpstreamConstraint, vocabulary: Vocabulary) -> dict[str, Any]:
        sampling = job.sampling
        options: dict[str, Any] = {
            "num_ctx": self.context,
            "num_predict": sampling.max_tokens,
            "stop": [],
            "typical_p": 1.0,
        }
        return {
            "model": self.model,
            "prompt": _spell(job.prompt, vocabulary),
            "format": constraint,
            "raw": True,
            "truncate": False,
            "shift": False,
            "logprobs": sampling.logprobs is not None,
            "top_logprobs": sampling.logprobs or 0,
            "options": common_options(sampling) | options | {"repeat_penalty": sampling.repetition_penalty},
        }

    def read(self, event: dict[str, Any], vocabulary: Vocabulary) -> tuple[Delta, int]:
        text = event["response"]
        scores = event.get("logprobs") or ([{}] if text else [])
        tokens = tuple(
            Token(
                -1,
                text.encode() if score is scores[-1] else b"",
                "sampled",
                score.get("logprob"),
                tuple((other["token"].encode(), other["logprob"]) for other in score.get("top_logprobs", ())),
            )
            for score in scores
        )
        # Ollama also gives up, with no reason, on a model that repeats one token.
        finish: Any = ("stop" if event.get("done_reason") == "stop" else "length") if event["done"] else None
        return Delta(text, tokens, 0, finish), event.get("eval_count", 0)

    def offered_text_side(self, replicas: Replicas) -> TextSide:
        shown = replicas.blocking(lambda replica: replica.ask("/api/show", {"model": self.model, "verbose": True}))
        info = {key.removeprefix("tokenizer.ggml."): value for key, value in shown["model_info"].items()}
        if not info.get("tokens") or not info.get("token_type"):
            raise LoadError("Ollama lists no vocabulary for this model. Name the model's hub id with --tokenizer.")
        texts, kinds = info["tokens"], info["token_type"]
        pieces = [_bytes(text, kind, info.get("model") == "gpt2") for text, kind in zip(texts, kinds, strict=True)]
        controls = [
            id_
            for id_, (text, kind) in enumerate(zip(texts, kinds, strict=True))
            if kind in (_UNKNOWN, _CONTROL) or (kind == _ADDED and text[:1] in "<[" and text[-1:] in ">]")
        ]
        bos, eos = (texts[info[key]] if key in info else "" for key in ("bos_token_id", "eos_token_id"))
        add_bos = info.get("add_bos_token", info.get("model") != "gpt2" or info.get("pre") == "llama-bpe")
        vocabulary = from_pieces(pieces, controls, [info["eos_token_id"]], bos, eos, add_bos)
        width = info.get(f"{info['general.architecture']}.embedding_length")
        # Ollama keeps templates in a language of its own, and does not show the model's.
        if "{%" in (template := shown.get("template", "")):
            return TextSide(vocabulary, template, width)
        blob = re.search(r"^FROM (.+sha256-[0-9a-f]{64})$", shown.get("modelfile", ""), re.MULTILINE)
        return TextSide(vocabulary, _template_in(Path(blob[1])) if blob and replicas.all[0].is_local else None, width)


def _spell(tokens: Sequence[int], vocabulary: Vocabulary) -> str:
    """The prompt as text in which Ollama will find the prompt's control tokens, and no others."""
    if vocabulary.add_bos and tokens[0] == vocabulary.controls.get(vocabulary.bos):
        tokens = tokens[1:]  # Ollama adds it
    added_space = vocabulary.decode(vocabulary.encode_plain("a", False))[:-1]  # by SentencePiece, and again by Ollama
    controls, pieces = set(vocabulary.controls.values()), []
    for is_control, run in groupby(tokens, controls.__contains__):
        text = vocabulary.decode(run).removeprefix(added_space)
        pieces.append(text if is_control else vocabulary.control_pattern.sub(lambda m: _JOINER.join(m[0]), text))
    return "".join(pieces)


def _bytes(text: str, kind: int, byte_level: bool) -> bytes:
    if kind == _BYTE:
        return bytes([int(text[1:-1], 16)])
    if kind in (_UNKNOWN, _CONTROL, _ADDED):
        return text.encode()
    return text.translate(_UNPRINTABLE).encode("latin-1", "replace") if byte_level else text.replace("▁", " ").encode()


def _template_in(path: Path) -> str | None:
    """From the header of a GGUF on this machine, where a string is its length and then its bytes."""
    with (
        suppress(OSError, ValueError),
        path.open("rb") as file,
        mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as gguf,
    ):
        for key in (b"tokenizer.chat_template.tool_use", b"tokenizer.chat_template"):
            entry = struct.pack(f"<Q{len(key)}sI", len(key), key, 8)  # 8: its value is a string
            if (at := gguf.find(entry, 0, 64 << 20)) >= 0:
                gguf.seek(at + len(entry))
                return gguf.read(int.from_bytes(gguf.read(8), "little")).decode()
    return None
