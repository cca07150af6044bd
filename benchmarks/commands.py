"""Each command's wall time on a small input and on a large one, through the real CLI.

The times of `mcp` and `acp` run from starting them to their answer to one request.
"""

import json
import statistics
import subprocess
import time
from contextlib import closing

import anyio
from rig import DSHD, NO_COMPACTION, open_rig

from dshd.llm.scripted import Reply, ScriptedModel
from dshd.log.session import SessionLog
from dshd.log.store import Store
from dshd.wire.events import loop, session
from dshd.wire.options import Options

SIZES = {"small": (10, 10, 1), "large": (10_000, 1000, 1000)}  # sessions, steps, changed files
ROUNDS = 3
READING = ["ls", "ls --all -n 10000", "log", "log --json", "log --stats", "log --html", "audit"]
READING += ["diff", "diff --stat", "approvals", "cancel", "policy replay", "gc --dry-run"]
ACP_OPENING = {"protocolVersion": 1}
MCP_OPENING = {
    "protocolVersion": "2025-06-18",
    "capabilities": {},
    "clientInfo": {"name": "benchmark", "version": "1"},
}


async def write_sessions(home, project, count):
    with closing(Store(home.database)) as store:
        for number in range(count):
            log = SessionLog(store, f"{number:012}")
            log.append(session.SessionStart(project=str(project)))
            log.append(loop.TurnStart(turn=1, options=Options()))
            log.append(loop.TurnEnd(turn=1, reason=loop.EndReason(kind="completed")))
        await store.sync()


def bridge_seconds(rig, bridge, opening, method, params):
    messages = [("initialize", opening), (method, params)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    began = time.perf_counter()
    with subprocess.Popen([DSHD, bridge], cwd=rig.project, env=rig.env, **pipes) as process:
        for number, (name, given) in enumerate(messages):
            request = {"jsonrpc": "2.0", "id": number, "method": name, "params": given}
            print(json.dumps(request), file=process.stdin, flush=True)
            answer = next(m for m in map(json.loads, process.stdout) if m.get("id") == number)
            assert "result" in answer, answer
        return time.perf_counter() - began


def time_bridges(rig):
    here = {"cwd": str(rig.project)}
    latest = here | {"sessionId": rig.client().session().id, "mcpServers": []}
    return {
        "mcp: list the tools": bridge_seconds(rig, "mcp", MCP_OPENING, "tools/list", {}),
        "acp: list sessions": bridge_seconds(rig, "acp", ACP_OPENING, "session/list", here),
        "acp: load one": bridge_seconds(rig, "acp", ACP_OPENING, "session/load", latest),
    }


def measure(sessions, steps, files):
    lines = [f"seq {n} {n + 40}" for n in range(steps - 1)]
    lines.append(f"for n in $(seq {files}); do seq $n $((n + 50)) > f$n; done")
    script = [Reply("A word on this step.", [("bash", {"command": line})]) for line in lines]
    with ScriptedModel(script) as model, open_rig(model.env | NO_COMPACTION) as rig:
        anyio.run(write_sessions, rig.home, rig.project, sessions - 1)

        def dshd(command):
            return rig.seconds(DSHD, *command.split())

        dshd("run --apply never --max-steps 5000 go")
        time.sleep(2)  # a spare sandbox is being made
        times = {name: statistics.median(dshd(name) for _ in range(ROUNDS)) for name in READING}
        times |= time_bridges(rig)
        times |= {name: dshd(name) for name in ("apply", "undo", "fork")}
        times["rm"] = dshd(f"rm --force {rig.client().session().id}")
        return times | {"gc of them all": dshd("gc --older-than 0 --force")}


def main():
    small, large = (measure(*size) for size in SIZES.values())
    for name, (sessions, steps, files) in SIZES.items():
        print(f"{name}: {sessions:,} sessions; the latest has {steps:,} steps and {files:,} files")
    print(f"{'ms':<20}{'small':>8}{'large':>8}")
    for name in small:
        print(f"{name:<20}{small[name] * 1000:>8.0f}{large[name] * 1000:>8.0f}")


if __name__ == "__main__":
    main()
