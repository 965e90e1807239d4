"""One request's way through the server: read the body, translate it, take the turn, and send its events."""

import asyncio
import inspect
import time
from collections.abc import Iterable
from contextlib import aclosing
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

from starlette.datastructures import Headers
from starlette.requests import ClientDisconnect, Request
from starlette.types import Receive, Scope, Send

from yobu.events import Done
from yobu.server import wire
from yobu.server.exchange import Endpoint, Exchange, Frame, Site, Visit, WireProtocol
from yobu.server.failure import Failure, as_failure
from yobu.server.monitor import Tally

SKIPPED_HEADER = "X-Yobu-Skipped"
_LARGE_BODY = 256 * 1024  # from here on, translating would hold up the other streams


@dataclass(frozen=True)
class Handler:
    """An endpoint as an ASGI application."""

    site: Site
    protocol: WireProtocol
    endpoint: Endpoint

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        visit = Visit(self.site, scope["yobu.scope"], scope["path_params"])
        try:
            answer = await self._answer(visit, Request(scope, receive))
        except ClientDisconnect:
            return
        except Exception as error:
            await wire.error_response(as_failure(error), self.protocol)(scope, receive, send)
            return
        if isinstance(answer, Exchange):
            await Relay(answer, visit, self.protocol, scope, receive, send).run()
        else:
            await wire.json_response(answer, headers=_skipped(visit))(scope, receive, send)

    async def _answer(self, visit: Visit, request: Request) -> Any:
        body_type, answer = self.endpoint.body, self.endpoint.answer
        if body_type is None:
            return answer(visit)
        raw = await wire.read_body(request, self.site.settings.patience)

        def translate() -> Any:
            return answer(visit, body_type.model_validate(wire.parse(raw)))

        result = await asyncio.to_thread(translate) if len(raw) > _LARGE_BODY else translate()
        return await result if inspect.isawaitable(result) else result


@dataclass
class Relay:
    """Runs a turn for as long as its client is there."""

    exchange: Exchange
    visit: Visit
    protocol: WireProtocol
    scope: Scope
    receive: Receive
    send: Send
    opened: bool = False
    writing: bool = False
    last_write: float = 0.0

    async def run(self) -> None:
        settings = self.visit.site.settings
        turn = asyncio.create_task(self._take_turn())
        gone = asyncio.create_task(self._disconnection())
        try:
            while not (
                await asyncio.wait((turn, gone), timeout=settings.keep_alive / 2, return_when="FIRST_COMPLETED")
            )[0]:
                silence = time.monotonic() - self.last_write
                if self.writing and silence > settings.patience:
                    break
                if self.opened and not self.writing and silence > settings.keep_alive / 2:
                    await asyncio.wait_for(self._write([self.exchange.keep_alive()]), settings.patience)
        except TimeoutError:
            pass  # the client has stopped reading
        finally:
            gone.cancel()
            turn.cancel()
            await asyncio.wait([turn])
        if not turn.cancelled():
            turn.result()

    async def _take_turn(self) -> None:
        exchange = self.exchange
        tally: Tally = self.scope["yobu.tally"]
        try:
            # Mistakes and a full queue are raised before the first event, so they still get their status.
            async with aclosing(self.visit.site.model.respond(exchange.request)) as events:
                async for event in events:
                    tally.see(event)
                    frames = list(exchange.encode(event))
                    if exchange.stream:
                        await self._write(frames, last=isinstance(event, Done))
                    elif isinstance(event, Done):
                        whole = wire.json_response(exchange.whole(event.reply), headers=_skipped(self.visit))
                        await whole(self.scope, self.receive, self.send)
        except Exception as error:
            await self._fail(as_failure(error))

    async def _fail(self, failure: Failure) -> None:
        if self.opened or (self.exchange.stream and self.exchange.streams(failure)):
            await self._write(self.exchange.abort(failure, self.protocol.error(failure)[1]), last=True)
            self.scope["yobu.tally"].status = failure.status
        else:
            await wire.error_response(failure, self.protocol)(self.scope, self.receive, self.send)

    async def _write(self, frames: Iterable[Frame], last: bool = False) -> None:
        body = wire.dump_frames(frames, self.exchange.framing)
        if not self.opened:
            self.opened, self.last_write = True, time.monotonic()
            media = "application/x-ndjson" if self.exchange.framing == "ndjson" else "text/event-stream; charset=utf-8"
            unbuffered = {"Content-Type": media, "Cache-Control": "no-cache", "X-Accel-Buffering": "no"}
            headers = Headers(unbuffered | _skipped(self.visit))
            await self.send({"type": "http.response.start", "status": 200, "headers": headers.raw})
        if body or last:
            self.writing, self.last_write = True, time.monotonic()
            await self.send({"type": "http.response.body", "body": body, "more_body": not last})
            self.writing = False

    async def _disconnection(self) -> None:
        while (await self.receive())["type"] != "http.disconnect":
            pass


def _skipped(visit: Visit) -> dict[str, str]:
    """The names are the client's own text, so they are escaped, and cut to a size that every client reads."""
    names = list(dict.fromkeys(visit.skipped))
    listed = [quote(name[:100], safe=":")[:100] or "(empty)" for name in names[:30]]
    more = [f"+{len(names) - len(listed)}"] if len(names) > len(listed) else []
    return {SKIPPED_HEADER: ", ".join(listed + more)} if names else {}
