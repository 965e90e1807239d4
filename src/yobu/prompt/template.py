"""A model's chat template, in the Jinja environment that such templates are written for."""

import json
import re
from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Any, NoReturn

from jinja2 import TemplateError, Undefined

from yobu import limits
from yobu.errors import LimitError, LoadError
from yobu.prompt.sandbox import Sandbox


class RenderError(Exception):
    """The template refused this conversation, or crashed on it."""


class Template:
    def __init__(self, source: str) -> None:
        limits.check("characters in a template", len(source))
        self.source = source
        # transformers' own tag marks the assistant's text for training, and renders nothing.
        source = re.sub(r"(\{%-?\s*)(end)?generation(\s*-?%\})", _as_if, source.removeprefix("\ufeff"))
        try:
            self._compiled = _SANDBOX.load(source)
        except (TemplateError, RecursionError, SyntaxError) as error:
            raise LoadError(f"The chat template is not valid Jinja: {error}") from None

    def render(self, variables: Mapping[str, Any]) -> str:
        try:
            return _SANDBOX.run(self._compiled, variables)
        except LimitError:
            raise
        except Exception as error:  # a template can fail in any way that Python can
            raise RenderError(str(error) or type(error).__name__) from error


def _as_if(tag: re.Match[str]) -> str:
    return f"{tag[1]}{'endif' if tag[2] else 'if true'}{tag[3]}"


def _to_json(
    value: Any, ensure_ascii: bool = False, indent: Any = None, separators: Any = None, sort_keys: bool = False
) -> str:
    """As transformers has it, with keys in order and no HTML escapes. Text is never escaped to ASCII."""
    options = {"indent": indent, "separators": separators, "sort_keys": sort_keys}
    return json.dumps(value, ensure_ascii=False, default=_plain, **options)


def _plain(value: Any) -> Any:
    return None if isinstance(value, Undefined) else list(value) if isinstance(value, Iterable) else str(value)


def _refuse(message: str) -> NoReturn:
    raise TemplateError(message)


_SANDBOX = Sandbox(
    filters={"tojson": _to_json, "from_json": json.loads},
    functions={"raise_exception": _refuse, "strftime_now": lambda pattern: datetime.now().strftime(pattern)},
)
