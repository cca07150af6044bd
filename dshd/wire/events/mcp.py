"""The MCP servers that the user's config names."""

from dshd.wire.events.base import Payload


class McpUnavailable(Payload):
    """A server could not be started, and the turn goes on without its tools."""

    type = "mcp/unavailable"
    server: str
    message: str
