"""Kills a real daemon at random moments of real runs, and checks what comes back.

python benchmarks/crashes.py [KILLS] [SEED]
"""

import itertools
import os
import random
import signal
import sys
import tempfile
import threading
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

from rig import open_rig

from dshd.client.launch import wait_for_exit
from dshd.llm.scripted import Reply, ScriptedModel
from dshd.wire.errors import DshdError
from dshd.wire.events import Event

KILLS_PER_SESSION = 10
serials = itertools.count()


def script(number, request):
    """Most replies make a few calls, each of which leaves its own line in a file."""
    if number % 4 == 3:
        return Reply("Done.")
    lines = (f"echo {next(serials)} >> ran; sleep 0.0{number % 7}" for _ in range(3))
    calls = [("bash", {"command": line}) for line in lines]
    return Reply(["chunk "] * 50, [*calls, ("read", {"path": "ran"}), ("glob", {"pattern": "*"})])


def send_until_killed(client, session, chance, acknowledged):
    pid = client.call("GET", "/daemon")["pid"]
    killer = threading.Timer(chance.uniform(0, 2), os.kill, (pid, signal.SIGKILL))
    killer.start()
    with suppress(DshdError):
        while killer.is_alive():
            text = f"input {next(serials)}"
            client.send(text, session, chance.choice(["followup", "followup", "steer", "inject"]))
            acknowledged.append(text)
            killer.join(chance.uniform(0, 0.8))
    killer.join()
    wait_for_exit(client.home, pid)


def faults_of(client, session, acknowledged, outcomes):
    report = client.run("the last input", session)
    if report.reason != "completed" or report.exit_code or (report.held and report.steps > 1):
        yield f"it is stuck: {report}"
    elif report.held:  # by an interrupted turn, and a turn that changes nothing lands nothing
        client.apply(session)
    events = [item for item in client.events(session) if isinstance(item, Event)]
    yield from client.audit(session).violations

    told = Counter(event.data.text for event in events if event.type == "user/message")
    yield from (
        f"{text!r} was delivered {told[text]} times" for text in acknowledged if told[text] != 1
    )

    file = Path(client.cwd, "ran")
    ran = Counter(file.read_text().split() if file.exists() else [])
    for event in events:
        if event.type == "tool/result" and (call := events[event.sources[0]].data).name == "bash":
            outcome, times = event.data.outcome, ran[call.arguments.split()[2]]
            outcomes[outcome] += 1
            if times not in {"ok": [1], "unknown": [0, 1]}.get(outcome, [0]):
                yield f"{call.call_id} is logged as {outcome}, and ran {times} times"
    outcomes["landings cut short"] += sum(event.type == "workspace/reverted" for event in events)


def main(kills=200, seed=0):
    chance, faults, outcomes, inputs = random.Random(seed), [], Counter(), 0
    with ScriptedModel(script) as model, open_rig(model.env) as rig:
        for done in range(0, kills, KILLS_PER_SESSION):
            client = rig.client(tempfile.mkdtemp(dir=rig.folder))
            session, acknowledged = client.create().id, []
            for _ in range(min(KILLS_PER_SESSION, kills - done)):
                send_until_killed(client, session, chance, acknowledged)
                deadline = time.monotonic() + 30
                while not client.daemon_runs() and rig.on_engine("ps"):
                    if time.monotonic() > deadline:
                        faults.append(f"{session}: a container outlived its daemon")
                        break
            found = faults_of(client, session, acknowledged, outcomes)
            faults += [f"{session}: {fault}" for fault in found]
            inputs += len(acknowledged)
            print(f"{min(done + KILLS_PER_SESSION, kills)} kills, {len(faults)} faults", flush=True)
    print(f"{inputs} acknowledged inputs; commands: {dict(outcomes)}", *faults, sep="\n")
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
