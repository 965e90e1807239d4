"""vLLM and SGLang, whose `/v1/completions` differ only in how a constraint is sent."""

import hashlib
import json
from itertools import zip_longest
from typing import Any

from yobu.errors import GenerationError
from yobu.events import Token
from yobu.generator import Job
from yobu.remote.deltas import Delta
from yobu.remote.replica import Replica
from yobu.remote.upstream import Upstream, UpstreamConstraint, common_options
from yobu.vocabulary import Vocabulary


class Vllm(Upstream):
    kind = "vLLM"
    path = "/v1/completions"

    def body(self, job: Job, constraint: UpstreamConstraint, vocabulary: Vocabulary) -> dict[str, Any]:
        sampling = job.sampling
        return {
            **common_options(sampling),
            **self._constraint(constraint),
            "model": self.model,
            "prompt": job.prompt,
            "max_tokens": sampling.max_tokens,
            "top_k": sampling.top_k or -1,
            "repetition_penalty": sampling.repetition_penalty,
            "logit_bias": {str(token): bias for token, bias in sampling.logit_bias} or None,
            "logprobs": sampling.logprobs,
            "stop_token_ids": sorted(vocabulary.ends),
            "skip_special_tokens": False,
            "spaces_between_special_tokens": False,
            "return_token_ids": True,
            "cache_salt": hashlib.sha256(job.scope.encode()).hexdigest() if job.scope else None,
            "stream": True,
            "stream_options": {"include_usage": True, "continuous_usage_stats": True},
        }

    def _constraint(self, constraint: UpstreamConstraint) -> dict[str, Any]:
        if constraint is None:
            return {}
        return {"structured_outputs": {"grammar" if isinstance(constraint, str) else "json": constraint}}

    def read(self, event: dict[str, Any], vocabulary: Vocabulary) -> tuple[Delta, int]:
        usage, choice = event.get("usage") or {}, (event["choices"] or [{}])[0]
        if (finish := choice.get("finish_reason")) not in (None, "stop", "length"):
            raise GenerationError(f"{self.kind} gave the request up ({finish}).")
        scores = choice.get("logprobs") or {}
        columns = choice.get("token_ids") or (), scores.get("token_logprobs") or (), scores.get("top_logprobs") or ()
        tokens = tuple(_token(vocabulary, *row) for row in zip_longest(*columns))
        text = choice.get("text") or ""
        if finish == "stop" and tokens and tokens[-1].id in vocabulary.ends:
            text = text.removesuffix(tokens[-1].bytes.decode(errors="replace"))
        cached = (usage.get("prompt_tokens_details") or {}).get("cached_tokens") or 0
        return Delta(text, tokens, cached, finish), usage.get("completion_tokens") or 0

    async def tokenize(self, replica: Replica, text: str) -> list[int] | None:
        body = {"model": self.model, "prompt": text, "add_special_tokens": False}
        return list((await replica.ask("/tokenize", body))["tokens"])


class Sglang(Vllm):
    kind = "SGLang"

    def _constraint(self, constraint: UpstreamConstraint) -> dict[str, Any]:
        if constraint is None:
            return {}
        return {"ebnf": constraint} if isinstance(constraint, str) else {"json_schema": json.dumps(constraint)}


def _token(vocabulary: Vocabulary, id_: int | None, logprob: float | None, best: dict[str, float] | None) -> Token:
    ranked = sorted((best or {}).items(), key=lambda pair: -pair[1])
    alternatives = tuple((text.encode(errors="replace"), score) for text, score in ranked)
    if id_ is None:
        return Token(-1, b"", "sampled", logprob, alternatives)
    return Token(id_, vocabulary.token_bytes(id_), "sampled", logprob, alternatives)
