"""Who may ask: the Host, the Origin and the key are checked before a byte of the body is read."""

import hashlib
import ipaddress
import re
from collections.abc import Callable

from starlette.datastructures import Headers
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from yobu.server.failure import Failure
from yobu.server.settings import Settings

_HOST = re.compile(r"(?:\[(?P<address>[0-9a-f:.]+)\]|(?P<name>[\w.-]+?)\.?)(?::\d*)?")
_OWN_NAMES = ("localhost", "host.docker.internal")


class Guard:
    """Sets `yobu.scope`, by which caches are kept apart, on each request that it lets in."""

    def __init__(self, app: ASGIApp, settings: Settings, refuse: Callable[[Failure, Scope], Response]) -> None:
        self._app = app
        self._refuse = refuse
        self._scopes = {_digest(key.encode()) for key in settings.keys}
        self._hosts = {*_OWN_NAMES, *map(str.lower, settings.allowed_hosts)}
        self._origins = set(settings.allowed_origins)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            headers = Headers(scope=scope)
            try:
                self._check_host(headers)
                self._check_origin(headers)
                scope["yobu.scope"] = self._identify(headers) if self._scopes and scope["path"] != "/health" else ""
            except Failure as failure:
                await self._refuse(failure, scope)(scope, receive, send)
                return
        await self._app(scope, receive, send)

    def _check_host(self, headers: Headers) -> None:
        """A web page can point a name of its own at this machine (DNS rebinding). It cannot do so with an address."""
        host = _HOST.fullmatch(headers.get("host", "localhost").lower())
        name = host["address"] or host["name"] if host else ""
        if not (self._hosts & {name, "*"} or name.endswith(".localhost") or _is_address(name)):
            raise Failure(403, f"The Host {headers['host']!r} is not allowed. Add its name to --allowed-hosts.")

    def _check_origin(self, headers: Headers) -> None:
        """CORS alone would only hide the reply from another site's page. The request must not run at all."""
        origin, host = headers.get("origin"), headers.get("host")
        if origin not in (None, f"http://{host}", f"https://{host}") and not self._origins & {origin, "*"}:
            raise Failure(403, f"The Origin {origin!r} is not allowed. Add it to --allowed-origins.")

    def _identify(self, headers: Headers) -> str:
        scheme, _, bearer = headers.get("authorization", "").partition(" ")
        for key in (bearer if scheme.lower() == "bearer" else "", headers.get("x-api-key", "")):
            # Digests are compared, so the time taken tells nothing of a key.
            if (digest := _digest(key.encode("latin-1").strip())) in self._scopes:
                return digest
        message = "The API key is missing or wrong. Send it as 'Authorization: Bearer KEY' or 'x-api-key: KEY'."
        raise Failure(401, message, "invalid_api_key")


def _digest(key: bytes) -> str:
    return hashlib.sha256(key).hexdigest()


def _is_address(name: str) -> bool:
    try:
        ipaddress.ip_address(name)
    except ValueError:
        return False
    return True
