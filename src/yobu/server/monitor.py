"""One log line for each request, and Prometheus metrics. Neither ever holds a request's content."""

import logging
import time
from dataclasses import dataclass, field
from urllib.parse import quote

from prometheus_client import (
    CONTENT_TYPE_PLAIN_0_0_4,
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    ProcessCollector,
    generate_latest,
)
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from yobu.events import Done, Event, Reply, Start

log = logging.getLogger("yobu.server")
_SECONDS = (0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300)
_CLIENT_GONE = 499  # as nginx logs it


@dataclass
class Tally:
    """What is known of one request so far."""

    started: float = field(default_factory=time.monotonic)
    status: int = 0
    answered: bool = False
    first_token: float | None = None
    reply: Reply | None = None

    def see(self, event: Event) -> None:
        if self.first_token is None and not isinstance(event, Start):
            self.first_token = time.monotonic() - self.started
        if isinstance(event, Done):
            self.reply = event.reply


class Metrics:
    def __init__(self) -> None:
        registry = self._registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.active = Gauge("yobu_requests_active", "POST requests being answered or queued.", registry=registry)
        self._requests = Counter("yobu_requests", "Requests ended.", ["route", "status"], registry=registry)
        self._tokens = Counter("yobu_tokens", "Tokens of finished turns.", ["kind"], registry=registry)
        self._calls = Counter("yobu_tool_calls", "Calls delivered.", registry=registry)
        self._turn = Histogram("yobu_turn_seconds", "Time to the end of a turn.", buckets=_SECONDS, registry=registry)
        self._first = Histogram(
            "yobu_first_token_seconds", "Time to the first token.", buckets=_SECONDS, registry=registry
        )

    def record(self, route: str, tally: Tally, seconds: float) -> None:
        self._requests.labels(route, tally.status).inc()
        if reply := tally.reply:
            for kind, count in vars(reply.usage).items():
                self._tokens.labels(kind.removesuffix("_tokens")).inc(count)
            self._calls.inc(len(reply.calls))
            self._turn.observe(seconds)
            self._first.observe(tally.first_token or 0)

    async def page(self, request: Request) -> Response:
        return Response(generate_latest(self._registry), media_type=CONTENT_TYPE_PLAIN_0_0_4)


@dataclass(frozen=True)
class Monitor:
    app: ASGIApp
    metrics: Metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self.app(scope, receive, send)
            return
        tally = scope["yobu.tally"] = Tally()

        async def watch(message: Message) -> None:
            tally.status = message.get("status", tally.status)
            await send(message)
            tally.answered = message["type"] == "http.response.body" and not message.get("more_body")

        posted = scope["method"] == "POST"
        self.metrics.active.inc(posted)
        try:
            await self.app(scope, receive, watch)
        finally:
            self.metrics.active.dec(posted)
            tally.status = tally.status if tally.answered else _CLIENT_GONE
            seconds = time.monotonic() - tally.started
            # The route's pattern, not the path: a label must not take values that clients choose.
            route = getattr(scope.get("route"), "path", "other")
            self.metrics.record(route, tally, seconds)
            polled = route in ("/health", "/metrics") and tally.status == 200
            log.log(logging.DEBUG if polled else logging.INFO, _line(scope, tally, seconds))


def _line(scope: Scope, tally: Tally, seconds: float) -> str:
    line = f"{scope['method'][:10]} {quote(scope['path'][:100], safe='/:')} {tally.status} {seconds * 1000:.0f}ms"
    if reply := tally.reply:
        usage = reply.usage
        line += f" first_token={(tally.first_token or 0) * 1000:.0f}ms prompt={usage.prompt_tokens}"
        line += f" cached={usage.cached_tokens} completion={usage.completion_tokens}"
        line += f" calls={len(reply.calls)} finish={reply.finish}"
    return line
