"""The socket, and the process's life around it."""

import asyncio
import ipaddress
import logging
import os
import socket
import ssl
import sys
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Self

import uvicorn
from uvicorn.protocols.http.h11_impl import H11Protocol

from yobu.errors import RequestError
from yobu.model import Model
from yobu.server.app import create_app
from yobu.server.settings import Settings


class Listener:
    """Takes the port at once, so that a mistake is reported before a model is loaded. It accepts only in `serve`."""

    def __init__(
        self, host: str, port: int, settings: Settings, certfile: Path | None = None, keyfile: Path | None = None
    ) -> None:
        self._tls = _load_certificate(certfile, keyfile) if certfile or keyfile else None
        if not all(key and key == key.strip() and key.isprintable() for key in settings.keys):
            raise RequestError("An API key cannot be empty, or have spaces at its ends or control characters.")
        if not 0 <= port <= 65535:
            raise RequestError(f"The port must be between 0 and 65535, not {port}.")
        try:
            found = socket.getaddrinfo(host or "0.0.0.0", port, type=socket.SOCK_STREAM)
            family, kind, protocol, _, address = min(found, key=lambda entry: entry[0] != socket.AF_INET)
            private = ipaddress.ip_address(address[0]).is_loopback
            if not private and not settings.keys:
                raise RequestError(f"Other machines can reach {host or address[0]}, so it needs a key: give --api-key.")
            self._socket = socket.socket(family, kind, protocol)
            if os.name == "posix":  # on Windows it would let another process take the port
                self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            if hasattr(socket, "TCP_USER_TIMEOUT"):  # the kernel drops a client that has stopped reading, or vanished
                self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, int(settings.patience * 1000))
            self._socket.bind(address)
        except (OSError, UnicodeError) as error:
            raise RequestError(f"Cannot listen on {host}, port {port}: {error}.") from None
        # A public server goes by names that it cannot know, and its key keeps rebinding pages out.
        hosts = (host, *settings.allowed_hosts) if private or settings.allowed_hosts else ("*",)
        self.settings = replace(settings, allowed_hosts=hosts)
        self.port: int = self._socket.getsockname()[1]
        self._host = f"[{address[0]}]" if family == socket.AF_INET6 else address[0]

    def serve(self, model: Model, drain: int) -> None:
        """Answer until SIGTERM or Ctrl-C, then give the running requests `drain` seconds to finish."""
        tls = self._tls
        _allow_many_connections()
        config = uvicorn.Config(
            create_app(model, self.settings),
            http=_impatient(self.settings.patience),
            lifespan="off",
            ws="none",
            log_config=None,
            log_level="warning",
            access_log=False,
            server_header=False,
            timeout_keep_alive=int(self.settings.patience) + 1,  # so that it is clients who close idle connections
            timeout_graceful_shutdown=drain,
            ssl_context_factory=(lambda *_: tls) if tls else None,
        )
        self._socket.listen(config.backlog)
        url = f"{'https' if tls else 'http'}://{self._host}:{self.port}"
        logging.getLogger("yobu.server").info("Serving %s at %s (open it for the playground)", model.name, url)
        uvicorn.Server(config).run([self._socket])

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._socket.close()


def _impatient(patience: float) -> type[H11Protocol]:
    """Uvicorn waits for ever for a request's headers. This closes a connection that is so long without a request."""

    class Impatient(H11Protocol):
        def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
            super().connection_made(transport)
            self._timer = self.loop.call_later(patience, self._check, None)

        def connection_lost(self, exc: Exception | None) -> None:
            super().connection_lost(exc)
            self._timer.cancel()

        def on_response_complete(self) -> None:
            self._timer.cancel()
            self._timer = self.loop.call_later(patience, self._check, self.cycle)
            super().on_response_complete()

        def _check(self, last_request: object) -> None:
            if self.cycle is last_request:
                self.transport.close()

    return Impatient


def _allow_many_connections() -> None:
    """A process may start with room for only 256 open files."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        with suppress(ValueError, OSError):
            if 0 <= soft < 8192:
                resource.setrlimit(resource.RLIMIT_NOFILE, (min(8192, hard) if hard > 0 else 8192, hard))


def _load_certificate(certfile: Path | None, keyfile: Path | None) -> ssl.SSLContext:
    if certfile is None:
        raise RequestError("--ssl-keyfile needs --ssl-certfile.")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    try:
        context.load_cert_chain(certfile, keyfile)
    except OSError as error:
        raise RequestError(f"Cannot use the certificate {certfile} and its key: {error}") from None
    return context
