"""An MCP server with no SDK to keep it from breaking the rules. Its argument is its list of tools, as JSON."""

import json
import os
import sys


def answer(method, params):
    if method == "initialize":
        about = {"name": "raw", "version": "1"}
        return {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": about}
    if method == "tools/list":
        return {"tools": json.loads(sys.argv[1])}
    if method == "tools/call" and params["name"] == "environment":
        return {"content": [], "structuredContent": {**os.environ, "cwd": os.getcwd()}}
    if method == "tools/call":
        return params["arguments"].get("result", {"content": [{"type": "text", "text": "done"}]})
    return None


for request in map(json.loads, sys.stdin):
    if "id" in request:
        result = answer(request["method"], request.get("params"))
        body = {"result": result} if result else {"error": {"code": -32601, "message": "No such method."}}
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"]} | body), flush=True)
