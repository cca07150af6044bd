"""An MCP server on the official SDK: on its standard streams, or on a port of loopback."""

import os
import socket
import sys

import anyio
import uvicorn
from mcp.server import MCPServer
from mcp.server.mcpserver import Context, Image
from starlette.responses import Response

server = MCPServer("example", log_level="ERROR")


@server.tool()
def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


@server.tool()
def about(ctx: Context) -> dict:
    request = ctx.request_context.request
    header = request and request.headers.get("authorization")
    return {"pid": os.getpid(), "cwd": os.getcwd(), "env": dict(os.environ), "header": header}


@server.tool(name="odd.name/with spaces")
def picture() -> Image:
    return Image(data=b"\x89PNG\r\n\x1a\n", format="jpeg")


@server.tool()
async def hang(marker: str) -> str:
    await anyio.Path(marker).write_text("waiting")
    try:
        await anyio.sleep_forever()
    finally:
        os.unlink(marker)


@server.tool()
def say(times: int) -> str:
    return "word " * times


@server.tool()
def forget_sessions() -> None:
    """As a restart would."""
    server.session_manager._server_instances.clear()


def needing_a_key(app):
    async def guarded(scope, receive, send):
        keyless = scope["type"] == "http" and b"authorization" not in dict(scope["headers"])
        await (Response(status_code=401) if keyless else app)(scope, receive, send)

    return guarded


if __name__ == "__main__":
    if sys.argv[1:] == ["http"]:
        listener = socket.create_server(("127.0.0.1", 0))
        print(listener.getsockname()[1], flush=True)
        app = needing_a_key(server.streamable_http_app(json_response=True))
        uvicorn.Server(uvicorn.Config(app, log_level="error")).run([listener])
    else:
        server.run()
