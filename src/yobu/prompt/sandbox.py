"""The program that renders templates, in a process of its own. It imports little of yobu's, and so starts quickly.

Jinja's sandbox keeps a template from Python's internals, but not from running for ever or filling the memory: one
call of a built-in can do either. Only a process can be stopped in the middle of one.
"""

import json
import math
import pickle
import sys
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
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


def _render(source: str, variables: Mapping[str, Any] | None, characters: int) -> tuple[str, str]:
    """The outcome and its text. Without variables, the template is only compiled."""
    template = _compiled(source)
    pieces, size = [], 0
    for piece in () if variables is None else template.generate(variables):
        pieces.append(piece)
        size += len(piece)
        if size > characters:
            return "characters", ""
    return "done", "".join(pieces)


def _confine(megabytes: int, milliseconds: int) -> None:
    """yobu watches this process. Where it can, the system refuses memory outright, and ends what yobu left behind."""
    if sys.platform != "win32":
        import resource

        seconds = math.ceil(time.process_time() + milliseconds / 1000) + 1
        for kind, most in (
            (resource.RLIMIT_CORE, 0),
            (resource.RLIMIT_CPU, seconds),
            (resource.RLIMIT_DATA, megabytes << 20),
        ):
            with suppress(ValueError, OSError):  # a stricter limit is in force, or this one is unknown here
                resource.setrlimit(kind, (most, resource.getrlimit(kind)[1]))


def _answer(job: bytes) -> bytes:
    try:
        source, variables, characters, megabytes, milliseconds = pickle.loads(job)
        _confine(megabytes, milliseconds)
        return _reply(*_render(source, variables, characters))
    except MemoryError:
        pass  # even a short reply must wait until the traceback has let go of what was built
    except Exception as error:  # a template can fail in any way that Python can
        return _reply("failed", str(error)[:2000] or type(error).__name__)
    return _reply("megabytes", "")


def _reply(outcome: str, text: str) -> bytes:
    body = text.encode(errors="surrogatepass")
    return f"{outcome} {len(body)}\n".encode() + body


if __name__ == "__main__":
    while size := sys.stdin.buffer.readline():
        sys.stdout.buffer.write(_answer(sys.stdin.buffer.read(int(size))))
        sys.stdout.buffer.flush()
