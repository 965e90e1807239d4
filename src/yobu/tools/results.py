"""What a tool returned, as JSON."""

import json
from typing import Any

from pydantic_core import to_json


def jsonable(value: Any) -> Any:
    """The nearest JSON to any value. What has none becomes the text that Python would print."""
    if isinstance(value, str):
        return value.encode(errors="replace").decode()  # file names can hold lone surrogates
    try:
        return json.loads(to_json(value, fallback=_plain, inf_nan_mode="strings"))
    except Exception:  # cycles, binary data, and whatever the value's own methods raise
        return _printed(value)


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else _printed(value)


def _printed(value: Any) -> Any:
    try:
        return jsonable(str(value))
    except Exception:
        return f"<{type(value).__name__}>"
