"""The `yobu` command. Each subcommand's module is imported only when it is used, so that `--help` is instant."""

import os
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING

from yobu.errors import YobuError

if TYPE_CHECKING:
    from cyclopts import App

_COMMANDS = {
    "ask": "Answer one question, calling tools as needed.",
    "chat": "Hold a conversation, calling tools as needed.",
    "extract": "Turn documents into JSON Lines of one schema.",
    "serve": "Serve a model over the OpenAI, Anthropic, Ollama and TGI protocols.",
    "eval": "Measure how often a model calls the right tool with the right arguments.",
    "inspect": "Show a model's format, the exact prompt and the grammar.",
}


def _version() -> str:
    from importlib.metadata import version

    return version("yobu")


def make_app() -> "App":
    from cyclopts import App, Parameter  # here, so that Ctrl-C during the import is quiet too

    app = App(
        name="yobu",
        help="Function calling for local language models.",
        version=_version,
        help_format="plaintext",
        default_parameter=Parameter(negative_iterable=()),
        result_action="return_int_as_exit_code_else_zero",
    )
    for place, (name, summary) in enumerate(_COMMANDS.items()):
        app.command(f"yobu.cli.{name}:{name}", name=name, help=summary, sort_key=place)
    return app


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command and return its exit status."""
    try:
        return int(make_app()(arguments))
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python complains again as it exits
        return 141
    except (YobuError, OSError) as error:
        from yobu.cli.terminal import note

        note(f"yobu: {error}", "red")
        return 1
