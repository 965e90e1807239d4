"""Scripted replies for the tests of the library and the command."""

import json


def calls(*pairs):
    """One reply that makes these (name, arguments) calls."""
    texts = (json.dumps({"name": name, "arguments": arguments}, ensure_ascii=False) for name, arguments in pairs)
    return "\n".join(f"<tool_call>\n{text}\n</tool_call>" for text in texts)


def call(name, /, **arguments):
    return calls((name, arguments))
