"""What ends a reply early: a stop string, or a model that is stuck in a loop."""

from collections.abc import Sequence

_LEAST_ROUNDS = 3


def goes_in_circles(items: Sequence[object]) -> bool:
    """Whether `items` are nothing but one shorter stretch, again and again."""
    return any(items[period:] == items[:-period] for period in range(1, len(items) // _LEAST_ROUNDS + 1))


class StopFinder:
    """Passes text on, holding back only what could still become a stop string."""

    def __init__(self, stops: tuple[str, ...]) -> None:
        self._stops = [stop for stop in stops if stop]
        self._held = ""
        self.found: str | None = None

    def feed(self, text: str) -> str:
        text = self._held + text
        if hits := [(at + len(stop), at, stop) for stop in self._stops if (at := text.find(stop)) >= 0]:
            _, at, self.found = min(hits)
            self._held = ""
            return text[:at]
        may_begin = (at for at in range(len(text)) if any(stop.startswith(text[at:]) for stop in self._stops))
        cut = next(may_begin, len(text)) if self._stops else len(text)
        self._held = text[cut:]
        return text[:cut]

    def flush(self) -> str:
        held, self._held = self._held, ""
        return held
