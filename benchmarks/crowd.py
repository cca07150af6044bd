"""One daemon with many sessions that mostly wait for their model. Linux only.

python benchmarks/crowd.py [SESSIONS] [SECONDS]
"""

import random
import statistics
import sys
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from rig import DSHD, Rig, make_repository, open_rig

from dshd.client import Client
from dshd.llm.scripted import Reply, ScriptedModel

THINKING_SECONDS = 10, 30
CANCELS_PER_SECOND = 2
PROJECTS = 10


def script(number: int, request: dict) -> Reply:
    if any(message["role"] == "tool" for message in request["messages"]):  # all but the first
        time.sleep(random.Random(number).uniform(*THINKING_SECONDS))
    return Reply(["word "] * 200, [("bash", {"command": f"seq {number} {number + 500}"})])


def begin(client: Client) -> str:
    """A session that has run its first command."""
    session = client.send("Work for ever.").session
    next(event for event in client.events(session, 0, "never") if event.type == "tool/result")
    return session


def cancel_and_resume(client: Client, session: str) -> dict[str, float]:
    began = time.perf_counter()
    assert client.call("POST", f"/sessions/{session}/cancel", {})["wasRunning"]
    answered = time.perf_counter()
    client.cancel(session)
    ended = time.perf_counter()
    client.send("Go on.", session)
    return {"cancel answered": answered - began, "turn ended": ended - began}


def cpu_seconds(rig: Rig) -> float:
    fields = Path("/proc", rig.daemon_status()["Pid"], "stat").read_text().split()
    return (int(fields[13]) + int(fields[14])) / 100


def main(sessions: int = 200, seconds: int = 150) -> None:
    with ScriptedModel(script) as model, open_rig(model.env) as rig, ThreadPoolExecutor(16) as pool:
        (rig.home.config / "config.toml").write_text(f"max_sandboxes = {sessions}\n")
        for number in range(PROJECTS):
            make_repository(rig.folder / str(number), 200)
        rig.run(DSHD, "daemon", "start")
        clients = [rig.client(rig.folder / str(number % PROJECTS)) for number in range(sessions)]
        began = time.perf_counter()
        crowd = list(zip(clients, pool.map(begin, clients), strict=True))
        print(f"{sessions} sessions ran a first command in {time.perf_counter() - began:.0f} s")

        cpu, steps, cancels = cpu_seconds(rig), len(model.exchanges), []
        for number in range(seconds * CANCELS_PER_SECOND):
            cancels.append(pool.submit(cancel_and_resume, *crowd[number % sessions]))
            time.sleep(1 / CANCELS_PER_SECOND)
        waits = defaultdict(list)
        for cancel in cancels:
            for name, wait in cancel.result().items():
                waits[name].append(wait * 1000)

        print(f"{len(model.exchanges) - steps} requests and {len(cancels)} cancels in {seconds} s")
        share, peak = (cpu_seconds(rig) - cpu) / seconds, rig.daemon_megabytes("VmHWM")
        print(f"The daemon took {share:.2f} of a core, and at most {peak:.0f} MB")
        for name, each in waits.items():
            cuts = statistics.quantiles(each, n=100, method="inclusive")
            print(f"{name}, ms: median {cuts[49]:.0f}, 99% {cuts[98]:.0f}, worst {max(each):.0f}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
