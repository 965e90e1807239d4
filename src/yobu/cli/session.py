"""What `ask`, `chat` and `inspect` share: opening the tools, and showing a run as it happens."""

import signal
import sys
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from getpass import getpass
from typing import TextIO

from yobu.cli.options import ToolOptions
from yobu.cli.terminal import note
from yobu.errors import RequestError
from yobu.events import Done, Event, Reasoning, Text
from yobu.messages import Call, Withheld
from yobu.options import make_request
from yobu.printable import json_line, printable
from yobu.tools.execution import Outcome
from yobu.tools.files import load_tools
from yobu.tools.functions import Tool
from yobu.tools.loop import Result

_PREVIEW = 300
_ENDINGS = {
    "max_steps": "The step limit was reached, so the model had to answer.",
    "repeats": "The model kept repeating a call, so it had to answer.",
}


@contextmanager
def open_tools(options: ToolOptions) -> Iterator[tuple[list[Tool], set[str]]]:
    """All the tools, and the names of those to ask about: the marked ones, and those of MCP servers."""
    with ExitStack() as stack:
        own = [tool for path in options.tools for tool in load_tools(path)]
        served: list[Tool] = []
        if options.mcp:
            from yobu.tools.mcp import MCPTools

            stack.enter_context(_unwinding_on_sigterm())
            taken = [tool.spec.name for tool in own]
            ask = _ask_unseen if sys.stdin.isatty() else None
            served = stack.enter_context(MCPTools(options.mcp, timeout=options.mcp_timeout, taken=taken, ask=ask))
        make_request(options.keywords(), own + served, raw_prompt="")  # mistakes show before a long download does
        yield own + served, {tool.spec.name for tool in own + served if tool.needs_approval or tool in served}


def _ask_unseen(question: str) -> str:
    try:
        return getpass(f"{printable(question)}: ")
    except EOFError:
        raise RequestError(f"Nothing was typed for {question!r}.") from None


@contextmanager
def _unwinding_on_sigterm() -> Iterator[None]:
    """MCP servers have process groups of their own, so they would outlive a plain kill of this one."""

    class Terminated(BaseException):
        pass

    def unwind(*arguments: object) -> None:
        raise Terminated

    before = signal.signal(signal.SIGTERM, unwind)
    try:
        yield
    except Terminated:
        sys.exit(128 + signal.SIGTERM)
    finally:
        signal.signal(signal.SIGTERM, before)


class Display:
    """The answer goes to `output`, if there is one. Calls, results and reasoning go to standard error."""

    def __init__(self, output: TextIO | None, guarded: Collection[str]) -> None:
        self._output = output
        self._guarded = guarded
        self._open_line: str | None = None

    def approve(self, call: Call) -> bool:
        note(f"→ {_shown(call)}", "cyan")
        if call.name not in self._guarded:
            return True
        if not sys.stdin.isatty():
            raise RequestError(
                f"{call.name} needs approval, and there is no terminal to ask on. Pass --yes to allow it."
            )
        note("  Run it? [y/N] ", "bold", end="")
        return sys.stdin.readline().strip().lower() in ("y", "yes")

    def show(self, event: Event | Outcome) -> None:
        match event:
            case Text(text) if self._output:
                self._begin("text")
                print(printable(text), end="", file=self._output, flush=True)
            case Reasoning(text):
                self._begin("reasoning")
                note(text, end="")
            case Done(reply):
                self._begin(None)
                if reply.dropped_messages:
                    note(f"The {reply.dropped_messages} oldest messages did not fit, and were left out.")
                if reply.cut_off:
                    note(f"The reply was cut off. {reply.cut_off}", "yellow")
            case Withheld():
                self._begin(None)
                note(f"Withheld: {_shown(event)}. {event.reason}", "yellow")
            case Outcome():
                text = event.text
                more = f"… ({len(text):,} characters)" if len(text) > _PREVIEW else ""
                note(f"← {' '.join(text[:_PREVIEW].split())}{more}", "red" if event.error else "dim")

    def finish(self, result: Result) -> None:
        if ending := _ENDINGS.get(result.finish):
            note(ending, "yellow")

    def _begin(self, line: str | None) -> None:
        if self._open_line not in (None, line):
            print(file=self._output if self._open_line == "text" else sys.stderr, flush=True)
        self._open_line = line


def _shown(call: Call) -> str:
    arguments = ", ".join(f"{json_line(name)[1:-1]}={json_line(value)}" for name, value in call.arguments.items())
    return f"{call.name}({arguments})"
