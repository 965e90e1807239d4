"""The `mcpServers` format, and the editors' variants of it."""

import io
import os
from collections.abc import Mapping
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, AliasChoices, BaseModel, ConfigDict, Field, ValidationError, ValidationInfo

from yobu.errors import RequestError
from yobu.texts import read_text
from yobu.tools.files import read_json
from yobu.tools.mcp_variables import Ask, Variables
from yobu.tools.types import explain

# Where each editor keeps these, as paths of keys.
_SERVERS = ("mcpServers", "servers", "mcp/servers", "mcp.servers", "context_servers")
_SERVERS_ON = ("mcp/allowed", "allowMCPServers")
_SERVERS_OFF = ("mcp/excluded", "excludeMCPServers", "disabledMcpServers", "disabledMcpjsonServers")
_ANY_SERVERS_TOOLS_OFF = ("excludeTools", "disabledTools", "tools/exclude", "permissions/deny")
# And within one server's entry.
_TOOLS_ON = ("includeTools", "enabledTools", "enabled_tools", "allowedTools", "tools")
_TOOLS_OFF = ("excludeTools", "disabledTools", "disabled_tools")
_EDITORS_FOLDERS = (".vscode", ".vs", ".cursor", ".gemini", ".qwen", ".roo", ".kiro", ".kilocode", ".zed", ".amazonq")


def _expand(text: str, info: ValidationInfo) -> str:
    assert isinstance(info.context, Variables)
    if info.field_name in ("env", "headers"):
        return info.context.expand(text, bare=True)
    return os.path.expanduser(info.context.expand(text))


_Text = Annotated[str, AfterValidator(_expand)]


class ServerConfig(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    command: _Text = ""
    args: list[_Text] = []
    env: dict[str, _Text] = {}
    env_file: _Text = Field("", alias="envFile")
    cwd: _Text | None = None
    url: _Text = Field("", validation_alias=AliasChoices("url", "serverUrl", "httpUrl"))
    headers: dict[str, _Text] = {}
    type: str = Field("", validation_alias=AliasChoices("type", "transport", "transportType"))
    tools_on: list[list[str]] = []  # a tool must be in each of these lists of names or patterns
    tools_off: list[list[str]] = []  # and in none of these

    def offers(self, server: str, tool: str) -> bool:
        def is_in(patterns: list[str]) -> bool:
            names = tool, f"{server}_{tool}", f"{server}__{tool}", f"mcp__{server}__{tool}", f"mcp__{server}"
            return any(fnmatchcase(name, pattern) for name in names for pattern in patterns)

        return all(map(is_in, self.tools_on)) and not any(map(is_in, self.tools_off))


class _Switch(BaseModel):
    disabled: bool | None = None
    enabled: bool | None = Field(None, validation_alias=AliasChoices("enabled", "isActive"))


def read_config(config: str | os.PathLike[str] | Mapping[str, Any], ask: Ask | None = None) -> dict[str, ServerConfig]:
    """The servers that are switched on, by name."""
    whole = config if isinstance(config, Mapping) else read_json(Path(config))
    listings = _found(whole, *_SERVERS)
    if not listings or not all(isinstance(listing, Mapping) for listing in listings):
        raise RequestError('An MCP configuration looks like {"mcpServers": {"NAME": {"command": "...", "args": []}}}.')
    workspace = Path.cwd() if isinstance(config, Mapping) else _workspace(Path(os.path.abspath(config)))
    inputs = [each for listed in _lists(whole, "inputs", "mcp/inputs") for each in listed if isinstance(each, Mapping)]
    variables = Variables(workspace, inputs, ask)
    servers = {}
    for name, entry in (item for listing in listings for item in listing.items()):
        try:
            if _is_on(name, entry, whole):
                server = ServerConfig.model_validate(_usual_entry(name, entry, whole), context=variables)
                servers[name] = _placed(server, workspace)
        except (ValidationError, RequestError) as error:
            cause = explain(error) if isinstance(error, ValidationError) else error
            raise RequestError(f"MCP server {name!r} is wrongly configured. {cause}") from error
    return servers


def _workspace(file: Path) -> Path:
    """The project that a file belongs to. One of the user's own serves whichever project is open."""
    editors = (folder.parent for folder in file.parents[:2] if folder.name in _EDITORS_FOLDERS)
    project = next(editors, file.parent if file.name == ".mcp.json" else None)
    return project if project and project != Path(os.path.expanduser("~")) else Path.cwd()


def _is_on(name: str, entry: Any, whole: Mapping[str, Any]) -> bool:
    if not isinstance(entry, Mapping):
        raise RequestError("It must be an object with a command or a url.")
    switch = _Switch.model_validate(entry)
    if switch.disabled or switch.enabled is False or any(name in names for names in _lists(whole, *_SERVERS_OFF)):
        return False
    return all(name in names for names in _lists(whole, *_SERVERS_ON))


def _usual_entry(name: str, entry: Mapping[str, Any], whole: Mapping[str, Any]) -> dict[str, Any]:
    for key, value in entry.items():
        if value and "tool" in key.lower() and "timeout" not in key.lower() and key not in _TOOLS_ON + _TOOLS_OFF:
            raise RequestError(f"{key!r} may switch tools off, but is unknown. Use includeTools or excludeTools.")
    usual = {key: value for key, value in entry.items() if value is not None}
    if isinstance(command := usual.get("command"), Mapping):  # Zed's older form
        usual |= {key: value for key, value in command.items() if value} | {"command": command.get("path")}
    if isinstance(env := usual.get("env"), Mapping):
        spelt = {key: str(value).lower() if isinstance(value, bool) else value for key, value in env.items()}
        usual["env"] = {key: value for key, value in spelt.items() if value is not None}
    off = [*_lists(entry, *_TOOLS_OFF), *_lists(whole, *_ANY_SERVERS_TOOLS_OFF), _off_in_zed(name, whole)]
    return usual | {"tools_on": _lists(entry, *_TOOLS_ON), "tools_off": off}


def _off_in_zed(server: str, whole: Mapping[str, Any]) -> list[str]:
    profile = next(iter(_found(whole, "agent/default_profile")), "write")
    switches = _found(whole, f"agent/profiles/{profile}/context_servers/{server}/tools")
    return [tool for each in switches if isinstance(each, Mapping) for tool, is_on in each.items() if not is_on]


def _placed(server: ServerConfig, workspace: Path) -> ServerConfig:
    """Relative paths start from the workspace, as they do in the editor."""
    if bool(server.command) == bool(server.url):
        raise RequestError("It needs either a command or a url.")
    server.cwd = str(workspace / (server.cwd or ""))
    if server.env_file:
        from dotenv import dotenv_values

        saved = dotenv_values(stream=io.StringIO(read_text(workspace / server.env_file)), interpolate=False)
        server.env = {key: value for key, value in saved.items() if value is not None} | server.env
    return server


def _lists(settings: Mapping[str, Any], *paths: str) -> list[list[Any]]:
    for path in paths:
        if not all(isinstance(value, list | tuple) for value in _found(settings, path)):
            raise RequestError(f"{path.replace('/', '.')} must be a list.")
    return _found(settings, *paths)


def _found(settings: Any, *paths: str) -> list[Any]:
    """The values at those of the paths that lead somewhere."""
    values = []
    for path in paths:
        value = settings
        for key in path.split("/"):
            value = value.get(key) if isinstance(value, Mapping) else None
        values.append(value)
    return [value for value in values if value is not None]
