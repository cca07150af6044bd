"""The tools of MCP servers. Its modules import the SDK, which takes a second."""

import logging

# The SDK logs what servers send and where they are, and either may hold a secret.
for _name in ("mcp", "client", "httpx2"):
    logging.getLogger(_name).setLevel(logging.CRITICAL)
