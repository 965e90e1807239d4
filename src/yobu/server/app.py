"""The routes, and the layers that a request passes on its way to one."""

from importlib.metadata import version
from typing import Any

from pydantic.json_schema import models_json_schema
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from yobu.model import Model
from yobu.server import playground, wire
from yobu.server.exchange import Json, Site, WireProtocol
from yobu.server.failure import Failure
from yobu.server.guards import Guard
from yobu.server.monitor import Metrics, Monitor
from yobu.server.protocols import anthropic, chat, completions, ollama, responses, tgi
from yobu.server.relay import SKIPPED_HEADER, Handler
from yobu.server.settings import Settings

PROTOCOLS: list[WireProtocol] = [
    module.PROTOCOL for module in (chat, completions, responses, anthropic, ollama, tgi, playground)
]


def create_app(model: Model, settings: Settings = Settings()) -> ASGIApp:  # noqa: B008 - it is frozen
    """The ASGI application that serves `model`."""
    site, metrics = Site(model, settings), Metrics()
    routes = [
        Route(endpoint.path, Handler(site, protocol, endpoint), methods=[endpoint.method])
        for protocol in PROTOCOLS
        for endpoint in protocol.endpoints
    ]
    routes += [
        Route("/health", _health),
        Route("/metrics", metrics.page),
        Route("/openapi.json", _openapi),
        Route("/", _home),
    ]
    app: ASGIApp = Starlette(routes=routes, exception_handlers={HTTPException: _no_route})
    app = Guard(app, settings, _refuse)
    if settings.allowed_origins:  # outside the guard, since a browser's preflight carries no key
        app = CORSMiddleware(
            app,
            settings.allowed_origins,
            ["*"],
            ["*"],
            allow_private_network=True,
            expose_headers=[SKIPPED_HEADER, "Retry-After"],
        )
    app = Monitor(app, metrics)
    return _under(settings.root_path, app) if settings.root_path.strip("/") else app


def _under(root_path: str, app: ASGIApp) -> ASGIApp:
    """Some proxies strip their prefix and some do not, so paths are answered with and without it."""
    prefix = f"/{root_path.strip('/')}/"

    async def strip(scope: Scope, receive: Receive, send: Send) -> None:
        if scope.get("path", "").startswith(prefix):
            scope["path"] = scope["path"][len(prefix) - 1 :]
        await app(scope, receive, send)

    return strip


def _refuse(failure: Failure, scope: Scope) -> Response:
    if failure.status == 401 and scope["path"] == "/" and _wants_page(Request(scope)):
        return playground.page(401, failure.headers)  # the same for every server; it asks for the key
    return wire.error_response(failure, _protocol_of(scope["path"]))


def _protocol_of(path: str) -> WireProtocol:
    for protocol in PROTOCOLS:
        if any(path == endpoint.path for endpoint in protocol.endpoints) or (
            protocol.prefix and path.startswith(protocol.prefix)
        ):
            return protocol
    return chat.PROTOCOL


async def _no_route(request: Request, error: Exception) -> Response:
    assert isinstance(error, HTTPException)
    failure = Failure(error.status_code, f"This server has no route {request.method} {request.scope['path']!r}.")
    response = _refuse(failure, request.scope)
    response.headers.update(error.headers or {})
    return response


def _wants_page(request: Request) -> bool:
    accept = request.headers.get("accept", "*/*")
    return request.method == "GET" and ("text/html" in accept or accept == "*/*")


async def _home(request: Request) -> Response:
    """Browsers get the playground. Ollama's clients look here to see whether their server is up."""
    return playground.page() if _wants_page(request) else Response("Ollama is running", media_type="text/plain")


async def _health(request: Request) -> Response:
    return wire.json_response({"status": "ok"})


async def _openapi(request: Request) -> Response:
    endpoints = [endpoint for protocol in PROTOCOLS for endpoint in protocol.endpoints]
    bodies = dict.fromkeys(endpoint.body for endpoint in endpoints if endpoint.body)
    references, definitions = models_json_schema(
        [(body, "validation") for body in bodies], ref_template="#/components/schemas/{model}"
    )
    paths: dict[str, Json] = {}
    for endpoint in endpoints:
        path = Route(endpoint.path, _health)
        operation: dict[str, Any] = {
            "parameters": [
                {"name": name, "in": "path", "required": True, "schema": {"type": "string"}}
                for name in path.param_convertors
            ],
            "responses": {"default": {"description": "As the protocol defines."}},
        }
        if endpoint.body:
            schema = references[endpoint.body, "validation"]
            operation["requestBody"] = {"required": True, "content": {"application/json": {"schema": schema}}}
        paths.setdefault(path.path_format, {})[endpoint.method.lower()] = operation
    info = {"title": "yobu", "version": version("yobu")}
    return wire.json_response(
        {"openapi": "3.1.0", "info": info, "paths": paths, "components": {"schemas": definitions["$defs"]}}
    )
