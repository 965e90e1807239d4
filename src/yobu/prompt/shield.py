"""Keeps users' text from becoming control tokens on its way through a template."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from yobu.messages import Call
from yobu.vocabulary import Vocabulary

# Two printable characters that no one writes, so that they pass through `tojson` and `repr` unchanged.
_WEDGE, _ESCAPE = "\U0001d0f4", "\U0001d0f5"
_SURROGATE = re.compile("[\ud800-\udfff]")


class Shield:
    """Drives wedges into anything that is spelled like a marker. They come out after the prompt is split at markers."""

    def __init__(self, vocabulary: Vocabulary, markers: Iterable[str] = ()) -> None:
        self._patterns = [vocabulary.control_pattern, *(re.compile(re.escape(marker)) for marker in markers)]

    def hide(self, value: Any) -> Any:
        """A copy of a text or JSON value, with every string in it made safe."""
        if isinstance(value, str):
            if not value.isascii():
                value = _SURROGATE.sub("\ufffd", value).replace(_ESCAPE, _ESCAPE + "0").replace(_WEDGE, _ESCAPE + "1")
            for pattern in self._patterns:
                value = pattern.sub(lambda marker: _WEDGE.join(marker[0]) + _WEDGE, value)
            return value
        if isinstance(value, Mapping):
            return {self.hide(key): self.hide(item) for key, item in value.items()}
        if isinstance(value, Call):
            return Call(self.hide(value.name), self.hide(value.arguments), value.id)
        return [self.hide(item) for item in value] if isinstance(value, list | tuple) else value


def restore(text: str) -> str:
    return text.replace(_WEDGE, "").replace(_ESCAPE + "1", _WEDGE).replace(_ESCAPE + "0", _ESCAPE)
