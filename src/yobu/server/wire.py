"""Bytes to JSON and back."""

import asyncio
import codecs
from collections.abc import Iterable
from typing import Any

from pydantic_core import from_json, to_json
from starlette.requests import Request
from starlette.responses import Response

from yobu import exact, limits
from yobu.errors import LimitError, RequestError
from yobu.server.exchange import Frame, WireProtocol
from yobu.server.failure import Failure

# Legal inside JSON strings, but clients that read with `str.splitlines` would end a frame there.
_LINE_BREAKS = [(character.encode(), b"\\u%04x" % ord(character)) for character in "\x85\u2028\u2029"]


async def read_body(request: Request, patience: float) -> bytes:
    body = bytearray()
    try:
        limits.check("request body bytes", int(request.headers.get("content-length", 0)))
        async with asyncio.timeout(patience):
            async for piece in request.stream():
                body += piece
                limits.check("request body bytes", len(body))
    except LimitError as error:
        raise Failure(413, str(error), "request_too_large") from None
    except TimeoutError:
        raise Failure(408, f"The request's body did not arrive within {patience:g} seconds.") from None
    return bytes(body)


def parse(body: bytes) -> Any:
    """Whatever the Content-Type says: `curl -d` calls JSON a form."""
    limits.check("request body commas and brackets", sum(map(body.count, b",[{")))  # reading costs by the value
    try:
        return from_json(body.removeprefix(codecs.BOM_UTF8), allow_inf_nan=False)
    except ValueError as error:
        if "recursion limit" in str(error):
            depth = limits.LIMITS["request body nesting"]
            raise LimitError(f"Past the limit on request body nesting: more than {depth} levels.") from None
        raise RequestError(f"The body is not valid JSON in UTF-8: {error}.") from None


def dump(value: Any) -> bytes:
    packed = exact.with_digits(lambda plain: to_json(plain, inf_nan_mode="null").decode(), value).encode()
    if not packed.isascii():
        for literal, escaped in _LINE_BREAKS:
            packed = packed.replace(literal, escaped)
    return packed


def dump_frames(frames: Iterable[Frame], framing: str) -> bytes:
    return b"".join(_dump_frame(frame, framing) for frame in frames)


def _dump_frame(frame: Frame, framing: str) -> bytes:
    if isinstance(frame, bytes):
        return frame
    if framing == "ndjson":
        return dump(frame) + b"\n"
    name = b"event: %s\n" % frame["type"].encode() if framing == "named sse" else b""
    return b"%sdata: %s\n\n" % (name, dump(frame))


def json_response(value: Any, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    return Response(dump(value), status, headers, "application/json")


def error_response(failure: Failure, protocol: WireProtocol) -> Response:
    status, body = protocol.error(failure)
    return json_response(body, status, failure.headers)
