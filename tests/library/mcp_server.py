"""An MCP server for the tests: over stdio, or over HTTP on the port given."""

import os
import sys
import time

from mcp.server.mcpserver import Context, MCPServer

server = MCPServer("test")


@server.tool()
def whoami() -> str:
    """Say which process this is."""
    return f"{os.environ.get('LABEL')} {os.getpid()}"


@server.tool()
def header(name: str, context: Context) -> str:
    return context.request_context.request.headers[name]


@server.tool()
def fail() -> str:
    raise ValueError


@server.tool()
def die() -> str:
    os._exit(1)


@server.tool()
async def hang() -> str:
    time.sleep(999)


if len(sys.argv) > 1:
    server.run(sys.argv[1], host="127.0.0.1", port=int(sys.argv[2]))
else:
    server.run()
