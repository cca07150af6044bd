"""An MCP server that lends a session to another agent."""
