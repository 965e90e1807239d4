"""A cache that is bounded by the size of what it holds, since one toolset may be a thousand times another."""

import threading
from collections import OrderedDict
from collections.abc import Callable
from typing import Generic, TypeVar

import xxhash

_T = TypeVar("_T")
_OVERHEAD = 500  # bytes that even the smallest entry takes


class Cache(Generic[_T]):
    """Values built from texts. The least recently used go first, and the latest stays however large it is."""

    def __init__(self, max_bytes: int, bytes_per_character: int) -> None:
        """A value's size is estimated from its text's, as Python cannot see into objects built in Rust."""
        self._room, self._bytes_per_character = max_bytes, bytes_per_character
        self._entries: OrderedDict[int, tuple[_T, int]] = OrderedDict()
        self._lock = threading.Lock()

    def peek(self, text: str) -> _T | None:
        entry = self._entries.get(_key(text))
        return entry[0] if entry else None

    def get(self, text: str, build: Callable[[], _T], characters: Callable[[_T], int] | None = None) -> _T:
        """`characters` measures a value that may be much larger than its text."""
        key = _key(text)
        with self._lock:
            if key in self._entries:
                self._entries.move_to_end(key)
                return self._entries[key][0]
        value = build()
        size = _OVERHEAD + self._bytes_per_character * (characters(value) if characters else len(text))
        with self._lock:
            if key not in self._entries:
                self._entries[key] = value, size
                self._room -= size
            while self._room < 0 and len(self._entries) > 1:
                _, (_, freed) = self._entries.popitem(last=False)
                self._room += freed
        return value


def _key(text: str) -> int:
    return xxhash.xxh3_128_intdigest(text.encode(errors="surrogatepass"))
