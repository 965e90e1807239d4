"""Function calling for local language models."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

# ONNX Runtime reads this once, at its import; its API switch would come too late.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"

if TYPE_CHECKING:
    from yobu.errors import YobuError as YobuError
    from yobu.events import Reply as Reply
    from yobu.loading import load as load
    from yobu.messages import Call as Call
    from yobu.model import Model as Model

# Imported on first use, so that `import yobu` and `yobu --help` stay instant.
_HOMES = {
    "Call": "messages",
    "Model": "model",
    "Reply": "events",
    "YobuError": "errors",
    "load": "loading",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'yobu' has no attribute {name!r}")
    return getattr(import_module(f"yobu.{_HOMES[name]}"), name)
