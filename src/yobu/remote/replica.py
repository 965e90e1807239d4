"""HTTP to one running copy of an upstream. Everything here runs on yobu's background loop."""

import asyncio
import json
import math
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import aiohttp
from yarl import URL

from yobu.errors import GenerationError, LoadError

_CONNECT_SECONDS = 5
_LONGEST_LINE = 1 << 23  # llama-server repeats the whole prompt in its last event
_OVERLOADED = (429, 502, 503, 504)


class UnreachableError(GenerationError):
    """The replica did not answer, or stopped answering. Another may."""


class OverloadedError(UnreachableError):
    """The replica is up, but takes no more work just now."""


class RefusedError(GenerationError):
    """The replica answered with an error, as any other would."""

    def __init__(self, url: str, status: int, body: Any) -> None:
        detail = body.get("error", body) if isinstance(body, dict) else body
        self.reason = str(detail.get("message", detail) if isinstance(detail, dict) else detail)[:500]
        self.status = status
        advice = " Check --upstream-key." if status in (401, 403) else ""
        super().__init__(f"The upstream at {url} answered {status}: {self.reason.rstrip('.')}.{advice}")


class Replica:
    def __init__(self, url: str, key: str | None) -> None:
        try:
            address = URL(url)
            self.url = str(address.origin()) + address.path.rstrip("/").removesuffix("/v1")  # fit to show
        except ValueError as error:
            raise LoadError(f"{url} is not a valid URL: {error}.") from None
        if address.user or address.password or address.query:
            raise LoadError(f"An upstream's URL can have no password or query. For {self.url}, use --upstream-key.")
        if key and not (key.isascii() and key.isprintable()):
            raise LoadError("The upstream's key has a line break or another character that no key has.")
        self.model = address.fragment  # chooses among a server's models
        self.is_local = address.host in ("127.0.0.1", "localhost", "::1")
        self.healthy = False
        self.load = 0  # requests in progress
        self._deadlines: set[asyncio.Timeout] = set()
        self._headers = {"Authorization": f"Bearer {key}"} if key else {}
        self._session: aiohttp.ClientSession | None = None

    async def ask(self, path: str, body: Any = None, seconds: float | None = 60) -> Any:
        """GET, or with a body POST, and read the whole answer."""
        async with self._request(path, body, seconds) as response:
            return _read(await response.read())

    async def stream(self, path: str, body: Any) -> AsyncGenerator[dict[str, Any], None]:
        """The objects in a stream of server-sent events or JSON lines. Closing this hangs up, and so cancels."""
        async with self._request(path, body, None) as response:
            async for line in response.content:
                if (line := line.removeprefix(b"data:").removeprefix(b"error:").strip()).startswith(b"{"):
                    event = json.loads(line)
                    if "error" in event or "message" in event:
                        raise RefusedError(self.url, 500, event)
                    yield event

    def give_up(self) -> None:
        """Fail whatever is still waiting for this replica: one that has hung never closes its connections."""
        for deadline in self._deadlines:
            if not deadline.expired():
                deadline.reschedule(-math.inf)

    async def close(self) -> None:
        self.give_up()
        if self._session:
            await self._session.close()

    @asynccontextmanager
    async def _request(self, path: str, body: Any, seconds: float | None) -> AsyncIterator[aiohttp.ClientResponse]:
        self._session = self._session or aiohttp.ClientSession(
            headers=self._headers,
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=4),  # the upstreams hang up after 5 s
            timeout=aiohttp.ClientTimeout(sock_connect=_CONNECT_SECONDS),
            cookie_jar=aiohttp.DummyCookieJar(),
            read_bufsize=_LONGEST_LINE,
        )
        if self._session.closed:
            raise GenerationError("The model is closed.")
        deadline = asyncio.timeout(seconds)
        try:
            async with deadline:
                self._deadlines.add(deadline)
                method = "GET" if body is None else "POST"
                # A redirect is not followed, so that neither prompts nor the key can go to another host.
                async with self._session.request(method, self.url + path, json=body, allow_redirects=False) as response:
                    if response.status in _OVERLOADED:
                        raise OverloadedError(f"The upstream at {self.url} is not ready, or is overloaded.")
                    if response.status != 200:
                        raise RefusedError(self.url, response.status, _read(await response.read()))
                    yield response
        except (aiohttp.ClientError, OSError, json.JSONDecodeError) as error:
            cause = getattr(error, "strerror", None) or str(error) or "it does not answer"
            raise UnreachableError(f"The upstream at {self.url} cannot be reached: {cause}.") from error
        finally:
            self._deadlines.discard(deadline)


def _read(body: bytes) -> Any:
    try:
        return json.loads(body)
    except ValueError:
        return body.decode(errors="replace")
