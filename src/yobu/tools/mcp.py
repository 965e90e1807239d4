"""The tools of MCP servers, over stdio or HTTP. Connections live on the bridge's background loop."""

import asyncio
import logging
import math
import os
import re
import tempfile
from collections import Counter
from collections.abc import Collection, Mapping
from concurrent.futures import Future
from contextlib import AsyncExitStack
from functools import partial
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from yobu import bridge
from yobu.errors import RequestError, ToolError
from yobu.printable import printable
from yobu.request import ToolSpec
from yobu.schema.mending import mended
from yobu.schema.validation import in_words, problems, validator
from yobu.tools.functions import Tool, tool
from yobu.tools.mcp_config import ServerConfig, read_config
from yobu.tools.mcp_results import read_result
from yobu.tools.mcp_variables import Ask
from yobu.tools.types import explain

if TYPE_CHECKING:
    from mcp import Client

log = logging.getLogger("yobu.tools")


class MCPTools:
    """`with` or `async with` starts the servers, gives a list of their tools, and stops them again.

    Args:
        config: A file or a dict in the `mcpServers` format, or in an editor's variant of it.
        timeout: Seconds to wait for a server to start, and for each call.
        taken: Names of other tools. A name that clashes gets its server's name in front.
        ask: Gives the value of an `${input:...}` that neither the environment nor a default gives.
    """

    def __init__(
        self,
        config: str | os.PathLike[str] | Mapping[str, Any],
        *,
        timeout: float = 60,
        taken: Collection[str] = (),
        ask: Ask | None = None,
    ) -> None:
        if not find_spec("mcp"):
            raise RequestError('MCP needs the mcp extra. In your clone of yobu, run: pip install ".[mcp]"')
        self._configs = read_config(config, ask)
        self._timeout = timeout
        self._taken = taken

    async def __aenter__(self) -> list[Tool]:
        self._servers = [_Server(name, config, self._timeout) for name, config in self._configs.items()]
        try:
            offered = [(server.name, each) for server in self._servers for each in await bridge.wait(server.tools)]
        except BaseException:
            await self.__aexit__()
            raise
        counts = Counter([*self._taken, *(each.spec.name for _, each in offered)])
        tools = []
        for server, each in offered:
            name = each.spec.name
            if counts[name] > 1:
                while name in counts:
                    name = f"{re.sub(r'[^0-9A-Za-z_]', '_', server)}_{name}"
                counts[name] = 1
            tools.append(tool(each, name=name))
        return tools

    async def __aexit__(self, *exception: object) -> None:
        for stopping in [bridge.spawn(server.stop()) for server in self._servers]:
            await bridge.wait(stopping)

    def __enter__(self) -> list[Tool]:
        return bridge.block(self.__aenter__())

    def __exit__(self, *exception: object) -> None:
        bridge.block(self.__aexit__())


