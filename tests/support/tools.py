"""Calls a sandbox tool directly, with no policy and no log."""

import anyio

from dshd.tools.base import CallContext
from dshd.tools.builtin import SANDBOX_TOOLS

TOOLS = {tool.name: tool for tool in SANDBOX_TOOLS}


async def call(sandbox, name, context=None, **arguments):
    async def ready():
        return sandbox

    defaults = {"cwd": "/workspace", "stop": anyio.Event(), "preview": lambda text: None}
    tool = TOOLS[name]
    return await tool.run(
        tool.arguments(**arguments), CallContext("c1", ready, **defaults | (context or {}))
    )


def actions(name, start="/workspace", **arguments):
    tool = TOOLS[name]
    return list(tool.actions(tool.arguments(**arguments), start))
