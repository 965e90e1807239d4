"""The `mcpServers` format that editors and desktop assistants share."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, AliasChoices, BaseModel, ConfigDict, Field, ValidationError

from yobu.errors import RequestError
from yobu.tools.files import read_json
from yobu.tools.types import explain


def _expand(text: str) -> str:
    """`${NAME}`, `${env:NAME}` and `${NAME:-default}` keep secrets out of the file."""

    def value(match: re.Match[str]) -> str:
        found = os.environ.get(match[1], match[2])
        if found is None:
            raise ValueError(f"the environment variable {match[1]} is not set")
        return found

    return re.sub(r"\$\{(?:env:)?(\w+)(?::-([^}]*))?\}", value, text)


_Text = Annotated[str, AfterValidator(_expand)]


class ServerConfig(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    command: _Text = ""
    args: list[_Text] = []
    env: dict[str, _Text] = {}
    cwd: _Text | None = None
    url: _Text = Field("", validation_alias=AliasChoices("url", "serverUrl", "httpUrl"))
    headers: dict[str, _Text] = {}
    type: str = Field("", validation_alias=AliasChoices("type", "transport"))


def read_config(config: str | os.PathLike[str] | Mapping[str, Any]) -> dict[str, ServerConfig]:
    """The servers that are switched on, by name."""
    whole = config if isinstance(config, Mapping) else read_json(Path(config))
    listed = whole.get("mcpServers", whole.get("servers")) if isinstance(whole, Mapping) else None
    if not isinstance(listed, Mapping):
        raise RequestError('An MCP configuration looks like {"mcpServers": {"NAME": {"command": "...", "args": []}}}.')
    servers = {}
    for name, entry in listed.items():
        if isinstance(entry, Mapping) and (entry.get("disabled") is True or entry.get("enabled") is False):
            continue
        try:
            server = servers[name] = ServerConfig.model_validate(entry)
        except ValidationError as error:
            raise RequestError(f"MCP server {name!r} is wrongly configured. {explain(error)}") from error
        if bool(server.command) == bool(server.url):
            raise RequestError(f"MCP server {name!r} needs either a command or a url.")
    return servers
