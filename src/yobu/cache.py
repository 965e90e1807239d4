"""A small cache for values whose key is not all that is needed to build them."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable, Sequence
from typing import Generic, TypeVar

from yobu.request import ToolSpec
from yobu.schema.validation import about_tool, schema_text

_T = TypeVar("_T")
_SIZE = 16


class Recent(Generic[_T]):
    def __init__(self) -> None:
        self._values: OrderedDict[Hashable, _T] = OrderedDict()
        self._lock = threading.Lock()

    def get(self, key: Hashable, build: Callable[[], _T]) -> _T:
        with self._lock:
            value = self._values.pop(key, None)
        if value is None:
            value = build()
        with self._lock:
            self._values[key] = value
            if len(self._values) > _SIZE:
                self._values.popitem(last=False)
        return value


def tools_key(tools: Sequence[ToolSpec]) -> Hashable:
    key = []
    for tool in tools:
        with about_tool(tool.name):
            key.append((tool.name, tool.description, schema_text(tool.parameters)))
    return tuple(key)
