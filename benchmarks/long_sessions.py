"""The cost of a step in a short session and in a long one, and of reopening the long one."""

import os
import statistics
import subprocess
import tempfile
import time
from itertools import pairwise
from pathlib import Path

from dshd.client import Client
from dshd.llm.scripted import Reply, ScriptedModel
from dshd.wire.options import Options


def run(client, model, steps):
    """A new session's gaps between requests, in ms, less the first, which starts a container."""
    model.exchanges.clear()
    model.script = [Reply(calls=[("bash", {"command": f"echo {n}"})]) for n in range(steps)]
    report = client.run("go", options=Options(max_steps=steps + 1))
    assert report.reason == "completed", report
    return [(b.received - a.answered) * 1000 for a, b in pairwise(model.exchanges)][1:]


def main():
    with tempfile.TemporaryDirectory() as folder, ScriptedModel([]) as model:
        env = os.environ | model.env | {"DSHD_CONTEXT_WINDOW": "10000000"}
        env["DSHD_HOME"] = str(Path(folder, "home"))
        client = Client(cwd=tempfile.mkdtemp(dir=folder), env=env)
        try:
            short = statistics.median(gap for _ in range(5) for gap in run(client, model, 10))
            long = run(client, model, 1000)
            subprocess.run(["dshd", "daemon", "stop"], env=env, check=True, capture_output=True)
            client.sessions()
            model.exchanges.clear()
            model.script = []
            began = time.perf_counter()
            client.run("again", "latest")
            reopened = model.exchanges[0].received - began
        finally:
            for command in (
                ["rm", "--force", *(info.id for info in client.sessions())],
                ["daemon", "stop"],
            ):
                subprocess.run(["dshd", *command], env=env, capture_output=True)
    print(f"a step of a 10-step session       {short:6.2f} ms")
    for name, gaps in (
        ("a step of a 1,000-step session", long),
        ("one of its last 20", long[-20:]),
    ):
        median = statistics.median(gaps)
        print(f"{name:<33} {median:6.2f} ms  ({median / short:.2f} times that)")
    print(f"reopening it, to its next request {reopened * 1000:6.0f} ms")


if __name__ == "__main__":
    main()
