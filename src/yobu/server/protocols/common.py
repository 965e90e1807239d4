"""What the protocols' bodies have in common."""

from collections.abc import Iterable, Mapping
from typing import Annotated, Any, ClassVar, TypeAlias, TypeVar

from pydantic import AliasChoices, BaseModel, BeforeValidator, ConfigDict, Field, model_validator
from pydantic_core import from_json

from yobu import exact, limits
from yobu.errors import RequestError
from yobu.events import Reply, Token
from yobu.messages import Call, Message
from yobu.request import JsonForm, Request, Sampling
from yobu.schema.mending import mended, mended_request
from yobu.server.exchange import Json, Visit

T = TypeVar("T")
Items: TypeAlias = Annotated[list[T], Field(fail_fast=True)]
Texts: TypeAlias = Annotated[Items[str], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)]
Integer: TypeAlias = Annotated[int, Field(ge=-(2**63), lt=2**64)]
ANY_OBJECT = JsonForm({"type": "object"})

_EFFORTS = {"minimal": 128, "low": 1024, "medium": 4096, "high": None, "xhigh": None, "max": None}  # token budgets
_COUNTED = {"messages": "messages", "input": "messages", "tools": "tools", "functions": "tools"}


class Body(BaseModel):
    """A JSON object from a client. Null means absent, and unknown fields are kept so that they can be named."""

    model_config = ConfigDict(extra="allow", allow_inf_nan=False, defer_build=True)
    # Options that would change the result and cannot be honoured, each with the values at which it changes nothing.
    unsupported: ClassVar[Mapping[str, tuple[Any, ...]]] = {}

    @model_validator(mode="before")
    @classmethod
    def _drop_nulls(cls, data: Any) -> Any:
        return {key: value for key, value in data.items() if value is not None} if isinstance(data, dict) else data

    def review(self, visit: Visit, prefix: str = "") -> None:
        """Refuse each field that is not declared, or note that it was skipped."""
        for name, value in (self.model_extra or {}).items():
            if name not in self.unsupported:
                visit.skipped.append(prefix + name)
            elif value not in self.unsupported[name]:
                raise unsupported(prefix + name)


class SamplingBody(Body):
    """The sampling options, under the names that the protocols and their extensions use."""

    unsupported: ClassVar[Mapping[str, tuple[Any, ...]]] = {
        "n": (1,),
        "best_of": (1,),
        "typical_p": (1,),
        "tfs_z": (1,),
        "mirostat": (0,),
        "dry_multiplier": (0,),
        "xtc_probability": (0,),
        "dynatemp_range": (0,),
        "top_n_sigma": (0, -1),
        "min_tokens": (0,),
        "ignore_eos": (False,),
        "use_beam_search": (False,),
        "bad_words": ([],),
        "stop_token_ids": ([],),
        "allowed_token_ids": (),
        "include_stop_str_in_output": (False,),
        "truncate_prompt_tokens": (),
        "prompt_logprobs": (),
        "lora": ([],),
    }

    temperature: float = 0.0
    top_p: float = 1.0
    top_k: Integer = 0
    min_p: float = 0.0
    repetition_penalty: float = Field(
        default=1.0, validation_alias=AliasChoices("repetition_penalty", "repeat_penalty")
    )
    presence_penalty: float = 0.0
    frequency_penalty: float = 0.0
    seed: Integer = -1  # llama.cpp's and Ollama's word for none
    stop: Texts = Field(default=[], validation_alias=AliasChoices("stop", "stop_sequences"))
    logit_bias: dict[Integer, float] = {}

    def sampling(self, visit: Visit, max_tokens: int | None, logprobs: int | None = None) -> Sampling:
        return Sampling(
            max_tokens=None if max_tokens == -1 else max_tokens,
            temperature=self.temperature,
            top_p=self.top_p,
            top_k=max(self.top_k, 0),
            min_p=self.min_p,
            repetition_penalty=self.repetition_penalty,
            presence_penalty=self.presence_penalty,
            frequency_penalty=self.frequency_penalty,
            seed=visit.site.settings.seed if self.seed == -1 else self.seed % 2**64,
            stop=tuple(filter(None, self.stop)),
            logit_bias=tuple(self.logit_bias.items()),
            logprobs=logprobs,
        )


