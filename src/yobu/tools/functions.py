"""Whatever a user calls a tool, as one value."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

from yobu import exact
from yobu.errors import RequestError
from yobu.request import ToolSpec
from yobu.schema.mending import mended_tool
from yobu.schema.standard import for_other_servers
from yobu.tools.signatures import Signature
from yobu.tools.types import typed_schema


class TypedToolSpec(ToolSpec):
    """Of Python types. Its `parameters` allow all that Pydantic does, in formats that only yobu knows."""

    def to_dict(self) -> dict[str, Any]:
        return ToolSpec(self.name, self.description, for_other_servers(self.parameters)).to_dict()


@dataclass(frozen=True)
class Tool:
    spec: ToolSpec
    invoke: Callable[[dict[str, Any]], Any] | None = None  # takes JSON arguments; may return an awaitable
    needs_approval: bool = False  # it never runs unless someone was asked
    source: Any = field(default=None, compare=False, repr=False)  # the function, type or dict that it was made of


ToolSource: TypeAlias = Tool | Callable[..., Any] | Mapping[str, Any]


def tool(
    source: ToolSource,
    function: Callable[..., Any] | None = None,
    *,
    name: str | None = None,
    description: str | None = None,
    needs_approval: bool = False,
) -> Tool:
    """Make a tool of a function, a Pydantic model, a dataclass or an OpenAI-style dict.

    Lists of tools do this by themselves. Call it to rename a tool, to give a dict the `function` that runs it, or
    to mark a tool that `run` may execute only with an `approve`.
    """
    made = _read(source)
    if needs_approval:
        made = replace(made, needs_approval=True)
    if name or description:
        spec = replace(made.spec, name=name or made.spec.name, description=description or made.spec.description)
        made = replace(made, spec=spec)
    return made if function is None else replace(made, invoke=lambda arguments: function(**arguments))


def read_tools(sources: Iterable[ToolSource] | None) -> list[Tool]:
    if isinstance(sources, str | Mapping) or not isinstance(sources, Iterable | None):
        raise RequestError(f"tools must be a list of tools, not a {type(sources).__name__}.")
    tools = [_read(source) for source in sources or ()]
    if any(each.spec.name == "<lambda>" for each in tools):
        raise RequestError('A lambda needs a name to be a tool: yobu.tool(lambda ..., name="...").')
    return tools


def _read(source: ToolSource) -> Tool:
    if isinstance(source, Tool):
        return replace(source, spec=mended_tool(source.spec))
    if isinstance(source, Mapping):
        return Tool(mended_tool(ToolSpec.from_dict(source)), source=source)
    if not callable(source):
        raise RequestError(f"A tool must be a function, a Pydantic model or a dict, not {source!r}.")
    if not isinstance(source, type):
        signature = Signature(source)
        spec = TypedToolSpec(signature.name, signature.description, signature.schema)
        return Tool(spec, signature.call, source=source)
    typed = typed_schema(source)
    if typed.schema.get("type") != "object":
        raise RequestError(f"{source.__name__} cannot be a tool: it has no named fields to be the arguments.")
    description = typed.schema.pop("description", "")
    spec = TypedToolSpec(source.__name__, description, typed.schema)
    return Tool(spec, lambda values: typed.read(exact.dumps(values)), source=source)
