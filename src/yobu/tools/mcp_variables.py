"""The placeholders that keep secrets and local paths out of an MCP configuration."""

import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeAlias

Ask: TypeAlias = Callable[[str], str]  # from a question to the user's answer

_BRACED = r"\$\{(?:(?P<kind>[a-z]\w*):(?=[^\W\d]))?(?P<name>(?(kind)[^}:]+|(?:\w+|/)))(?::-(?P<default>[^}]*))?\}"
_BARE = r"(?<![\w$])\$(?P<bare>[A-Za-z_]\w*)"


class Variables:
    def __init__(self, workspace: Path, inputs: list[Mapping[str, Any]], ask: Ask | None) -> None:
        """`inputs` are VS Code's: the values for which it would prompt."""
        self._inputs = {each.get("id"): each for each in inputs}
        self._ask = ask
        self._answers: dict[str, str] = {}
        self._predefined = {
            "workspaceFolder": str(workspace),
            "workspaceRoot": str(workspace),
            "workspaceFolderBasename": workspace.name,
            "userHome": os.path.expanduser("~"),
            "cwd": os.getcwd(),
            "pathSeparator": os.sep,
            "/": os.sep,
        }

    def expand(self, text: str, bare: bool = False) -> str:
        """With `bare`, `$NAME` counts too where it is set. Raises ValueError for what has no value."""
        return re.sub(f"{_BRACED}|{_BARE}" if bare else _BRACED, self._value, text)

    def _value(self, placeholder: re.Match[str]) -> str:
        if bare := placeholder.groupdict().get("bare"):
            return os.environ.get(bare, placeholder[0])
        kind, name, default = placeholder.group("kind", "name", "default")
        if kind == "input":
            return self._input(name)
        if kind not in (None, "env"):
            raise ValueError(f"only the editor knows {placeholder[0]}; write its value, or ${{env:NAME}}")
        if not kind and name in self._predefined:
            return self._predefined[name]
        value = os.environ.get(name, default)
        if value is None:
            raise ValueError(f"the environment variable {name} is not set")
        return value

    def _input(self, name: str) -> str:
        declared = self._inputs.get(name, {})
        variable = re.sub(r"\W", "_", name).upper()
        if variable in os.environ:
            return os.environ[variable]
        if "default" in declared:
            return str(declared["default"])
        if not self._ask:
            raise ValueError(f"${{input:{name}}} needs a value: set the environment variable {variable}")
        if name not in self._answers:
            self._answers[name] = self._ask(str(declared.get("description") or name))
        return self._answers[name]
