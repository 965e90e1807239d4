"""Jinja's sandbox keeps a template from Python's internals. This adds limits on its time and on what it builds."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import wraps
from typing import Any

from jinja2 import Template, nodes
from jinja2.runtime import Context
from jinja2.sandbox import SandboxedEnvironment
from jinja2.utils import Namespace
from jinja2.visitor import NodeTransformer

from yobu import clock, limits

_SIZE = "characters that a template makes"
_PADDING = {"center", "ljust", "rjust", "zfill", "batch", "slice", "to_bytes", "round"}
_PER_LINE = {"indent", "expandtabs", "wordwrap", "tojson"}
_GROWING = {*_PADDING, *_PER_LINE, "replace", "join", "format"}
_MUTATING = {"append", "extend", "insert", "update", "setdefault"}


class Sandbox(SandboxedEnvironment):
    """Some templates mutate lists, so that is allowed."""

    intercepted_binops = frozenset({"+", "*", "**", "%"})

    def __init__(self, filters: Mapping[str, Callable[..., Any]], functions: Mapping[str, Callable[..., Any]]) -> None:
        super().__init__(trim_blocks=True, lstrip_blocks=True, optimized=False, extensions=["jinja2.ext.loopcontrols"])
        self.filters.update(filters)
        self.filters = {name: _guarded(name, function) for name, function in self.filters.items()}
        self.filters.update(_timed=_timed, _weighed=_weighed, _joined=_joined)
        self.globals.update(functions, namespace=_Namespace)
        del self.globals["lipsum"]
        self.concat = _joined  # type: ignore[method-assign]

    def load(self, source: str) -> Template:
        with clock.timed(clock.RENDERING):  # constant expressions run while compiling
            return self.from_string(_Guards().visit(self.parse(source)).set_environment(self))

    def run(self, template: Template, variables: Mapping[str, Any]) -> str:
        with clock.timed(clock.RENDERING):
            return template.render(variables)

    def getattr(self, obj: Any, attribute: str) -> Any:
        # Templates poll a namespace in their innermost loops, and it holds only what they put there.
        if type(obj) is _Namespace and not attribute.startswith("_"):
            return getattr(obj, attribute) if hasattr(obj, attribute) else self.undefined(obj=obj, name=attribute)
        return super().getattr(obj, attribute)

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        if isinstance(left, int) and isinstance(right, int):
            bits = left.bit_length() * right if operator == "**" else left.bit_length() + right.bit_length()
            limits.check(_SIZE, bits * 1000)  # arithmetic on huge numbers is slow
        elif operator == "*" and (isinstance(left, int) or isinstance(right, int)):
            times, repeated = (left, right) if isinstance(left, int) else (right, left)
            limits.check(_SIZE, times * len(str(repeated)))
        elif operator == "%":
            _check_growth("format", left, list(right) if isinstance(right, tuple) else [right])
        return _weighed(super().call_binop(context, operator, left, right))

    def call(self, context: Context, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        clock.check()
        name = getattr(function, "__name__", "")
        owner = getattr(getattr(function, "__wrapped__", function), "__self__", None)
        if name in _GROWING:
            args = tuple(list(arg) if isinstance(arg, Iterator) else arg for arg in args)
            _check_growth(name, owner, [*args, *kwargs.values()])
        result = super().call(context, function, *args, **kwargs)
        if name in _MUTATING:
            _weighed(owner)
        return _weighed(result) if isinstance(result, str) or function is dict else result


class _Namespace(Namespace):
    def __repr__(self) -> str:
        return "<Namespace>"  # its contents could be nested without end


class _Guards(NodeTransformer):
    """Jinja has no hooks for loops, `~` or literals, so those are passed through filters."""

    def generic_visit(self, node: nodes.Node, *args: Any, **kwargs: Any) -> nodes.Node:
        node = super().generic_visit(node, *args, **kwargs)
        if isinstance(node, nodes.For):
            node.iter = _through("_timed", node.iter)
        elif isinstance(node, nodes.Concat):
            return _through("_joined", nodes.List(node.nodes, lineno=node.lineno))
        elif isinstance(node, nodes.List | nodes.Dict | nodes.Tuple) and getattr(node, "ctx", "load") == "load":
            return _through("_weighed", node)
        return node


def _through(name: str, node: nodes.Node) -> nodes.Filter:
    return nodes.Filter(node, name, [], [], None, None, lineno=node.lineno)


def _guarded(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    given = 1 if hasattr(function, "jinja_pass_arg") else 0  # Jinja passes some filters a context first

    @wraps(function)
    def guarded(*args: Any, **kwargs: Any) -> Any:
        clock.check()
        if name in _GROWING:
            args = tuple(list(arg) if isinstance(arg, Iterator) else arg for arg in args)
            _check_growth(name, args[given], [*args[given + 1 :], *kwargs.values()])
        result = function(*args, **kwargs)
        return _weighed(result) if isinstance(result, str) else result

    return guarded


def _timed(items: Iterable[Any]) -> Iterator[Any]:
    for item in items:
        clock.check()
        yield item


def _joined(pieces: Iterable[Any]) -> str:
    kept, size = [], 0
    for piece in map(str, pieces):
        size += len(piece)
        limits.check(_SIZE, size)
        kept.append(piece)
    return "".join(kept)


def _weighed(value: Any) -> Any:
    """A container counts as its text does, so a list of references to one long string is as large as it prints."""
    if isinstance(value, str):
        limits.check(_SIZE, len(value))
    elif isinstance(value, list | tuple | dict):
        size = 0
        for item in _timed(value.items() if isinstance(value, dict) else value):
            size += len(str(item)) + 1
            limits.check(_SIZE, size)
    return value


def _check_growth(name: str, subject: Any, operands: list[Any]) -> None:
    """Refuse, before it runs, one step whose result would be far larger than what goes into it."""
    if name == "join":
        separator, items = (subject, operands[0]) if isinstance(subject, str) else ("".join(operands[:1]), subject)
        limits.check(_SIZE, len(separator) * len(items))
        return
    widest = max((len(str(o)) if name == "replace" or not isinstance(o, int) else o for o in operands), default=0)
    if name in _PADDING:
        limits.check(_SIZE, widest)
    elif name == "replace":
        limits.check(_SIZE, str(subject).count(str(operands[0])) * widest)
    elif name == "format":
        widths = [int(width) for width in re.findall(r"[%:][^\d\s]{0,3}(\d{1,18})", str(subject))]
        limits.check(_SIZE, sum(widths) + len(re.findall("[%{]", str(subject))) * widest)
    elif widest > 16:
        limits.check(_SIZE, len(str(subject)) * widest)
