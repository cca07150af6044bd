"""An in-process dshd, and a tool whose calls end when the test says so."""

from collections import defaultdict

import anyio
import pytest

from dshd.agent.extensions.plugins import Plugin
from dshd.testing import open_harness
from dshd.tools.base import Arguments, Tool
from dshd.wire.events.loop import ToolOutput


class Named(Arguments):
    name: str


class Gated(Tool):
    """Runs until `open(name)`, or until it is stopped."""

    description = "Waits."
    arguments = Named

    def __init__(self, gates, name, parallel_safe):
        self.gates, self.name, self.parallel_safe = gates, name, parallel_safe

    def actions(self, arguments, cwd):
        return []

    async def run(self, arguments, context):
        name = arguments.name
        self.gates.started.append(name)
        while not (self.gates.opened[name] or context.stop.is_set()):
            await anyio.sleep(0.002)
        self.gates.ended.append(name)
        if self.gates.opened[name]:
            return ToolOutput(content=f"{name} done")
        return ToolOutput(outcome="interrupted", content=f"{name} partial")


class Gates(Plugin):
    def __init__(self):
        self.started, self.ended, self.opened = [], [], defaultdict(bool)
        self.tools = [Gated(self, "shared", True), Gated(self, "alone", False)]

    def open(self, *names):
        self.opened.update(dict.fromkeys(names, True))


def shared(name):
    return "shared", {"name": name}


def alone(name):
    return "alone", {"name": name}


def bash(command, **more):
    return "bash", {"command": command, **more}


def texts(request):
    """Each message of a chat request after the system prompt, as (role, content)."""
    return [(message["role"], message["content"]) for message in request["messages"][1:]]


@pytest.fixture
def gates():
    return Gates()


@pytest.fixture
async def harness(tmp_path, gates, base_image):
    async with open_harness(tmp_path, {"gates": gates}, "spare_sandboxes = 0") as harness:
        yield harness
