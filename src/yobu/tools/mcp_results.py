"""An MCP result as what the model is shown: its text and its data, with nothing said twice."""

import json
from contextlib import suppress
from typing import Any

from yobu.errors import ToolError


def read_result(result: Any) -> Any:
    """Raises ToolError for a result that reports a failure."""
    texts, data = list(map(_block_text, result.content)), result.structured_content
    if data is not None and not texts and not result.is_error:
        return data
    if data is not None and not _repeats(texts, data):
        texts.append(json.dumps(data, ensure_ascii=False))
    if result.is_error:
        raise ToolError("\n".join(texts) or "The tool failed and did not say why.")
    return "\n".join(texts)


def _repeats(texts: list[str], data: Any) -> bool:
    """Most servers send their data as text too: whole, or out of its wrapper, or a list's items one by one."""
    values = list(map(_parsed, texts))
    forms = [data, *data.values()] if isinstance(data, dict) and len(data) == 1 else [data]
    return any(form in (texts, values) or form in texts or form in values for form in forms)


def _parsed(text: str) -> Any:
    with suppress(ValueError, RecursionError):
        return json.loads(text)
    return text


def _block_text(block: Any) -> str:
    held = getattr(block, "resource", block)
    if hasattr(held, "text"):
        return str(held.text)
    return f"[{block.type}: {getattr(held, 'uri', 'left out, as only text can be read')}]"
