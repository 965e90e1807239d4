"""What the operator decides about a server."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Settings:
    names: tuple[str, ...] = ()  # what clients see the model called; by default its own name
    keys: tuple[str, ...] = field(default=(), repr=False)
    allowed_hosts: tuple[str, ...] = ()  # besides addresses and this machine's own names; "*" allows any
    allowed_origins: tuple[str, ...] = ()  # besides the server's own; "*" allows any
    root_path: str = ""  # a prefix that a proxy may leave on the paths
    seed: int | None = None  # for requests that give none
    tool_search: bool = True  # for requests that do not say
    withhold: bool = True  # likewise
    keep_alive: float = 5.0  # seconds of silence before a stream gets a keep-alive
    patience: float = 60.0  # seconds that a client may take to send a request, or go without reading its reply
