"""`yobu ask`: the whole loop, once."""

# ruff: noqa: B008  (the option groups are frozen)

import sys
from dataclasses import asdict
from typing import Annotated

from cyclopts import Parameter

from yobu.cli.options import NO_MODEL, GenerationOptions, LoopOptions, ModelOptions, ToolOptions
from yobu.cli.terminal import reserved_stdout
from yobu.errors import RequestError
from yobu.printable import json_line
from yobu.texts import read_argument, read_stdin


def ask(
    model: str | None = None,
    question: str | None = None,
    /,
    *,
    json: Annotated[bool, Parameter(negative=())] = False,
    tools: ToolOptions = ToolOptions(),
    loop: LoopOptions = LoopOptions(),
    generation: GenerationOptions = GenerationOptions(),
    loading: ModelOptions = ModelOptions(),
) -> None:
    """Answer one question, calling tools as needed.

    Args:
        model: A Hugging Face id, a folder, a .gguf file, REPO:QUANT or a server's URL.
        question: The question. Without it, standard input is read.
        json: Print the text, the calls with their results, and the usage as one JSON object.
    """
    from yobu.cli.session import Display, open_tools

    if not model:
        raise RequestError(NO_MODEL)
    if question is None and not sys.stdin.isatty():
        question = read_stdin()
    question = read_argument(question or "", "The question")
    if not question.strip():
        hint = 'Give a model and a question: yobu ask MODEL "QUESTION".'
        raise RequestError(f"{hint}\n{NO_MODEL}" if " " in model or not model.isascii() else hint)
    with reserved_stdout() as output, open_tools(tools) as (listed, guarded), loading.load(model) as loaded:
        display = Display(None if json else output, guarded=() if loop.yes else guarded)
        messages = [*tools.opening(), {"role": "user", "content": question}]
        keywords = tools.keywords() | loop.keywords() | generation.keywords()
        result = loaded.run(messages, listed, approve=display.approve, on_event=display.show, **keywords)
        display.finish(result)
        if json:
            calls = [{"name": c.name, "arguments": c.arguments, "result": c.data} for c in result.calls]
            summary = {"text": result.text, "calls": calls, "usage": asdict(result.usage), "finish": result.finish}
            summary["withheld"] = [call.to_record() for call in result.withheld]
            print(json_line(summary), file=output)
