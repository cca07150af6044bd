"""The commands that must be quick load nothing heavy."""

import subprocess
import sys

from dshd.llm.scripted import Reply
from tests.support.cli import DSHD
from tests.support.harness import bash

HEAVY = {"pydantic", "anyio", "httpx", "rich", "ssl"}


def test_the_quick_commands_never_load_the_wire_types(dshd, model):
    model.script = [Reply(calls=[bash("touch made")])]
    commands = ["run --detach go", "log --json -f", "log --stats", "ls", "diff"]
    commands += ["undo", "apply", "inject more", "cancel", "fork", "approvals", "deny 00000000"]
    commands += ["audit", "gc --dry-run", "policy check", "--help"]
    for command in commands:
        line = [sys.executable, "-X", "importtime", DSHD, *command.split()]
        done = subprocess.run(line, cwd=dshd.project, env=dshd.env, capture_output=True, text=True)
        loaded = {row.rpartition("|")[2].strip() for row in done.stderr.splitlines()}
        assert done.returncode == command.startswith("deny"), done.stderr
        assert "click" in loaded
        assert not loaded & HEAVY, command
