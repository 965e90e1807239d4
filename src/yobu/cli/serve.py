"""`yobu serve`. A line written for `vllm serve` carries over, or says which of its flags cannot."""

import json
import logging
import os
import re
import signal
import sys
from dataclasses import dataclass, replace
from typing import Annotated, Any, TypeAlias

from cyclopts import Parameter
from cyclopts.types import ExistingFile

from yobu.cli.options import ModelOptions
from yobu.cli.terminal import note
from yobu.errors import RequestError
from yobu.texts import read_argument

Several: TypeAlias = Annotated[tuple[str, ...], Parameter(consume_multiple=True)]
Switch: TypeAlias = Annotated[bool, Parameter(negative=())]

# vLLM's flags for what yobu does unasked, and those that only vLLM's own engine can honour.
_AUTOMATIC = (
    "enable_auto_tool_choice",
    "tool_call_parser",
    "reasoning_parser",
    "enable_prefix_caching",
    "enable_prompt_tokens_details",
)
_NEUTRAL = {"tensor_parallel_size": "1", "pipeline_parallel_size": "1", "kv_cache_dtype": "auto"}


@Parameter(name="*", group="Server")
@dataclass(frozen=True, kw_only=True)
class ServerOptions:
    """How to serve.

    Attributes:
        host: The address to listen on. Any but loopback needs a key.
        port: The port to listen on; 0 takes a free one.
        api_key: The keys that clients may use. YOBU_API_KEY or VLLM_API_KEY gives one.
        served_model_name: What clients see the model called.
        allowed_hosts: Names, besides localhost, by which clients reach this server.
        allowed_origins: Web pages that may use this server, such as http://localhost:3000.
        root_path: The prefix under which a proxy serves this server.
        ssl_certfile: A certificate, for HTTPS.
        ssl_keyfile: Its private key.
        seed: The seed of requests that give none.
        tool_search: Show the model only the tools that matter, unless a request says otherwise.
        withhold: Hold back calls that look wrong, unless a request says otherwise.
        max_queue: How many requests may wait before the next gets 429.
        drain: Seconds that running requests get to finish after SIGTERM.
    """

    host: str = "127.0.0.1"
    port: int = 8000
    api_key: Several = ()
    served_model_name: Several = ()
    allowed_hosts: Several = ()
    allowed_origins: Several = ()
    root_path: str = ""
    ssl_certfile: ExistingFile | None = None
    ssl_keyfile: ExistingFile | None = None
    seed: int | None = None
    tool_search: bool = True
    withhold: bool = True
    max_queue: int = 256
    drain: int = 30


@Parameter(name="*", show=False)
@dataclass(frozen=True, kw_only=True)
class VllmOptions:
    model: str | None = None
    max_model_len: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None
    default_chat_template_kwargs: str | None = None
    enable_auto_tool_choice: Switch = False
    tool_call_parser: str | None = None
    reasoning_parser: str | None = None
    enable_prefix_caching: Switch = False
    enable_prompt_tokens_details: Switch = False
    tensor_parallel_size: Annotated[str | None, Parameter(alias="-tp")] = None
    pipeline_parallel_size: Annotated[str | None, Parameter(alias="-pp")] = None
    gpu_memory_utilization: str | None = None
    max_num_seqs: str | None = None
    max_num_batched_tokens: str | None = None
    quantization: Annotated[str | None, Parameter(alias="-q")] = None
    kv_cache_dtype: str | None = None
    enforce_eager: Switch = False

    def loading(self) -> dict[str, Any]:
        """What these flags mean for `yobu.load`."""
        given = {name: value for name, value in vars(self).items() if value and value != _NEUTRAL.get(name)}
        for name in given:
            flag = f"--{name.replace('_', '-')}"
            if name in _AUTOMATIC:
                note(f"{flag} is not needed: yobu does this by itself.")
            elif name not in ("model", "max_model_len", "default_chat_template_kwargs"):
                raise RequestError(f"{flag} is for vLLM's own engine. Leave it out, or run vLLM and give yobu its URL.")
        loading = {"context": _read_length(self.max_model_len), "template_variables": self.default_chat_template_kwargs}
        return {name: value for name, value in loading.items() if value is not None}


@Parameter(name="*", group="Model")
@dataclass(frozen=True, kw_only=True)
class ServedModelOptions(ModelOptions):
    __doc__ = ModelOptions.__doc__
    chat_template: str | None = None  # type: ignore[assignment]  # vLLM also takes a template's text, which a Path would alter


def serve(
    *models: str,
    server: ServerOptions = ServerOptions(),
    options: ServedModelOptions = ServedModelOptions(),
    vllm: VllmOptions = VllmOptions(),
) -> None:
    """Serve a model over the OpenAI, Anthropic, Ollama and TGI protocols. vLLM's usual flags are understood, too.

    Args:
        models: A Hugging Face id, a folder, a .gguf file, REPO:QUANT, or the URLs of an upstream's replicas.
    """
    from yobu.server import Settings
    from yobu.server.listener import Listener

    options = replace(options, **vllm.loading())
    names = [*models, *filter(None, [vllm.model])]
    keys = server.api_key or filter(None, [os.environ.get("YOBU_API_KEY") or os.environ.get("VLLM_API_KEY")])
    settings = Settings(
        names=server.served_model_name,
        keys=tuple(read_argument(key, "The API key") for key in keys),
        allowed_hosts=server.allowed_hosts,
        allowed_origins=_read_origins(server.allowed_origins),
        root_path=server.root_path,
        seed=server.seed,
        tool_search=server.tool_search,
        withhold=server.withhold,
    )
    logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%Y-%m-%d %H:%M:%S")
    logging.getLogger("yobu").setLevel(logging.INFO)
    with (
        Listener(server.host, server.port, settings, server.ssl_certfile, server.ssl_keyfile) as listener,
        options.load(names[0] if len(names) == 1 else names, max_queue=server.max_queue) as model,
    ):
        # Uvicorn raises the signal again once it has drained. Leave by an exception, so that the model is closed.
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
        listener.serve(model, server.drain)


def _read_length(text: str | None) -> int | None:
    """As vLLM does: 32k is 32,000 and 32K is 32,768."""
    if text in (None, "auto", "-1"):
        return None
    if not (match := re.fullmatch(r"(\d+(?:\.\d+)?)([kKmM]?)", text)):
        raise RequestError(f"--max-model-len must be a number of tokens, such as 8192 or 32k, not {text!r}.")
    return int(float(match[1]) * {"": 1, "k": 10**3, "K": 2**10, "m": 10**6, "M": 2**20}[match[2]])


def _read_origins(given: tuple[str, ...]) -> tuple[str, ...]:
    """vLLM takes them as one JSON list."""
    try:
        origins = json.loads(given[0]) if len(given) == 1 and given[0].startswith("[") else given
    except ValueError as error:
        raise RequestError(f"--allowed-origins is not valid JSON: {error}") from None
    return tuple(str(origin).rstrip("/") for origin in origins)
