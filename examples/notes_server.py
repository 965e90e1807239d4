"""A small MCP server to try --mcp with. Needs the mcp extra.

echo '{"mcpServers": {"notes": {"command": "python", "args": ["examples/notes_server.py"]}}}' > mcp.json
yobu chat HuggingFaceTB/SmolLM2-1.7B-Instruct --mcp mcp.json
"""

from mcp.server.mcpserver import MCPServer

server = MCPServer("notes")
notes: list[str] = []


@server.tool()
def add_note(text: str) -> str:
    """Write down a note."""
    notes.append(text)
    return "Noted."


@server.tool()
def read_notes() -> list[str]:
    """Read all the notes."""
    return notes


server.run()
