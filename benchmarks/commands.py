"""Each command's wall time on a small input and on a large one, through the real CLI.

The times of `mcp` and `acp` run from starting them to their answer to one request. The chat's
runs until it shows the end of the latest turn. An argument, `small` or `large`, takes only that.
"""

import json
import os
import pty
import statistics
import subprocess
import sys
import termios
import time
from contextlib import closing, suppress

import anyio
from rig import DSHD, NO_COMPACTION, make_repository, open_rig

from dshd.llm.scripted import Reply, ScriptedModel
from dshd.log.session import SessionLog
from dshd.log.store import Store
from dshd.wire.events import loop, session
from dshd.wire.options import Options

SIZES = {"small": (10, 10, 1), "large": (10_000, 1000, 1000)}  # sessions, steps, changed files
ROUNDS = 3
READING = ["ls", "ls --all -n 10000", "log", "log --json", "log --stats", "log --html", "audit"]
READING += ["diff", "diff --stat", "approvals", "cancel", "policy replay", "gc --dry-run"]
READING += ["log --summary", "models", "help", "help verdicts"]
IDENTITY = {
    f"GIT_{who}_{part}": "bench" for who in ("AUTHOR", "COMMITTER") for part in ("NAME", "EMAIL")
}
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


def terminal_seconds(rig, command, until, typed=b""):
    """From starting a command on a terminal until it has shown `until`."""
    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (40, 120))
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), terminal)
    env, shown, began = rig.env | {"TERM": "xterm"}, b"", time.perf_counter()
    with subprocess.Popen([DSHD, *command.split()], cwd=rig.project, env=env, **streams):
        os.close(terminal)
        while until not in shown:
            shown = shown[-100:] + os.read(screen, 1 << 16)
        seconds = time.perf_counter() - began
        os.write(screen, typed)
        with suppress(OSError):  # the command has ended
            while os.read(screen, 1 << 16):
                pass
    os.close(screen)
    return seconds


def time_terminals(rig):
    return {
        "chat: a new one": terminal_seconds(rig, "chat", b"/help has", b"\x04"),
        "chat -c": terminal_seconds(rig, "chat -c", b"completed", b"\x04"),
    }


def time_long_diff(rig, lines):
    rig.run(DSHD, "exec", "--apply", "never", f"seq -f 'line %g' {lines} > long; echo end >> long")
    shown = terminal_seconds(rig, "diff", b"+end")
    return {"diff on a terminal": shown, "discard": rig.seconds(DSHD, "discard")}


def measure(sessions, steps, files):
    lines = [f"seq {n} {n + 40}" for n in range(steps - 1)]
    lines.append(f"for n in $(seq {files}); do seq $n $((n + 50)) > f$n; done")
    script = [Reply("A word on this step.", [("bash", {"command": line})]) for line in lines]
    with ScriptedModel(script) as model, open_rig(model.env | NO_COMPACTION | IDENTITY) as rig:
        make_repository(rig.project, files)
        anyio.run(write_sessions, rig.home, rig.project, sessions - 1)

        def dshd(command):
            return rig.seconds(DSHD, *command.split())

        dshd("run --apply never --max-steps 5000 go")
        time.sleep(2)  # a spare sandbox is being made
        times = {name: statistics.median(dshd(name) for _ in range(ROUNDS)) for name in READING}
        times |= time_bridges(rig) | time_terminals(rig)
        picking = f"yes n | {DSHD} apply -p"
        times["apply -p, all left"] = rig.seconds("sh", "-c", picking)
        times |= {name: dshd(name) for name in ("apply", "undo")}
        dshd("apply")
        times |= {name: dshd(name) for name in ("commit", "fork")}
        times["rm"] = dshd(f"rm --force {rig.client().session().id}")
        times |= time_long_diff(rig, 100 * files)
        times["init"] = dshd("init --no-indexes")
        return times | {"gc of them all": dshd("gc --older-than 0 --force")}


def main():
    sizes = {name: SIZES[name] for name in sys.argv[1:] or SIZES}
    columns = [measure(*size) for size in sizes.values()]
    for name, (sessions, steps, files) in sizes.items():
        print(f"{name}: {sessions:,} sessions; the latest has {steps:,} steps and {files:,} files")
        print(f"  `diff` on a terminal and `discard` are of one file of {100 * files:,} lines")
    print(f"{'ms':<20}", *(f"{name:>7}" for name in sizes))
    for name in columns[0]:
        print(f"{name:<20}", *(f"{times[name] * 1000:>7.0f}" for times in columns))


if __name__ == "__main__":
    main()
