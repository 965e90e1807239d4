"""A model's chat template, in the Jinja environment that such templates are written for."""

import pickle
import re
from collections.abc import Mapping
from typing import Any

from yobu import limits
from yobu.errors import LimitError, LoadError
from yobu.workers import WorkerPool

SANDBOXES = WorkerPool("yobu.prompt.sandbox", "render a template")
_OUTPUT_LIMIT = "characters that a template makes"


class RenderError(Exception):
    """The template refused this conversation, or crashed on it."""


class Template:
    def __init__(self, source: str) -> None:
        limits.check("characters in a template", len(source))
        self.source = source
        # transformers' own tag marks the assistant's text for training, and renders nothing.
        self._jinja = re.sub(r"(\{%-?\s*)(end)?generation(\s*-?%\})", _as_if, source.removeprefix("\ufeff"))
        try:
            self._run(None)
        except RenderError as error:
            raise LoadError(f"The chat template is not valid Jinja: {error}") from None

    def render(self, variables: Mapping[str, Any]) -> str:
        return self._run(dict(variables))

    def _run(self, variables: dict[str, Any] | None) -> str:
        try:
            pickled = pickle.dumps(variables)
        except (pickle.PicklingError, TypeError, AttributeError) as error:
            raise RenderError(f"its variables must be plain data: {error}") from error
        outcome, text = SANDBOXES.run("render", self._jinja, pickled, limits.LIMITS[_OUTPUT_LIMIT])
        if outcome == "too long":
            raise LimitError(f"Past the limit on {_OUTPUT_LIMIT}: {limits.LIMITS[_OUTPUT_LIMIT]:,}.")
        if outcome == "failed":
            raise RenderError(text)
        return str(text)


def _as_if(tag: re.Match[str]) -> str:
    return f"{tag[1]}{'endif' if tag[2] else 'if true'}{tag[3]}"
