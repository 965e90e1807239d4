"""A model's chat template, in the Jinja environment that such templates are written for."""

import re
from collections.abc import Mapping
from typing import Any

from yobu import limits
from yobu.errors import LoadError
from yobu.prompt.worker import RenderError, render

__all__ = ["RenderError", "Template"]


class Template:
    def __init__(self, source: str) -> None:
        limits.check("characters in a template", len(source))
        self.source = source
        # transformers' own tag marks the assistant's text for training, and renders nothing.
        self._jinja = re.sub(r"(\{%-?\s*)(end)?generation(\s*-?%\})", _as_if, source.removeprefix("\ufeff"))
        try:
            render(self._jinja, None)
        except RenderError as error:
            raise LoadError(f"The chat template is not valid Jinja: {error}") from None

    def render(self, variables: Mapping[str, Any]) -> str:
        return render(self._jinja, dict(variables))


def _as_if(tag: re.Match[str]) -> str:
    return f"{tag[1]}{'endif' if tag[2] else 'if true'}{tag[3]}"
