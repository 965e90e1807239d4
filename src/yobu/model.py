"""The public object."""

import json
from collections.abc import AsyncGenerator, Iterable
from contextlib import aclosing
from dataclasses import fields
from typing import Any, Self, TypedDict, Unpack

from yobu import bridge
from yobu.errors import GenerationError, RequestError
from yobu.events import Done, Event, Reply
from yobu.formats import Format
from yobu.generator import Generator
from yobu.messages import Messages, read_messages
from yobu.request import Request, Sampling, Schema, read_tool_choice
from yobu.turn import take_turn


class Model:
    """A loaded model. Each method has an async twin whose name starts with `a`; threads may share one model."""

    def __init__(self, name: str, format: Format, generator: Generator) -> None:
        self.name = name
        self.format = format
        self.generator = generator

    def respond(self, request: Request) -> AsyncGenerator[Event, None]:
        """The events of one turn. Every other method, and every protocol of the server, comes through here."""
        return take_turn(request, self.format, self.generator)

    def close(self) -> None:
        self.generator.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
