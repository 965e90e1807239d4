"""Function calling for local language models."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

# ONNX Runtime reads this once, at its import; its API switch would come too late.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"

if TYPE_CHECKING:
    from yobu.errors import BusyError as BusyError
    from yobu.errors import ContextOverflowError as ContextOverflowError
    from yobu.errors import GenerationError as GenerationError
    from yobu.errors import LimitError as LimitError
    from yobu.errors import LoadError as LoadError
    from yobu.errors import RequestError as RequestError
    from yobu.errors import ToolError as ToolError
    from yobu.errors import YobuError as YobuError
    from yobu.events import ArgumentDelta as ArgumentDelta
    from yobu.events import CallEnd as CallEnd
    from yobu.events import CallStart as CallStart
    from yobu.events import Done as Done
    from yobu.events import Event as Event
    from yobu.events import Reasoning as Reasoning
    from yobu.events import Reply as Reply
    from yobu.events import Start as Start
    from yobu.events import Text as Text
    from yobu.events import Token as Token
    from yobu.events import Tokens as Tokens
    from yobu.events import Usage as Usage
    from yobu.loading import load as load
    from yobu.messages import Call as Call
    from yobu.messages import Withheld as Withheld
    from yobu.model import Model as Model
    from yobu.options import Options as Options
    from yobu.tools.execution import Outcome as Outcome
    from yobu.tools.functions import Tool as Tool
    from yobu.tools.functions import tool as tool
    from yobu.tools.loop import Result as Result
    from yobu.tools.mcp import MCPTools as MCPTools

# Imported on first use, so that `import yobu` and `yobu --help` stay instant.
_EXPORTS = {
    "errors": "BusyError ContextOverflowError GenerationError LimitError LoadError RequestError ToolError YobuError",
    "events": "ArgumentDelta CallEnd CallStart Done Event Reasoning Reply Start Text Token Tokens Usage",
    "loading": "load",
    "messages": "Call Withheld",
    "model": "Model",
    "options": "Options",
    "tools.execution": "Outcome",
    "tools.functions": "Tool tool",
    "tools.loop": "Result",
    "tools.mcp": "MCPTools",
}
_HOMES = {name: home for home, names in _EXPORTS.items() for name in names.split()}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'yobu' has no attribute {name!r}")
    return getattr(import_module(f"yobu.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
