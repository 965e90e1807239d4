"""Every error that yobu raises on purpose. The message names the cause and is fit to show to a user."""

from typing import Any


class YobuError(Exception):
    """The root of the tree."""

    result: Any = None  # from `run`, once a tool has run: the Result so far


class LoadError(YobuError):
    """A model cannot be found, fetched, converted or run here."""


class RequestError(YobuError):
    """The caller's input is wrong: a message, tool, schema, grammar, option or file."""


class LimitError(RequestError):
    """The input is past one of the stated limits."""


class ContextOverflowError(RequestError):
    """The prompt leaves the model no room to answer."""

    def __init__(self, prompt_tokens: int, context: int) -> None:
        super().__init__(
            f"This model's maximum context length is {context} tokens, but the prompt has {prompt_tokens} tokens."
        )
        self.prompt_tokens = prompt_tokens
        self.context = context


class BusyError(YobuError):
    """The queue is full. The same request may succeed later."""


class GenerationError(YobuError):
    """The engine failed, or the model could not write a valid reply."""


class ToolError(YobuError):
    """A call failed, or was not run. The model is shown the message as it is."""
