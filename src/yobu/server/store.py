"""What the server remembers between requests, apart from the model's own caches."""

import threading
from collections import OrderedDict
from typing import Any

from pydantic_core import from_json, to_json


class Store:
    """JSON values in memory, kept apart by scope. Those unused for longest make room for new ones."""

    def __init__(self, capacity: int = 64 * 2**20) -> None:
        self._room = capacity
        self._values: OrderedDict[tuple[str, str], bytes] = OrderedDict()
        self._lock = threading.Lock()

    def add(self, scope: str, name: str, value: Any) -> None:
        packed = to_json(value, inf_nan_mode="null")
        with self._lock:
            self._values[scope, name] = packed
            self._room -= len(packed)
            while self._room < 0:
                self._room += len(self._values.popitem(last=False)[1])

    def get(self, scope: str, name: str) -> Any:
        with self._lock:
            if (scope, name) not in self._values:
                return None
            self._values.move_to_end((scope, name))
            packed = self._values[scope, name]
        return from_json(packed)

    def remove(self, scope: str, name: str) -> None:
        with self._lock:
            self._room += len(self._values.pop((scope, name), b""))
