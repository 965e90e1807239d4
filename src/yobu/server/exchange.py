"""The seam between HTTP and a protocol. A protocol only translates: it sees no socket, and runs no model."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal, TypeAlias

from pydantic import BaseModel

from yobu.events import Event, Reply
from yobu.model import Model
from yobu.request import Request
from yobu.server.failure import Failure
from yobu.server.settings import Settings
from yobu.server.store import Store

Json: TypeAlias = dict[str, Any]
Frame: TypeAlias = Json | bytes  # bytes go out as they are


@dataclass(frozen=True)
class Site:
    """What all requests share."""

    model: Model
    settings: Settings
    store: Store = field(default_factory=Store)
    started: int = field(default_factory=lambda: int(time.time()))

    @property
    def names(self) -> tuple[str, ...]:
        return self.settings.names or (self.model.name,)

    def name(self, asked: str) -> str:
        """There is one model, and it answers to any name. The reply says truly which one answered."""
        return asked if asked in self.names or asked.removesuffix(":latest") in self.names else self.names[0]


@dataclass(frozen=True)
class Visit:
    """One request, but for its body."""

    site: Site
    scope: str  # stands for the API key
    path: Mapping[str, str]  # the route's parameters
    skipped: list[str] = field(default_factory=list)  # fields and tools without effect, for the reply's header


class Exchange(ABC):
    """One turn in one protocol. The constructor translates the body; `encode` then sees every event, in order.

    Calls are encoded at `CallEnd` only. Clients act on whatever part of a call they were sent, even if it is cut off.
    """

    framing: ClassVar[Literal["sse", "named sse", "ndjson"]] = "sse"
    request: Request
    stream: bool

    @abstractmethod
    def encode(self, event: Event) -> Iterable[Frame]:
        """The frames that a stream carries for this event."""

    @abstractmethod
    def whole(self, reply: Reply) -> Any:
        """The body of a reply that is not streamed, after the last event."""

    def keep_alive(self) -> Frame:
        return b": keep-alive\n\n"

    def abort(self, failure: Failure, error: Json) -> Iterable[Frame]:
        """The frames that end a stream which has failed. `error` is what a whole reply would have been."""
        return [error]

    def streams(self, failure: Failure) -> bool:
        """Whether clients expect this failure inside a stream, though it is known before the stream opens."""
        return False


@dataclass(frozen=True)
class Endpoint:
    method: Literal["GET", "POST", "DELETE"]
    path: str
    answer: Callable[..., Any]  # (visit) or (visit, body) -> an Exchange, or JSON; it may be async
    body: type[BaseModel] | None = None


@dataclass(frozen=True)
class WireProtocol:
    endpoints: Sequence[Endpoint]
    error: Callable[[Failure], tuple[int, Json]]  # the status and the body
    prefix: str | None = None  # unknown paths under this get errors of this shape, too
