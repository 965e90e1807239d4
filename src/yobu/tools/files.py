"""Tools, types and JSON from the user's own files."""

import importlib.util
import inspect
import json
import re
import sys
import traceback
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any

import jsonc
from pydantic import BaseModel

from yobu.errors import RequestError
from yobu.texts import SAVE_AS_UTF8, read_text
from yobu.tools.functions import Tool, read_tools
from yobu.tools.types import explain

_SCHEMA_KEYWORDS = {"type", "properties", "items", "enum", "const", "anyOf", "oneOf", "allOf", "$ref", "$schema"}
_CLOSED = re.compile(r'(?:[^"/]+|"(?:\\.|[^"\\\n])*+"|//[^\n]*|/\*.*?\*/|/(?!\*))*+', re.DOTALL)


def read_json(path: Path) -> Any:
    """Comments and trailing commas are allowed, as editors allow them."""
    text = read_text(path)
    if not text.strip():
        raise RequestError(f"{path} is empty.")
    _check_closed(text, path)
    try:
        return jsonc.loads(text)
    except json.JSONDecodeError as error:
        # It counts lines in what is left without the comments.
        same_lines = error.doc.rstrip() == text.rstrip()
        following = error.doc[error.pos :].partition("\n")[0][:24]
        place = f"line {error.lineno}, column {error.colno}" if same_lines else repr(following or "the end")
        raise RequestError(f"{path} is not valid JSON: {error.msg.removesuffix(' at')} at {place}.") from error
    except (ValueError, RecursionError) as error:
        raise RequestError(f"{path} is not valid JSON: {error}") from error


def import_file(path: Path) -> ModuleType:
    """Import a Python file, which may import its neighbours as a script can."""
    if not path.is_file():
        raise RequestError(f"Cannot read {path}: there is no such file.")
    _check_encoding(path)
    # A name of its own, so that a file called calendar.py or tools.py replaces no other module.
    loader = SourceFileLoader(f"yobu_file_{len(sys.modules)}", str(path.resolve()))
    spec = importlib.util.spec_from_file_location(loader.name, loader.path, loader=loader)
    assert spec, "a spec with a loader is always made"
    module = sys.modules[loader.name] = importlib.util.module_from_spec(spec)
    sys.path.append(str(path.resolve().parent))
    try:
        loader.exec_module(module)
    except (Exception, SystemExit) as error:
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == loader.path]
        raise RequestError(f"Cannot load {path}{f', line {lines[-1]}' if lines else ''}: {explain(error)}") from error
    return module


def load_tools(path: Path) -> list[Tool]:
    """The public functions that a Python file defines, or those in its `__all__`; or a JSON file's list of tools."""
    if path.suffix.lower() in (".json", ".jsonc"):
        listed = read_json(path)
        return read_tools(listed.get("tools", [listed]) if isinstance(listed, dict) else listed)
    module = import_file(path)
    if hasattr(module, "__all__"):
        if missing := [name for name in module.__all__ if not hasattr(module, name)]:
            raise RequestError(f"{path} lists {missing[0]!r} in __all__ but does not define it.")
        found = [getattr(module, name) for name in module.__all__]
    else:
        public = (value for name, value in vars(module).items() if not name.startswith("_"))
        found = list({id(value): value for value in public if _is_tool_of(module, value)}.values())
    if not found:
        raise RequestError(f"{path} defines no public functions.")
    return read_tools(found)


def load_schema(reference: str) -> Any:
    """A JSON Schema file, or a type as `FILE.py:NAME`. `FILE.py` alone means the one model that no other uses."""
    file, _, name = reference.rpartition(":") if ".py:" in reference.lower() else (reference, "", "")
    path = Path(file)
    if path.suffix.lower() != ".py":
        schema = read_json(path)
        if not isinstance(schema, dict) or not schema.keys() & _SCHEMA_KEYWORDS:
            raise RequestError(f'{path} is not a JSON Schema. One looks like {{"type": "object", "properties": ...}}.')
        return schema
    module = import_file(path)
    if name:
        if not hasattr(module, name):
            raise RequestError(f"{path} does not define {name!r}.")
        return getattr(module, name)
    own = [each for each in vars(module).values() if isinstance(each, type) and each.__module__ == module.__name__]
    models = [each for each in own if issubclass(each, BaseModel)]
    parts = {part for each in models for part in each.model_json_schema().get("$defs", ()) if part != each.__name__}
    outermost = [each for each in models if each.__name__ not in parts]
    if len(outermost) != 1:
        names = ", ".join(each.__name__ for each in own) or "no classes"
        raise RequestError(f"Say which type to fill, as {path}:NAME. The file defines {names}.")
    return outermost[0]


def _check_closed(text: str, path: Path) -> None:
    """From each string or comment that never ends, the reader would search the whole rest of the text."""
    closed = _CLOSED.match(text)
    if closed and closed.end() < len(text):
        kind = "string" if text[closed.end()] == '"' else "comment"
        line = 1 + text.count("\n", 0, closed.end())
        raise RequestError(f"{path} is not valid JSON: a {kind} on line {line} is never closed.")


def _check_encoding(path: Path) -> None:
    """Python's own complaint is of null bytes or a codec."""
    try:
        readable = "\0" not in importlib.util.decode_source(path.read_bytes())
    except (SyntaxError, UnicodeError):
        readable = False
    if not readable:
        raise RequestError(f"{path} is in an encoding that Python does not read. {SAVE_AS_UTF8}")


def _is_tool_of(module: ModuleType, value: Any) -> bool:
    function = inspect.unwrap(value) if inspect.isroutine(value) else None
    return isinstance(value, Tool) or (inspect.isfunction(function) and function.__module__ == module.__name__)
