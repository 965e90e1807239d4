"""Scripted replies and inputs for the tests of the library and the command."""

import asyncio
import io
import json

import yobu
from yobu.testing import scripted_model


def calls(*pairs):
    """One reply that makes these (name, arguments) calls."""
    texts = (json.dumps({"name": name, "arguments": arguments}, ensure_ascii=False) for name, arguments in pairs)
    return "\n".join(f"<tool_call>\n{text}\n</tool_call>" for text in texts)


def call(name, /, **arguments):
    return calls((name, arguments))


def piped(content):
    """Stands in for standard input."""
    return io.TextIOWrapper(io.BytesIO(content))


def asked_for(monkeypatch):
    """Makes a model that extracts each document's own text. Gives the list of those that it was asked for."""
    asked = []

    async def extract(self, messages, into, **options):
        text = messages[-1]["content"]
        asked.append(text)
        while text == "slow" and "last" not in asked:
            await asyncio.sleep(0.001)
        return {"said": text}

    monkeypatch.setattr(yobu.Model, "aextract", extract)
    monkeypatch.setattr(yobu, "load", lambda *arguments, **keywords: scripted_model())
    return asked
