"""Finds out what an upstream is, and which constraints it really enforces: some ignore an unknown field."""

import re
from contextlib import suppress
from typing import Any

from yobu.errors import GenerationError, LoadError
from yobu.generator import Job
from yobu.remote.completion import complete
from yobu.remote.llama_server import LlamaServer
from yobu.remote.ollama import Ollama
from yobu.remote.replica import RefusedError, Replica
from yobu.remote.upstream import Upstream, UpstreamConstraint
from yobu.remote.vllm import Sglang, Vllm
from yobu.request import Sampling
from yobu.vocabulary import Vocabulary

_PROOF = '"zq7"'  # nothing that a model would write by itself
# It has a parametric rule and a negated lexeme, as yobu's grammars do, so only llguidance takes it.
_LARK = f"start: rule::0\nrule::_: PROOF %if bit_clear(0)\nPROOF: /{_PROOF}/ & ~/x/\n"
_SAMPLE = "The weather in 大阪 is 12.5°C."


async def identify(replica: Replica) -> Upstream:
    """By asking only for what any client may read."""
    try:
        listed = (await replica.ask("/v1/models", seconds=10))["data"] or []
        entry = _chosen(replica, listed)
        match entry.get("owned_by"):
            case "vllm":
                roots = {other["id"]: other for other in listed}
                base = roots.get(entry.get("parent"), entry)  # of an adapter
                return Vllm(entry["id"], base["max_model_len"], base["root"], await _survives_lark(replica))
            case "sglang":  # it wants one token of its context left over
                tokenizer = (await replica.ask("/model_info"))["tokenizer_path"]
                return Sglang(entry["id"], entry["max_model_len"] - 1, tokenizer, may_take_lark=True)
            case "llamacpp":
                return LlamaServer(entry["id"], (await replica.ask("/props"))["default_generation_settings"]["n_ctx"])
        info = (await replica.ask("/api/show", {"model": entry["id"]}))["model_info"]
        return Ollama(entry["id"], info[f"{info['general.architecture']}.context_length"])
    except (RefusedError, LookupError, TypeError, AttributeError) as error:
        if isinstance(error, RefusedError) and error.status in (401, 403):
            raise
        raise LoadError(f"The server at {replica.url} is not vLLM, SGLang, llama-server or Ollama.") from error


async def _survives_lark(replica: Replica) -> bool:
    """vLLM keeps the grammar backend that its first request chose, and that one may fail on Lark.

    From this version on, such a failure is known to end only the request, and not the engine.
    """
    with suppress(RefusedError):
        return [*map(int, re.findall(r"\d+", (await replica.ask("/version"))["version"]))] >= [0, 32]
    return False


def _chosen(replica: Replica, listed: list[dict[str, Any]]) -> dict[str, Any]:
    names = [entry["id"] for entry in listed]
    if not replica.model and len({entry.get("root", entry["id"]) for entry in listed}) == 1:
        return listed[0]
    if found := [entry for entry in listed if entry["id"] in (replica.model, f"{replica.model}:latest")]:
        return found[0]
    if not names:
        raise LoadError(f"The server at {replica.url} has no model.")
    raise LoadError(f"Choose one of the server's models, as in {replica.url}#{names[0]}. It has {', '.join(names)}.")


async def takes_lark(upstream: Upstream, replica: Replica, vocabulary: Vocabulary, prompt: list[int]) -> bool:
    """False where it enforces only a JSON Schema. An upstream that enforces neither is refused."""

    async def enforces(constraint: UpstreamConstraint) -> bool:
        job = Job(prompt, Sampling(max_tokens=12))
        return (
            "".join([c.text async for c in complete(upstream, replica, job, constraint, vocabulary)]).strip() == _PROOF
        )

    with suppress(GenerationError):
        if upstream.may_take_lark and await enforces(_LARK):
            return True
    if await enforces({"type": "string", "enum": [_PROOF.strip('"')]}):
        return False
    raise LoadError(f"{upstream.kind} at {replica.url} ignores constraints, so its calls could be invalid. Upgrade it.")


def check_tokenizer(vocabulary: Vocabulary, theirs: list[int] | None) -> None:
    """Ids from the wrong tokenizer would be read as another text, with no error."""
    if theirs is not None and theirs != vocabulary.encode_plain(_SAMPLE, True):
        raise LoadError("The tokenizer is not that of the upstream's model. Name the right one with --tokenizer.")


async def sample_ids(upstream: Upstream, replica: Replica) -> list[int] | None:
    with suppress(RefusedError):  # a proxy may not pass this on
        return await upstream.tokenize(replica, _SAMPLE)
    return None
