"""The keyword options that the model's methods share, and the Request that they make."""

import difflib
import re
from collections.abc import Mapping, Sequence
from dataclasses import fields
from typing import Any, TypedDict

from yobu.errors import RequestError
from yobu.request import Form, GrammarForm, JsonForm, RegexForm, Request, Sampling, read_tool_choice
from yobu.tools.functions import Tool, tool
from yobu.tools.types import typed_schema


class Options(TypedDict, total=False):
    """None always means the default."""

    tool_choice: Any  # "auto", "none", "required", a tool, its name, or one of OpenAI's objects
    parallel_tool_calls: bool | None
    tool_search: bool | None
    withhold: bool | None
    schema: Any  # a JSON Schema or a type
    grammar: Any  # GBNF, Lark, or anything that `regex` or `schema` takes
    regex: str | re.Pattern[str] | None
    reasoning: bool | None
    reasoning_budget: int | None
    template_variables: Mapping[str, Any] | None
    drop_history: bool | None
    scope: str | None
    max_tokens: int | None
    temperature: float | None
    top_p: float | None
    top_k: int | None
    min_p: float | None
    repetition_penalty: float | None
    presence_penalty: float | None
    frequency_penalty: float | None
    seed: int | None
    stop: str | Sequence[str] | None
    logit_bias: Mapping[int, float] | None
    logprobs: int | None


_RULE = re.compile(r"^[ \t]*(?:%|[?!]?[\w-]+(?:\[.*\])?[ \t]*[:=])", re.MULTILINE)
_INLINE_FLAGS = {re.IGNORECASE: "(?i)", re.DOTALL: "(?s)", re.VERBOSE: "(?x)"}


def make_request(options: Options, tools: Sequence[Tool] = (), **given: Any) -> Request:
    """`given` holds the Request's own fields: the messages or the raw prompt."""
    for name in options.keys() - Options.__optional_keys__:
        near = difflib.get_close_matches(name, Options.__optional_keys__, n=1)
        raise RequestError(f"Unknown option {name!r}." + (f" Did you mean {near[0]!r}?" if near else ""))
    values: dict[str, Any] = {name: value for name, value in options.items() if value is not None}
    forms = [_read_form(name, values.pop(name)) for name in ("schema", "grammar", "regex") if name in values]
    if len(forms) > 1:
        raise RequestError("Give only one of an output schema, a grammar and a regular expression.")
    values["form"] = forms[0] if forms else None
    for name, read in _READERS.items():
        if name in values:
            values[name] = read(values[name])
    choice = values.pop("tool_choice", None)
    values["choice"], values["allowed"] = read_tool_choice(
        tool(choice).spec.to_dict() if callable(choice) or isinstance(choice, Tool) else choice
    )
    values["parallel"] = values.pop("parallel_tool_calls", True)
    sampling = Sampling(**{each.name: values.pop(each.name) for each in fields(Sampling) if each.name in values})
    return Request(tools=tuple(each.spec for each in tools), sampling=sampling, **values, **given)


def _read_form(option: str, source: Any) -> Form:
    match _kind_of(source) if option == "grammar" else option:
        case "grammar":
            return GrammarForm(source)
        case "regex":
            return RegexForm(_regex(source))
    return JsonForm(typed_schema(source).schema)


def _kind_of(grammar: Any) -> str:
    if isinstance(grammar, str):
        return "grammar" if _RULE.search(grammar) else "regex"
    return "regex" if isinstance(grammar, re.Pattern) else "schema"


def _regex(regex: str | re.Pattern[str]) -> str:
    if isinstance(regex, str):
        return regex
    return "".join(inline for flag, inline in _INLINE_FLAGS.items() if regex.flags & flag) + regex.pattern


_READERS: dict[str, Any] = {
    "stop": lambda stop: (stop,) if isinstance(stop, str) else tuple(stop),
    "logit_bias": lambda biases: tuple((int(token), bias) for token, bias in biases.items()),
}
