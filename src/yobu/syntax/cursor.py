"""Text that arrives in pieces, for readers written as if it were all there.

A reader is a generator that yields when it needs more text. It never looks back and looks ahead only by a marker's
length, so reading takes linear time and cannot depend on where the pieces were cut.
"""

import re
from collections.abc import Callable, Generator
from typing import TypeAlias, TypeVar

_T = TypeVar("_T")
Reading: TypeAlias = Generator[None, None, _T]
Emit: TypeAlias = Callable[[str], object]

_SPACES = re.compile(r"[ \t\r\n]*")
_WIDEST_GAP = 64


class MalformedError(Exception):
    """The text is not what the syntax asks for, or it ends too soon."""


class Cursor:
    def __init__(self, text: str = "", *, ended: bool = False) -> None:
        self.ended = ended
        self._text = text
        self._at = 0
        self._mark = 0
        self._marked: list[str] = []

    @property
    def exhausted(self) -> bool:
        return self.ended and self._at == len(self._text)

    def feed(self, text: str) -> None:
        self._marked.append(self._text[self._mark : self._at])
        self._text = self._text[self._at :] + text
        self._at = self._mark = 0

    def mark(self) -> None:
        self._mark, self._marked = self._at, []

    def since_mark(self) -> str:
        return "".join(self._marked) + self._text[self._mark : self._at]

    def peek(self, ahead: int = 0) -> Reading[str]:
        """A coming character, or "" past the end."""
        while self._at + ahead >= len(self._text) and not self.ended:
            yield
        return self._text[self._at + ahead : self._at + ahead + 1]

    def next(self) -> Reading[str]:
        if not (character := (yield from self.peek())):
            raise MalformedError
        self._at += 1
        return character

    def take(self, text: str) -> Reading[bool]:
        """Pass `text` if exactly that comes next."""
        for ahead, character in enumerate(text):
            if (yield from self.peek(ahead)) != character:
                return False
        self._at += len(text)
        return True

    def accept(self, markup: str) -> Reading[bool]:
        """Pass `markup` if it comes next, however it is spaced."""
        ahead = 0
        for character in re.sub(r"[ \n]", "", markup):
            limit = ahead + _WIDEST_GAP
            while (found := (yield from self.peek(ahead))) in (" ", "\t", "\r", "\n") and ahead < limit:
                ahead += 1
            if found != character:
                return False
            ahead += 1
        self._at += ahead
        return True

    def expect(self, markup: str) -> Reading[None]:
        if markup.strip():
            yield from self.spaces()
            if not (yield from self.accept(markup)):
                raise MalformedError

    def stream(self, run: re.Pattern[str], emit: Emit) -> Reading[None]:
        """Pass a run of one class of characters, such as `[a-z]*`."""
        while True:
            if (match := run.match(self._text, self._at)) and match[0]:
                self._at = match.end()
                emit(match[0])
            if self._at < len(self._text) or self.ended:
                return
            yield

    def span(self, run: re.Pattern[str]) -> Reading[str]:
        pieces: list[str] = []
        yield from self.stream(run, pieces.append)
        return "".join(pieces)

    def spaces(self) -> Reading[str]:
        return self.span(_SPACES)

    def until(self, markers: tuple[str, ...], emit: Emit) -> Reading[str]:
        """Pass the text before the first marker, and the marker. Returns which it was, or "" at the end."""
        pattern = re.compile("|".join(map(re.escape, markers)) or "(?!)")
        while True:
            match = pattern.search(self._text, self._at)
            end = match.start() if match else len(self._text) - self._undecided(markers)
            if end > self._at:
                emit(self._text[self._at : end])
            self._at = match.end() if match else end
            if match or self.ended:
                return match[0] if match else ""
            yield

    def _undecided(self, markers: tuple[str, ...]) -> int:
        """How many of the last characters may yet turn out to begin a marker."""
        if self.ended:
            return 0
        sizes = (
            size for marker in markers for size in range(1, len(marker)) if self._text.endswith(marker[:size], self._at)
        )
        return max(sizes, default=0)


def read_all(reading: Reading[_T]) -> _T:
    """The result of a reader whose cursor has ended."""
    try:
        next(reading)
    except StopIteration as stop:
        result: _T = stop.value
        return result
    raise MalformedError
