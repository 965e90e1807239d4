"""llama.cpp's server. It is never sent Lark, which kills a build without llguidance."""

import functools
import re
from collections.abc import Sequence
from typing import Any

from yobu.errors import LoadError, RequestError
from yobu.events import Token
from yobu.generator import Job
from yobu.remote.deltas import Delta
from yobu.remote.pieces import from_pieces
from yobu.remote.replica import Replica
from yobu.remote.replicas import Replicas
from yobu.remote.upstream import Upstream, UpstreamConstraint, common_options
from yobu.vocabulary import TextSide, Vocabulary

# An ordinary token is never letters between brackets: tokenizers split those apart before they merge.
_MARKUP = re.compile(r"<(?=\||\S*[^\W_]).*>|\[/?[A-Z_]{2,}\]")


class LlamaServer(Upstream):
    kind = "llama-server"
    path = "/completion"

    def body(self, job: Job, constraint: UpstreamConstraint, vocabulary: Vocabulary) -> dict[str, Any]:
        if isinstance(constraint, str) and constraint.startswith("%llguidance"):
            raise RequestError("llama-server takes no Lark grammar.")
        sampling = job.sampling
        return {
            **common_options(sampling),
            **({} if constraint is None else {"grammar" if isinstance(constraint, str) else "json_schema": constraint}),
            "prompt": job.prompt,
            "n_predict": sampling.max_tokens,
            "samplers": ["penalties", "temperature", "min_p", "top_k", "top_p"],
            "repeat_penalty": sampling.repetition_penalty,
            "logit_bias": sampling.logit_bias,
            "n_probs": 0 if sampling.logprobs is None else max(1, sampling.logprobs),
            "cache_prompt": True,
            "return_tokens": True,
            "timings_per_token": True,  # the count of cached tokens is among them
            "stream": True,
        }

    def read(self, event: dict[str, Any], vocabulary: Vocabulary) -> tuple[Delta, int]:
        text, scores, tokens = event["content"], (event.get("completion_probabilities") or [{}])[-1], []
        for id_ in event.get("tokens") or ():
            if not text and id_ not in vocabulary.ends and vocabulary.guidance.is_special_token(id_):
                text = vocabulary.decode([id_])  # the server leaves control tokens out of its text
            best = tuple((bytes(other["bytes"]), other["logprob"]) for other in scores.get("top_logprobs", ()))
            tokens.append(Token(id_, text.encode(), "sampled", scores.get("logprob"), best))
        cut_off = event.get("stop_type") == "limit" or event.get("truncated")
        cached = (event.get("timings") or {}).get("cache_n", 0)
        delta = Delta(text, tuple(tokens), max(0, cached), ("length" if cut_off else "stop") if event["stop"] else None)
        return delta, event.get("tokens_predicted", 0)

    async def tokenize(self, replica: Replica, text: str, **options: bool) -> list[int]:
        return list((await replica.ask("/tokenize", {"content": text, "parse_special": False} | options))["tokens"])

    def offered_text_side(self, replicas: Replicas) -> TextSide:
        def ask(path: str, body: Any = None) -> Any:
            return replicas.blocking(lambda replica: replica.ask(path, body))

        def tokenize(text: str, **options: bool) -> list[int]:
            return replicas.blocking(lambda replica: self.tokenize(replica, text, **options))

        properties, meta = ask("/props"), ask("/v1/models")["data"][0]["meta"]
        size = meta["n_vocab"]
        template, bos, eos = (properties.get(name) or "" for name in ("chat_template", "bos_token", "eos_token"))
        # The server lists no vocabulary, but it spells out any list of ids: here all, with an end token after each.
        end = tokenize(eos, parse_special=True)[-1]
        everything = [token for id_ in range(size) if id_ != end for token in (id_, end)]
        pieces = ask("/detokenize", {"tokens": everything})["content"].split(eos)[:-1]
        pieces.insert(end, eos)
        if len(pieces) != size:
            raise LoadError("llama-server's vocabulary cannot be read. Name the model's hub id with --tokenizer.")
        controls = {id_ for id_, piece in enumerate(pieces) if piece in (bos, eos) or _MARKUP.fullmatch(piece)}
        # Control tokens of any other shape are those of the template's that the server finds only when told to parse.
        unsure = set(tokenize(template, parse_special=True)) - set(tokenize(template)) - controls
        controls |= {id_ for id_ in unsure if tokenize(pieces[id_], parse_special=True) != tokenize(pieces[id_])}
        remembered = functools.lru_cache(maxsize=1024)(tokenize)  # a conversation sends its past again and again

        def encode(text: str) -> Sequence[int]:
            return remembered(text) if len(text) < 1 << 16 else tokenize(text)

        spelled = [piece.encode() for piece in pieces]
        add_bos = bool(tokenize("", add_special=True))
        vocabulary = from_pieces(spelled, controls, [end], bos, eos, add_bos, encode)
        return TextSide(vocabulary, template or None, meta.get("n_embd"))
