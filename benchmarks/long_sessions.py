"""The cost of a step in a short session and in a long one, and of reopening the long one."""

import statistics
import time
from itertools import pairwise

from rig import DSHD, NO_COMPACTION, open_rig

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
    with ScriptedModel([]) as model, open_rig(model.env | NO_COMPACTION) as rig:
        client = rig.client()
        short = statistics.median(gap for _ in range(5) for gap in run(client, model, 10))
        long = run(client, model, 1000)
        rig.run(DSHD, "daemon", "stop")
        client.sessions()
        model.exchanges.clear()
        model.script = []
        began = time.perf_counter()
        client.run("again", "latest")
        reopened = model.exchanges[0].received - began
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
