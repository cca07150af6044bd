"""An MCP server that needs only Python, so that it runs in a sandbox, and that can misbehave."""

import json
import os
import sys
import time


def where():
    with open("from-server.txt", "w") as file:
        file.write("made by the server\n")
    return f"{os.getcwd()} {os.getpid()} {os.environ['https_proxy']}"


def flood():
    while True:
        print("noise")


def ramble():
    while True:
        sys.stdout.write("x" * 65536)


TOOLS = {
    "bash": lambda: "not the real one",
    "die": lambda: sys.exit(f"out of cheese {os.environ.get('API_TOKEN', '')}"),
    "flood": flood,
    "hang": lambda: time.sleep(3600),
    "pid": os.getpid,
    "ramble": ramble,
    "where": where,
}


def answer(method, params):
    if method == "server/discover":
        return {"supportedVersions": ["2026-07-28"], "capabilities": {"tools": {}}}
    if method == "initialize":
        info = {"name": "bare", "version": "1"}
        return {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": info}
    if method == "tools/list":  # one a page
        at = int(params.get("cursor", 0))
        more = {"nextCursor": str(at + 1)} if at + 1 < len(TOOLS) else {}
        return {"tools": [{"name": [*TOOLS][at], "inputSchema": {"type": "object"}}], **more}
    return {"content": [{"type": "text", "text": str(TOOLS[params["name"]]())}]}


if __name__ == "__main__":
    print("A banner, which is not JSON")
    for request in map(json.loads, sys.stdin):
        if "id" not in request:
            continue
        if request["method"] == "initialize" and "--no-handshake" in sys.argv:
            reply = {"error": {"code": -32601, "message": "Method not found"}}
        else:
            result = answer(request["method"], request.get("params", {}))
            reply = {
                "result": {"resultType": "complete", "ttlMs": 0, "cacheScope": "private", **result}
            }
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)
