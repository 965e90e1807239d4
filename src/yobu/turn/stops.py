"""What ends a reply early: a stop string, or a model that is stuck in a loop."""

_WINDOW = 1024  # tokens


def is_runaway(pieces: list[str]) -> bool:
    """Whether the last thousand tokens only repeat a few. Left alone, that would fill the whole context."""
    if len(pieces) < _WINDOW or len(pieces) % 128:
        return False
    tail = pieces[-_WINDOW:]
    return any(tail[period:] == tail[:-period] for period in range(1, _WINDOW // 4))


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
