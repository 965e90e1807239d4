"""Renders templates. Only worker processes import this.

Jinja's sandbox keeps a template from Python's internals, but not from running for ever or filling the memory.
"""

import json
import pickle
from collections.abc import Iterable
from datetime import datetime
from functools import lru_cache
from typing import Any, NoReturn

from jinja2 import Template, TemplateError, Undefined
from jinja2.sandbox import SandboxedEnvironment
from jinja2.utils import Namespace

from yobu import exact


class _Environment(SandboxedEnvironment):
    """As transformers has it, except that lists may be changed, as some templates do."""

    def __init__(self) -> None:
        super().__init__(trim_blocks=True, lstrip_blocks=True, optimized=False, extensions=["jinja2.ext.loopcontrols"])
        self.filters.update(tojson=_to_json, from_json=json.loads)
        self.globals.update(raise_exception=_refuse, strftime_now=lambda pattern: datetime.now().strftime(pattern))

    def getattr(self, obj: Any, attribute: str) -> Any:
        # Templates poll a namespace in their innermost loops, and it holds only what they put there.
        if type(obj) is Namespace and not attribute.startswith("_"):
            return getattr(obj, attribute) if hasattr(obj, attribute) else self.undefined(obj=obj, name=attribute)
        return super().getattr(obj, attribute)


def _to_json(
    value: Any, ensure_ascii: bool = False, indent: Any = None, separators: Any = None, sort_keys: bool = False
) -> str:
    """As transformers has it, with keys in order and no HTML escapes. Text is never escaped to ASCII."""
    options = {"indent": indent, "separators": separators, "sort_keys": sort_keys}
    return exact.dumps(value, default=_plain, **options)


def _plain(value: Any) -> Any:
    return None if isinstance(value, Undefined) else list(value) if isinstance(value, Iterable) else str(value)


def _refuse(message: str) -> NoReturn:
    raise TemplateError(message)


@lru_cache(32)
def _compiled(source: str) -> Template:
    return _Environment().from_string(source)


def render(source: str, pickled_variables: bytes, most_characters: int) -> tuple[str, str]:
    """The outcome and its text. With None for its variables, the template is only compiled."""
    try:
        template, variables = _compiled(source), pickle.loads(pickled_variables)
        pieces, size = [], 0
        for piece in () if variables is None else template.generate(variables):
            pieces.append(piece)
            size += len(piece)
            if size > most_characters:
                return "too long", ""
        return "rendered", "".join(pieces)
    except MemoryError:
        raise
    except Exception as error:  # a template can fail in any way that Python can
        return "failed", str(error)[:2000] or type(error).__name__
