"""The options that several commands share."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

import yobu
from yobu.errors import LoadError, RequestError
from yobu.texts import read_argument

if TYPE_CHECKING:
    from yobu.model import Model

NO_MODEL = """Name a model: a Hugging Face id, a folder, a .gguf file, REPO:QUANT or a server's URL. Good choices:

  3.4 GB  HuggingFaceTB/SmolLM2-1.7B-Instruct          the one that yobu is tested on

These need the gguf extra. They are chosen by published results; yobu has not been run on their weights:

  0.7 GB  openbmb/MiniCPM5-1B-GGUF:Q4_K_M
  1.3 GB  unsloth/Qwen3.5-2B-GGUF:Q4_K_M
  1.6 GB  openbmb/MiniCPM5-2B-GGUF:Q4_K_M
  2.2 GB  ibm-granite/granite-4.2-3b-GGUF:Q4_K_M
  2.5 GB  unsloth/Qwen3-4B-Instruct-2507-GGUF:Q4_K_M
  2.7 GB  unsloth/Qwen3.5-4B-GGUF:Q4_K_M"""


@Parameter(name="*", group="Model")
@dataclass(frozen=True, kw_only=True)
class ModelOptions:
    """How to load the model.

    Attributes:
        format: The family of call syntax, where it is not detected rightly.
        chat_template: A Jinja file to use in place of the model's chat template.
        template_variables: A JSON object of variables for the chat template.
        context: The most tokens that a prompt and its reply may have together.
        engine: The engine, where not the usual one for these weights.
        revision: A branch, tag or commit on Hugging Face.
        tokenizer: The Hugging Face id or folder of an upstream server's tokenizer.
        threads: Processor threads to use.
        gpu_layers: Layers of a GGUF model to put on the GPU.
        dtype: The number type for the transformers engine.
        trust_remote_code: Let a model run its own Python code.
        disk_cache: Keep the tools' part of the prompt on disk between runs.
        upstream_key: The API key of an upstream server.
    """

    format: str | None = None
    chat_template: Path | None = None
    template_variables: str | None = None
    context: int | None = None
    engine: str | None = None
    revision: str | None = None
    tokenizer: str | None = None
    threads: int | None = None
    gpu_layers: int | None = None
    dtype: str | None = None
    trust_remote_code: Annotated[bool, Parameter(negative=())] = False
    disk_cache: bool = True
    upstream_key: Annotated[str | None, Parameter(env_var="YOBU_UPSTREAM_KEY")] = None

    def load(self, name: Any, **more: Any) -> "Model":
        """`name` and `more` are passed to `yobu.load`."""
        if not name:
            raise LoadError(NO_MODEL)
        keywords: dict[str, Any] = asdict(self) | {"template_variables": self._variables()} | more
        keywords["upstream_key"] = self.upstream_key and read_argument(self.upstream_key, "--upstream-key")
        return yobu.load(name, **keywords)

    def _variables(self) -> dict[str, Any] | None:
        try:
            variables = json.loads(read_argument(self.template_variables or "null", "--template-variables"))
        except ValueError as error:
            raise RequestError(f"--template-variables is not valid JSON: {error}") from error
        if not isinstance(variables, dict | None):
            raise RequestError("--template-variables must be a JSON object.")
        return variables


@Parameter(name="*", group="Generation")
@dataclass(frozen=True, kw_only=True)
class GenerationOptions:
    """How replies are written.

    Attributes:
        max_tokens: The most tokens in one reply.
        temperature: 0, the default, always takes the likeliest token.
        top_p: Sample among the likeliest tokens that have this much probability together.
        top_k: Sample among this many of the likeliest tokens.
        min_p: Sample among tokens at least this likely, relative to the likeliest.
        repetition_penalty: Above 1, makes tokens that came before less likely.
        seed: Makes sampling repeatable.
        reasoning: Switch thinking on or off, where the model allows.
        reasoning_budget: The most tokens of thinking.
    """

    max_tokens: int | None = None
    temperature: float | None = None
    top_p: float | None = None
    top_k: int | None = None
    min_p: float | None = None
    repetition_penalty: float | None = None
    seed: int | None = None
    reasoning: bool | None = None
    reasoning_budget: int | None = None

    def keywords(self) -> Any:
        return asdict(self)


@Parameter(name="*", group="Tools")
@dataclass(frozen=True, kw_only=True)
class ToolOptions:
    """Which tools the model has.

    Attributes:
        tools: A Python file whose public functions are the tools. May be repeated.
        mcp: A JSON file of MCP servers, in the usual mcpServers format or an editor's.
        mcp_timeout: Seconds to wait for an MCP server to start or to answer.
        system: A system message.
        tool_choice: auto, none, required, or a tool's name.
        tool_search: Show the model only the tools that matter, when there are many.
        withhold: Hold back calls that look needless or have invented values.
    """

    tools: tuple[Path, ...] = ()
    mcp: Path | None = None
    mcp_timeout: float = 60
    system: str | None = None
    tool_choice: str = "auto"
    tool_search: bool = True
    withhold: bool = True

    def opening(self) -> list[dict[str, Any]]:
        return [{"role": "system", "content": read_argument(self.system, "--system")}] if self.system else []

    def keywords(self) -> Any:
        return {"tool_choice": self.tool_choice, "tool_search": self.tool_search, "withhold": self.withhold}


@Parameter(name="*", group="Tools")
@dataclass(frozen=True, kw_only=True)
class LoopOptions:
    """How calls are run.

    Attributes:
        yes: Run MCP tools, and others that need approval, without asking.
        max_steps: Rounds of calls, after which the model must answer.
        concurrent: Run the calls of one round at the same time.
        tool_timeout: Seconds to wait for a tool before the model is told that it gave no result.
    """

    yes: Annotated[bool, Parameter(alias="-y", negative=())] = False
    max_steps: int = 10
    concurrent: Annotated[bool, Parameter(negative=())] = False
    tool_timeout: float | None = None

    def keywords(self) -> Any:
        return {"max_steps": self.max_steps, "concurrent": self.concurrent, "tool_timeout": self.tool_timeout}