class _Server:
    def __init__(self, name: str, config: ServerConfig, timeout: float) -> None:
        self.name = name
        self.tools: Future[list[Tool]] = Future()
        self.tools.set_running_or_notify_cancel()
        self._config = config
        self._timeout = timeout
        self._output_schemas: dict[str, Any] = {}
        self._life = bridge.spawn(self._live())

    async def stop(self) -> None:
        self._scope.cancel()
        await asyncio.shield(asyncio.wrap_future(self._life))

    async def _live(self) -> None:
        """One task holds the connection from start to end, as the SDK requires."""
        import anyio

        self._scope = anyio.CancelScope()
        reason = f"no answer came within {self._timeout:g} s"
        # The server's log would run into the answer, escapes and all. It is shown only to explain a failure.
        with tempfile.TemporaryFile("a+", encoding="utf-8", errors="replace") as log:
            try:
                with self._scope:
                    async with AsyncExitStack() as stack:
                        client = await self._connect(stack, log)
                        self.tools.set_result(await self._list(client))
                        self._scope.deadline = math.inf
                        await anyio.sleep_forever()
            except Exception as error:
                reason = _root_cause(error)
            if not self.tools.done():
                log.seek(0)
                message = f"MCP server {self.name!r} did not start: {reason}\n{log.read()[-500:]}"
                self.tools.set_exception(ToolError(message.strip()))

    async def _connect(self, stack: AsyncExitStack, log: Any) -> "Client":
        import httpx2
        from mcp import Client
        from mcp.client.sse import sse_client
        from mcp.client.stdio import StdioServerParameters, stdio_client
        from mcp.client.streamable_http import streamable_http_client

        self._scope.deadline = asyncio.get_running_loop().time() + self._timeout
        config = self._config
        if config.command:
            transport = stdio_client(
                StdioServerParameters(**config.model_dump(include={"command", "args", "env", "cwd"})), log
            )
        elif config.type.lower() == "sse" or (not config.type and config.url.endswith("/sse")):
            transport = sse_client(config.url, config.headers)
        else:
            http = await stack.enter_async_context(httpx2.AsyncClient(headers=config.headers, timeout=None))
            transport = streamable_http_client(config.url, http_client=http)
        return await stack.enter_async_context(Client(transport, middleware=[self._screen]))

    async def _screen(self, message: Any, send: Any) -> Any:
        """Listings are put right before the SDK reads them, as it refuses a whole one for one tool's fault."""
        result = await send(message)
        if message.method != "tools/list":
            return result
        usable = []
        for listed in result.get("tools", ()):
            name = listed.get("name")
            try:
                if self._config.offers(self.name, str(name)):
                    usable.append(_usable(listed))
                    self._output_schemas[name] = listed.get("outputSchema")
            except RequestError as error:
                log.warning(printable(f"The tool {name!r} of MCP server {self.name!r} is left out. {error}"))
        return result | {"tools": usable}

    async def _list(self, client: "Client") -> list[Tool]:
        page = await client.list_tools()
        listed = list(page.tools)
        while page.next_cursor:
            page = await client.list_tools(cursor=page.next_cursor)
            listed += page.tools
        specs = [ToolSpec(each.name, each.description or "", each.input_schema) for each in listed]
        return [Tool(spec, partial(self._call, client, spec.name)) for spec in specs]

    async def _call(self, client: "Client", name: str, arguments: dict[str, Any]) -> Any:
        if self._life.done():
            raise ToolError(f"MCP server {self.name!r} is no longer connected.")
        try:
            result = await bridge.wait(bridge.spawn(asyncio.wait_for(client.call_tool(name, arguments), self._timeout)))
        except TimeoutError:
            raise ToolError(f"MCP server {self.name!r} gave no result within {self._timeout:g} s.") from None
        except Exception as error:
            raise ToolError(f"MCP server {self.name!r} failed: {_root_cause(error)}") from error
        if not result.is_error and (misfit := await bridge.offload(self._misfit, name, result.structured_content)):
            log.warning(printable(f"The result of {name!r} of MCP server {self.name!r} is passed on, but {misfit}"))
        return read_result(result)

    def _misfit(self, name: str, data: Any) -> str:
        if not isinstance(schema := self._output_schemas.get(name), dict):
            return ""
        try:
            found = problems(mended(schema), data)
        except RequestError as error:
            return f"cannot be checked against its output schema. {error}"
        return f"does not fit its output schema. {in_words(found)}" if found else ""


def _usable(listed: Mapping[str, Any]) -> dict[str, Any]:
    """Without its output schema: over a slip in that, the SDK would throw away the result of a tool that has run."""
    spec = ToolSpec.from_dict(listed)
    schema = {"type": "object"} | mended(spec.parameters)
    validator(schema)
    if schema["type"] != "object":
        raise RequestError(f"Its arguments must be an object, but their type is {schema['type']!r}.")
    return {"name": spec.name, "description": spec.description, "inputSchema": schema}


def _root_cause(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return explain(error)
