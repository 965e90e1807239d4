"""What OpenAI's three protocols share: errors, output formats, kinds of tool, and the list of models."""

# ruff: noqa: RUF012 - Pydantic copies defaults

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from yobu import limits
from yobu.errors import RequestError
from yobu.events import Usage
from yobu.messages import Call
from yobu.request import Choice, Form, GrammarForm, JsonForm, RegexForm, ToolSpec, read_tool_choice
from yobu.server.exchange import Json, Visit
from yobu.server.failure import Failure
from yobu.server.protocols.common import ANY_OBJECT, Body, Items, SamplingBody, arguments_text, json_form

DONE = b"data: [DONE]\n\n"
FINISH_REASONS = {
    "stop": "stop",
    "stop_text": "stop",
    "calls": "tool_calls",
    "repeats": "tool_calls",
    "length": "length",
}


def error(failure: Failure) -> tuple[int, Json]:
    kind = (
        "server_error"
        if failure.status >= 500
        else "rate_limit_error"
        if failure.status == 429
        else "invalid_request_error"
    )
    return failure.status, {"error": {"message": failure.message, "type": kind, "param": None, "code": failure.code}}


def usage(used: Usage) -> Json:
    return {
        "prompt_tokens": used.prompt_tokens,
        "completion_tokens": used.completion_tokens,
        "total_tokens": used.prompt_tokens + used.completion_tokens,
        "prompt_tokens_details": {"cached_tokens": used.cached_tokens},
        "completion_tokens_details": {"reasoning_tokens": used.reasoning_tokens},
    }


def list_models(visit: Visit) -> Json:
    # `has_more` is for Anthropic's clients. Codex reads `models`, a catalogue of its own.
    data = [_model(visit, name) for name in visit.site.names]
    return {"object": "list", "data": data, "has_more": False, "models": []}


def show_model(visit: Visit) -> Json:
    return _model(visit, visit.site.name(visit.path["name"]))


def _model(visit: Visit, name: str) -> Json:
    site = visit.site
    model = {"id": name, "object": "model", "created": site.started, "owned_by": "yobu"}
    return model | {"type": "model", "display_name": name, "max_model_len": site.model.generator.context}


def read_format(wanted: Json | None) -> JsonForm | None:
    """The form of a `response_format` or a `text.format`."""
    match wanted:
        case None | {"type": "text"}:
            return None
        case {"json_schema": {"schema": dict(schema)}} | {"schema": dict(schema)}:
            return json_form(schema)
        case {"type": "json_object"}:
            return ANY_OBJECT
    raise RequestError("The output format must be of type text, json_object, or json_schema with a schema.")


class StreamOptions(Body):
    include_usage: bool = False


class CompletionBody(SamplingBody):
    """The fields of both chat and plain completions, with llama.cpp's and vLLM's ways to constrain the text."""

    stream: bool = False
    stream_options: StreamOptions = StreamOptions()
    max_tokens: int | None = None
    max_completion_tokens: int | None = None
    n_predict: int | None = None
    response_format: Json | None = None
    grammar: str = ""
    json_schema: Json | None = None
    structured_outputs: Json = {}
    guided_json: Json | str | None = None
    guided_regex: str | None = None
    guided_grammar: str | None = None
    guided_choice: Items[str] | None = None

    @property
    def limit(self) -> int | None:
        return next((n for n in (self.max_completion_tokens, self.max_tokens, self.n_predict) if n is not None), None)

    def form(self) -> Form | None:
        given = [
            ("json", read_format(self.response_format)),
            ("json", self.json_schema),
            ("grammar", self.grammar or None),
            *((kind, getattr(self, f"guided_{kind}")) for kind in ("json", "regex", "grammar", "choice")),
            *self.structured_outputs.items(),
        ]
        match [(kind, value) for kind, value in given if value is not None and value is not False]:
            case []:
                return None
            case [("json", JsonForm() as form)]:
                return form
            case [("json", dict() | str() as schema)]:
                return json_form(schema)
            case [("json_object", True)]:
                return ANY_OBJECT
            case [("regex", str(pattern))]:
                return RegexForm(pattern)
            case [("grammar", str(source))]:
                return GrammarForm(source)
            case [("choice", [_, *_] as choices)] if all(isinstance(choice, str) for choice in choices):
                return RegexForm("|".join("".join(map(_literal, choice)) for choice in choices))
            case [(kind, _)]:
                raise RequestError(f"This server cannot honour structured_outputs.{kind} as it was given.")
            case several:
                raise RequestError(
                    f"Give only one constraint on the output, not {' and '.join(k for k, _ in several)}."
                )


