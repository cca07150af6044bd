"""What users add: plugins and their seams, MCP servers, and the notify command."""
