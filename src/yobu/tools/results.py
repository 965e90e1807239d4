"""What a tool returned, as JSON and as text that fits the model's context."""

import json
from collections.abc import Sequence
from typing import Any

from pydantic_core import to_json

from yobu.vocabulary import Vocabulary

# Few tokens are longer than this, so more of a result than this many characters a token need not be tokenised.
_CHARACTERS_PER_TOKEN = 16


def jsonable(value: Any) -> Any:
    """The nearest JSON to any value. What has none becomes the text that Python would print."""
    if isinstance(value, str):
        return value.encode(errors="replace").decode()  # file names can hold lone surrogates
    try:
        return json.loads(to_json(value, fallback=_plain, inf_nan_mode="strings"))
    except Exception:  # cycles, binary data, and whatever the value's own methods raise
        return _printed(value)


def fit(texts: Sequence[str], room: int, vocabulary: Vocabulary) -> list[str]:
    """The texts in `room` tokens. Short ones stay whole; long ones share what is left, and say that they were cut."""
    fitted = list(texts)
    for done, index in enumerate(sorted(range(len(texts)), key=lambda index: len(texts[index]))):
        text, share = texts[index], room // (len(texts) - done)
        head = text[: share * _CHARACTERS_PER_TOKEN]
        tokens = vocabulary.encode_plain(head, False)
        if len(tokens) > share:
            head = vocabulary.decode(tokens[:share]).rstrip("\ufffd")
        if len(head) < len(text):
            fitted[index] = f"{head}\n[Cut off: this is only the first {len(head):,} of {len(text):,} characters.]"
        room -= min(len(tokens), share)
    return fitted


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else _printed(value)


def _printed(value: Any) -> Any:
    try:
        return jsonable(str(value))
    except Exception:
        return f"<{type(value).__name__}>"
