"""Each command's wall time on a small input and on a large one, through the real CLI."""

import os
import statistics
import subprocess
import tempfile
import time
from contextlib import closing
from pathlib import Path

import anyio

from dshd.config.paths import Home
from dshd.llm.scripted import Reply, ScriptedModel
from dshd.log.session import SessionLog
from dshd.log.store import Store
from dshd.wire.events import loop, session
from dshd.wire.options import Options

SIZES = {"small": (10, 10, 1), "large": (10_000, 1000, 1000)}  # sessions, steps, changed files
ROUNDS = 3
READING = ["ls", "ls --all -n 10000", "log", "log --json", "log --stats", "log --html", "audit"]
READING += ["diff", "diff --stat", "approvals", "policy replay", "gc --dry-run"]


async def write_sessions(home, project, count):
    with closing(Store(home.database)) as store:
        for number in range(count):
            log = SessionLog(store, f"{number:012}")
            log.append(session.SessionStart(project=str(project)))
            log.append(loop.TurnStart(turn=1, options=Options()))
            log.append(loop.TurnEnd(turn=1, reason=loop.EndReason(kind="completed")))
        await store.sync()


def measure(sessions, steps, files):
    lines = [f"seq {n} {n + 40}" for n in range(steps - 1)]
    lines.append(f"for n in $(seq {files}); do seq $n $((n + 50)) > f$n; done")
    script = [Reply("A word on this step.", [("bash", {"command": line})]) for line in lines]
    with tempfile.TemporaryDirectory() as folder, ScriptedModel(script) as model:
        home, project = (Path(tempfile.mkdtemp(dir=folder)).resolve() for _ in range(2))
        anyio.run(write_sessions, Home(home, home), project, sessions - 1)
        env = os.environ | model.env | {"DSHD_HOME": str(home), "DSHD_CONTEXT_WINDOW": "10000000"}

        def dshd(command):
            began = time.perf_counter()
            run = ["dshd", *command.split()]
            subprocess.run(run, cwd=project, env=env, check=True, stdout=subprocess.DEVNULL)
            return (time.perf_counter() - began) * 1000

        try:
            dshd("run --apply never --max-steps 5000 go")
            time.sleep(2)  # a spare sandbox is being made
            times = {name: statistics.median(dshd(name) for _ in range(ROUNDS)) for name in READING}
            return times | {name: dshd(name) for name in ("apply", "undo", "fork")}
        finally:
            dshd("daemon stop")
            mine = ["docker", "ps", "-aq", "--filter", f"label=dshd.home={home}"]
            for container in subprocess.check_output(mine, text=True).split():
                subprocess.run(["docker", "rm", "-f", container], capture_output=True)


def main():
    small, large = (measure(*size) for size in SIZES.values())
    for name, (sessions, steps, files) in SIZES.items():
        print(f"{name}: {sessions:,} sessions; the latest has {steps:,} steps and {files:,} files")
    print(f"{'ms':<20}{'small':>8}{'large':>8}")
    for name in small:
        print(f"{name:<20}{small[name]:>8.0f}{large[name]:>8.0f}")


if __name__ == "__main__":
    main()
