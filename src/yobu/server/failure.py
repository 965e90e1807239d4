"""Errors as HTTP sees them. Each protocol gives them its own shape."""

import logging

from pydantic import ValidationError

from yobu.errors import BusyError, ContextOverflowError, RequestError, YobuError

log = logging.getLogger("yobu.server")


class Failure(Exception):
    def __init__(self, status: int, message: str, code: str | None = None) -> None:
        super().__init__(message)
        self.status = status
        self.message = message if len(message) <= 2000 else f"{message[:1500]} ... {message[-400:]}"  # it quotes input
        self.code = code
        self.overflow: ContextOverflowError | None = None

    @property
    def headers(self) -> dict[str, str]:
        return {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "1"}}.get(self.status, {})


def as_failure(error: Exception) -> Failure:
    match error:
        case Failure():
            return error
        case ContextOverflowError():
            failure = Failure(400, str(error), "context_length_exceeded")
            failure.overflow = error
            return failure
        case RequestError():
            return Failure(400, str(error))
        case ValidationError():
            first = error.errors(include_url=False, include_input=False)[0]
            return Failure(400, f"{'.'.join(map(str, first['loc'])) or 'The body'}: {first['msg']}.")
        case BusyError():
            return Failure(429, str(error), "rate_limit_exceeded")
        case YobuError():
            return Failure(500, str(error))
    log.error("A request failed unexpectedly.", exc_info=error)
    return Failure(500, "The server failed unexpectedly; its log has the details.")