class TurnBody(Body):
    """yobu's own options, which every protocol with messages takes."""

    model: str = ""
    tool_search: bool | None = None
    withhold: bool | None = None
    drop_history: bool = False
    reasoning_budget: Integer | None = None
    chat_template_kwargs: Json = {}

    @model_validator(mode="before")
    @classmethod
    def _check_counts(cls, data: Any) -> Any:
        """`Request` checks these too, but only after each of a million entries has been translated."""
        for name, limit in _COUNTED.items():
            if isinstance(data, dict) and isinstance(data.get(name), list):
                limits.check(limit, len(data[name]))
        return data

    def turn(self, visit: Visit, messages: Iterable[Message], effort: str | bool | None, **fields: Any) -> Request:
        """The request, given what the protocol itself says. `effort` switches reasoning, or names a level of it."""
        if isinstance(effort, str) and effort not in ("none", *_EFFORTS):
            raise RequestError(f"The reasoning effort must be one of none, {', '.join(_EFFORTS)}, not {effort!r}.")
        variables = {"reasoning_effort": effort} if effort in ("low", "medium", "high") else {}
        switch = self.chat_template_kwargs.get("enable_thinking", effort)
        budget = _EFFORTS.get(str(effort)) if self.reasoning_budget is None else self.reasoning_budget
        common: Json = {
            "messages": tuple(messages),
            "reasoning": None if switch is None else switch not in (False, "none"),
            "reasoning_budget": None if budget == -1 else budget,
            "template_variables": variables | self.chat_template_kwargs,
            "tool_search": visit.site.settings.tool_search if self.tool_search is None else self.tool_search,
            "withhold": visit.site.settings.withhold if self.withhold is None else self.withhold,
            "drop_history": self.drop_history,
            "scope": visit.scope,
        }
        return mended_request(Request(**common | fields))


def unsupported(option: str) -> RequestError:
    return RequestError(f"This server cannot honour {option}, and ignoring it would change the result. Leave it out.")


def json_form(schema: Any) -> JsonForm:
    """Some clients send a schema as JSON text."""
    try:
        value = from_json(schema) if isinstance(schema, str) else schema
    except ValueError as error:
        raise RequestError(f"The output schema is not valid JSON: {error}.") from None
    if not isinstance(value, dict):
        raise RequestError("The output schema must be a JSON object.")
    return JsonForm(mended(value))


def arguments_text(call: Call) -> str:
    return exact.dumps(call.arguments)


def pieces(text: str) -> list[str]:
    """A finished call's text as deltas. They are few, because some clients parse the whole again after each."""
    size = max(64, len(text) // 16 + 1)
    return [text[start : start + size] for start in range(0, len(text), size)]


def confidence(call: Call) -> Json:
    return {} if call.confidence is None else {"confidence": call.confidence, "confidences": call.confidences}


def extras(reply: Reply) -> Json:
    """What yobu left out or overruled, in fields of its own. Clients pass over fields that they do not know."""
    told = {
        "tools_shown": reply.tools_shown,
        "dropped_messages": reply.dropped_messages,
        "withheld": [call.to_record() for call in reply.withheld],
        "cut_off": reply.cut_off,
    }
    return {name: value for name, value in told.items() if value}


def logprob_entries(tokens: Iterable[Token], visit: Visit) -> list[Json]:
    """Tokens as OpenAI and Ollama list them, without the one that ends the turn."""

    def entry(spelling: bytes, logprob: float | None) -> Json:
        floored = None if logprob is None else max(logprob, -9999.0)  # JSON has no -inf
        return {"token": spelling.decode(errors="replace"), "logprob": floored, "bytes": list(spelling)}

    ends = visit.site.model.format.vocabulary.ends
    return [
        entry(token.bytes, token.logprob) | {"top_logprobs": [entry(*other) for other in token.alternatives]}
        for token in tokens
        if token.id not in ends
    ]
