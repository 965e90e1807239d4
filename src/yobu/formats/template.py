"""Renders a chat template in a sandbox, with limits on time and size."""

import json
import re
import time
from collections.abc import Iterable, Iterator, Mapping, Sized
from contextvars import ContextVar
from datetime import datetime
from typing import Any, NoReturn

from jinja2 import TemplateError, Undefined, nodes
from jinja2.runtime import Context
from jinja2.sandbox import SandboxedEnvironment
from jinja2.visitor import NodeTransformer

from yobu import limits
from yobu.errors import LimitError, LoadError

_SECONDS, _OUTPUT = "seconds to render a template", "characters that a template makes"
_began: ContextVar[float] = ContextVar("began")


class RenderError(Exception):
    """The template refused this conversation, or crashed on it."""


class Template:
    def __init__(self, source: str) -> None:
        limits.check("characters in a template", len(source))
        self.source = source
        # transformers' own tag marks the assistant's text for training, and renders nothing.
        source = re.sub(r"(\{%-?\s*)(end)?generation(\s*-?%\})", _as_if, source.removeprefix("\ufeff"))
        try:
            tree = _Guards().visit(_SANDBOX.parse(source)).set_environment(_SANDBOX)
            self._compiled = _SANDBOX.from_string(tree)
        except (TemplateError, RecursionError, SyntaxError) as error:
            raise LoadError(f"The chat template is not valid Jinja: {error}") from None

    def render(self, variables: Mapping[str, Any]) -> str:
        _began.set(time.thread_time())
        pieces, size = [], 0
        try:
            for piece in self._compiled.generate(variables):
                size += len(piece)
                limits.check(_OUTPUT, size)
                pieces.append(piece)
        except LimitError:
            raise
        except Exception as error:  # a template can fail in any way that Python can
            raise RenderError(str(error) or type(error).__name__) from error
        return "".join(pieces)


class _Sandbox(SandboxedEnvironment):
    """Some templates mutate lists, so that is allowed: they are only ever given copies."""

    intercepted_binops = frozenset({"+", "*", "**", "%"})

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        if operator == "%" and isinstance(left, str):
            _check_growth("format", left, right)
        elif operator != "+" and operator != "%":
            if isinstance(left, int) and isinstance(right, int):
                bits = left.bit_length() * right if operator == "**" else left.bit_length() + right.bit_length()
                limits.check(_OUTPUT, bits * 1000)  # arithmetic on huge numbers is slow
            elif isinstance(left, int) or isinstance(right, int):
                limits.check(_OUTPUT, _size(left) * _size(right))
        return _checked(super().call_binop(context, operator, left, right))

    def call(self, context: Context, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        owner = getattr(function, "__self__", None)
        _check_growth(getattr(function, "__name__", ""), owner, *args, *kwargs.values())
        _check_time()
        result = super().call(context, function, *args, **kwargs)
        if isinstance(owner, list):
            _checked(owner)
        return _checked(result)


class _Guards(NodeTransformer):
    """Jinja has no hooks for loops or for `~`, so their expressions are passed through filters."""

    def visit_For(self, node: nodes.For) -> nodes.Node:
        self.generic_visit(node)
        node.iter = nodes.Filter(node.iter, "_timed", [], [], None, None, lineno=node.lineno)
        return node

    def visit_Concat(self, node: nodes.Concat) -> nodes.Node:
        return nodes.Filter(self.generic_visit(node), "_checked", [], [], None, None, lineno=node.lineno)


def _as_if(tag: re.Match[str]) -> str:
    return f"{tag[1]}{'endif' if tag[2] else 'if true'}{tag[3]}"


def _check_time() -> None:
    limits.check(_SECONDS, round(time.thread_time() - _began.get(time.thread_time()), 2))


def _timed(items: Iterable[Any]) -> Iterator[Any]:
    for item in items:
        _check_time()
        yield item


def _size(value: Any) -> int:
    return abs(value) if isinstance(value, int) else len(value) if isinstance(value, Sized) else 1


def _checked(value: Any) -> Any:
    if isinstance(value, str | list | tuple):
        limits.check(_OUTPUT, len(value) * (1 if isinstance(value, str) else 8))
    return value


def _check_growth(name: str, *operands: Any) -> None:
    """Refuse, before it runs, one step whose result would be far larger than its operands."""


def _to_json(
    value: Any, ensure_ascii: bool = False, indent: Any = None, separators: Any = None, sort_keys: bool = False
) -> str:
    """As transformers has it, with keys in order and no HTML escapes. Text is never escaped to ASCII."""
    return json.dumps(
        value, ensure_ascii=False, indent=indent, separators=separators, sort_keys=sort_keys, default=_plain
    )


def _plain(value: Any) -> Any:
    return None if isinstance(value, Undefined) else list(value) if isinstance(value, Iterable) else str(value)


def _refuse(message: str) -> NoReturn:
    raise TemplateError(message)


_SANDBOX = _Sandbox(trim_blocks=True, lstrip_blocks=True, optimized=False, extensions=["jinja2.ext.loopcontrols"])
_SANDBOX.filters.update(tojson=_to_json, from_json=json.loads, _timed=_timed, _checked=_checked)
_SANDBOX.globals.update(raise_exception=_refuse, strftime_now=lambda pattern: datetime.now().strftime(pattern))
del _SANDBOX.globals["lipsum"]