def _literal(character: str) -> str:
    return character if character.isalnum() else f"\\x{{{ord(character):x}}}"


@dataclass
class Toolset:
    """A request's tools as plain functions, and the way back from their calls to the client's own kinds of tool."""

    specs: list[ToolSpec] = field(default_factory=list)
    custom: set[str] = field(default_factory=set)  # tools that take free text
    origins: dict[str, Json] = field(default_factory=dict)  # the name and namespace that a flattened name stands for

    def add(self, tools: Iterable[Any], visit: Visit, namespace: str = "", about: str = "") -> None:
        limits.check("tool namespace characters", len(namespace))
        for tool in tools:
            limits.check("tools", len(self.specs))
            match tool:
                case {"type": "namespace", "name": str(name), "tools": list(members)} if not namespace:
                    self.add(members, visit, name, str(tool.get("description") or ""))
                    continue
                case {"type": "custom"}:
                    spec = _custom_spec(tool.get("custom", tool), visit)
                case {"type": str(kind)} if kind not in ("function", "namespace"):
                    visit.skipped.append(f"tool:{kind}")  # a hosted tool: only its own vendor can run it
                    continue
                case dict():
                    spec = ToolSpec.from_dict(tool)
                case _:
                    raise RequestError("Each tool must be an object.")
            if namespace:
                origin = {"name": spec.name, "namespace": namespace}
                spec = replace(spec, name=flat_name(origin), description=f"{about} {spec.description}".strip())
                about = ""  # the namespace's own description is said once
                self.origins[spec.name] = origin
            if tool.get("type") == "custom":
                self.custom.add(spec.name)
            self.specs.append(spec)

    def fields(self, tool_choice: Any) -> Json:
        """The `Request` fields for these tools."""
        choice, allowed = _read_choice(tool_choice)
        return {"tools": tuple(self.specs), "choice": choice, "allowed": allowed}

    def text(self, call: Call) -> str:
        """A function's arguments, or a custom tool's input."""
        return call.arguments["input"] if call.name in self.custom else arguments_text(call)


def flat_name(item: Mapping[str, Any]) -> str:
    name, namespace = item.get("name"), item.get("namespace")
    if not isinstance(name, str):
        raise RequestError("A tool or a call has no name.")
    return f"{str(namespace).removesuffix('__')}__{name}" if namespace else name


def _read_choice(tool_choice: Any) -> tuple[Choice, tuple[str, ...] | None]:
    def flatten(tool: Any) -> Any:
        return {"name": flat_name(tool)} if isinstance(tool, dict) and tool.get("namespace") else tool

    match tool_choice:
        case "any":  # Mistral's clients
            return "required", None
        case {"tools": list(tools)}:  # hosted tools, which have no name, were skipped
            named = [
                flatten(tool) for tool in tools if not isinstance(tool, dict) or tool.keys() - {"type", "server_label"}
            ]
            return read_tool_choice(tool_choice | {"tools": named})
    return read_tool_choice(flatten(tool_choice))


def _custom_spec(tool: Any, visit: Visit) -> ToolSpec:
    """A tool that takes free text, as a function of one string."""
    spec = ToolSpec.from_dict({"function": tool})
    text: Json = {"type": "string"}
    match tool.get("format"):
        case None | {"type": "text"}:
            pass
        case {"grammar": {"syntax": "regex", "definition": str(source)}} | {
            "syntax": "regex",
            "definition": str(source),
        }:
            text["pattern"] = f"^(?:{source})$"
        case {"grammar": {"definition": str(source)}} | {"definition": str(source)}:
            # A grammar cannot be enforced inside a JSON string, and refusing it would shut Codex out.
            text["description"] = f"Must follow this grammar:\n{source}"
            visit.skipped.append(f"grammar:{spec.name}")
        case _:
            raise RequestError(f"The format of tool {spec.name!r} must be text, or a grammar with a definition.")
    schema = {"type": "object", "properties": {"input": text}, "required": ["input"], "additionalProperties": False}
    return replace(spec, parameters=schema)
