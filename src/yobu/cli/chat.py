"""`yobu chat`: the loop, as a conversation."""

# ruff: noqa: B008  (the option groups are frozen)

import sys
from collections.abc import Iterator
from contextlib import redirect_stdout, suppress
from itertools import takewhile
from typing import Annotated

from cyclopts import Parameter

from yobu.cli.options import GenerationOptions, LoopOptions, ModelOptions, ToolOptions
from yobu.cli.terminal import note, reserved_stdout
from yobu.errors import YobuError
from yobu.texts import stdin_lines


def chat(
    model: str | None = None,
    /,
    *,
    drop_history: Annotated[bool, Parameter(negative=())] = False,
    tools: ToolOptions = ToolOptions(),
    loop: LoopOptions = LoopOptions(),
    generation: GenerationOptions = GenerationOptions(),
    loading: ModelOptions = ModelOptions(),
) -> None:
    """Hold a conversation, calling tools as needed.

    Args:
        model: A Hugging Face id, a folder, a .gguf file, REPO:QUANT or a server's URL.
        drop_history: Forget the oldest turns when the conversation outgrows the context.
    """
    from yobu.cli.session import Display, open_tools

    with reserved_stdout() as output, open_tools(tools) as (listed, guarded), loading.load(model) as loaded:
        keywords = tools.keywords() | loop.keywords() | generation.keywords() | {"drop_history": drop_history}
        messages = tools.opening()
        for line in _lines():
            if line == "/clear":
                messages = tools.opening()
                continue
            display = Display(output, guarded=() if loop.yes else guarded)
            asked = [*messages, {"role": "user", "content": line}]
            try:
                result = loaded.run(asked, listed, approve=display.approve, on_event=display.show, **keywords)
            except (KeyboardInterrupt, YobuError) as error:
                if not sys.stdin.isatty():
                    raise
                done = getattr(error, "result", None)
                messages = done.messages if done else messages
                kept = "The calls that ran stay in" if done else "That turn is left out of"
                note(f"\n{str(error) or 'Interrupted.'} {kept} the conversation.", "yellow")
            else:
                display.finish(result)
                messages = result.messages


def _lines() -> Iterator[str]:
    lines = map(str.strip, _typed_lines() if sys.stdin.isatty() else stdin_lines())
    return filter(None, takewhile(lambda line: line != "/exit", lines))


def _typed_lines() -> Iterator[str]:
    with suppress(ImportError):
        import readline  # noqa: F401  (history, and backspace over wide characters)
    note("/clear starts again. Ctrl-C stops a reply. /exit or Ctrl-D leaves.")
    with suppress(EOFError):
        while True:
            with redirect_stdout(sys.__stdout__):  # `input` uses readline only on the original stream
                line = input("> ")
            yield line
