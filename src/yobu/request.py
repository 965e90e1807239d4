"""One turn's input, the same from the library, the command and every protocol."""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Any, Literal, Self, TypeAlias

from yobu import limits
from yobu.errors import RequestError
from yobu.messages import Call, Message

Schema: TypeAlias = dict[str, Any]
Choice: TypeAlias = Literal["auto", "none", "required"]


@dataclass(frozen=True)
class ToolSpec:
    """What the model is told of a tool."""

    name: str
    description: str = ""
    parameters: Schema = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not self.name.strip() or not self.name.isprintable():
            raise RequestError(f"A tool needs a printable name, not {self.name!r}.")
        if not isinstance(self.description, str) or not isinstance(self.parameters, dict):
            raise RequestError(f"Tool {self.name!r} needs text as its description and a JSON Schema as its parameters.")

    @classmethod
    def from_dict(cls, tool: Mapping[str, Any]) -> Self:
        """Read OpenAI's shape, with or without its wrapper, or Anthropic's, or MCP's."""
        function = tool.get("function", tool)
        if not isinstance(function, Mapping):
            raise RequestError("A tool's function must be an object with a name.")
        schema = function.get("parameters") or function.get("input_schema") or function.get("inputSchema")
        no_arguments = {"type": "object", "properties": {}, "additionalProperties": False}
        return cls(function.get("name", ""), function.get("description") or "", schema or no_arguments)

    def to_dict(self) -> dict[str, Any]:
        function = {"name": self.name, "description": self.description, "parameters": self.parameters}
        return {"type": "function", "function": function}


@dataclass(frozen=True)
class Sampling:
    """How tokens are chosen. The defaults are greedy."""

    max_tokens: int | None = None  # None: whatever room the context has left
    temperature: float = 0.0
    top_p: float = 1.0
    top_k: int = 0  # 0: no limit
    min_p: float = 0.0
    repetition_penalty: float = 1.0
    presence_penalty: float = 0.0
    frequency_penalty: float = 0.0
    seed: int | None = None
    stop: tuple[str, ...] = ()  # these end the reply's text; they never cut a call or reasoning
    logit_bias: tuple[tuple[int, float], ...] = ()
    logprobs: int | None = None  # report every token's log-probability, with this many alternatives

    def __post_init__(self) -> None:
        ranges = {
            "max_tokens": (1, math.inf),
            "temperature": (0, 100),
            "top_p": (0, 1),
            "top_k": (0, math.inf),
            "min_p": (0, 1),
            "repetition_penalty": (0.01, 100),
            "presence_penalty": (-2, 2),
            "frequency_penalty": (-2, 2),
            "logprobs": (0, 20),
        }
        for name, (low, high) in ranges.items():
            value = getattr(self, name)
            if value is not None and not (isinstance(value, int | float) and low <= value <= high):
                span = f"at least {low}" if high == math.inf else f"between {low} and {high}"
                raise RequestError(f"{name} must be {span}, not {value!r}.")
        if not all(isinstance(bias, int | float) and -100 <= bias <= 100 for _, bias in self.logit_bias):
            raise RequestError("Each logit_bias must be between -100 and 100.")


@dataclass(frozen=True)
class JsonForm:
    schema: Schema


@dataclass(frozen=True)
class GrammarForm:
    source: str  # GBNF or Lark


@dataclass(frozen=True)
class RegexForm:
    pattern: str


Form: TypeAlias = JsonForm | GrammarForm | RegexForm


@dataclass(frozen=True)
class Request:
    messages: tuple[Message, ...] = ()
    raw_prompt: str | None = None  # sent as it is, control tokens included, in place of `messages`
    tools: tuple[ToolSpec, ...] = ()
    choice: Choice = "auto"
    allowed: tuple[str, ...] | None = None  # narrows the grammar but not the prompt, so the prefix cache still hits
    parallel: bool = True
    nested: bool = False  # an argument may itself be a Call; only the tool loop can honour that
    form: Form | None = None  # what the reply's text is held to
    withhold: bool = True  # False leaves it to the model alone whether to call
    sampling: Sampling = Sampling()
    reasoning: bool | None = None  # None: as the model does by default
    reasoning_budget: int | None = None  # tokens
    template_variables: Mapping[str, Any] = field(default_factory=dict)
    tool_search: bool = True  # show only the tools that matter, when there are many
    drop_history: bool = False  # drop the oldest turns where the prompt does not fit
    scope: str = ""  # cached KV is shared only between requests of one scope

    def __post_init__(self) -> None:
        limits.check("messages", len(self.messages))
        limits.check("tools", len(self.tools))
        if self.raw_prompt is None and not self.messages:
            raise RequestError("There are no messages to answer.")
        if self.choice not in ("auto", "none", "required"):
            raise RequestError(f"tool_choice must be auto, none, required or a tool, not {self.choice!r}.")
        names = Counter(tool.name for tool in self.tools)
        if repeated := [name for name, count in names.items() if count > 1]:
            raise RequestError(f"Two tools are named {repeated[0]!r}. Give each tool its own name.")
        if unknown := [name for name in self.allowed or () if name not in names]:
            raise RequestError(f"tool_choice names {unknown[0]!r}, which is not one of the tools.")
        if self.choice == "required" and not self.callable_tools:
            raise RequestError("tool_choice requires a call, but there are no tools.")
        if self.reasoning_budget is not None and self.reasoning_budget < 0:
            raise RequestError(f"reasoning_budget must be at least 0, not {self.reasoning_budget}.")

    def tool(self, name: str) -> ToolSpec:
        return next(tool for tool in self.tools if tool.name == name)

    @property
    def question(self) -> str:
        """What the user said last."""
        return next((m.content for m in reversed(self.messages) if m.role == "user"), self.raw_prompt or "")

    @property
    def just_answered(self) -> tuple[Call, ...]:
        """The calls whose results end the conversation."""
        if not self.messages or self.messages[-1].role != "tool":
            return ()
        return next((message.calls for message in reversed(self.messages) if message.role != "tool"), ())

    @property
    def calls_for_question(self) -> tuple[Call, ...]:
        """Those made since the user last spoke."""
        since = takewhile(lambda message: message.role != "user", reversed(self.messages))
        return tuple(call for message in since for call in message.calls)

    @property
    def callable_tools(self) -> tuple[ToolSpec, ...]:
        if self.choice == "none":
            return ()
        return tuple(tool for tool in self.tools if self.allowed is None or tool.name in self.allowed)


def read_tool_choice(tool_choice: Any) -> tuple[Choice, tuple[str, ...] | None]:
    """`Request.choice` and `Request.allowed` from a mode, a tool's name, or one of OpenAI's objects."""
    match tool_choice:
        case None:
            return "auto", None
        case "auto" | "none" | "required":
            return tool_choice, None
        case str(name) | {"function": {"name": str(name)}} | {"custom": {"name": str(name)}} | {"name": str(name)}:
            return "required", (name,)
        case {"allowed_tools": {"tools": list(tools)} as listed} | ({"tools": list(tools)} as listed):
            names = tuple(name for tool in tools for name in read_tool_choice(tool)[1] or ())
            return listed.get("mode", "auto"), names
    raise RequestError(f"tool_choice must be auto, none, required or a tool, not {tool_choice!r}.")
