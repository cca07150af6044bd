"""Keeps many sessions at work under random abuse, then looks for damage and leaks. Linux only.

.venv/bin/python scripts/soak.py [MINUTES] [SESSIONS] [SEED]
"""

import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path

from dshd.client import Client
from dshd.llm.scripted import Reply, ScriptedModel
from dshd.wire.errors import DshdError
from dshd.wire.events import Event
from dshd.wire.options import Options

DSHD = Path(sys.executable).with_name("dshd")
OPTIONS = Options(ask="wait", max_steps=12)
POLICY = '[ask]\nrun = ["uname"]\n'
COMMANDS = [
    "echo $RANDOM >> notes",
    "seq 20000",
    "sleep 2; date +%N",
    "uname; date +%N",
    "ls nope$$",
]


def docker(*arguments):
    return subprocess.run(["docker", *arguments], capture_output=True, text=True).stdout.split()


def script(number, request):
    chance = random.Random(number)
    time.sleep(chance.uniform(0.5, 3))  # as a real model would
    if chance.random() < 0.03:
        return Reply(status=503)
    if chance.random() < 0.15 or "tools" not in request:
        return Reply("Done.")
    calls = [("bash", {"command": chance.choice(COMMANDS)}), ("grep", {"pattern": str(number)})]
    return Reply(["chunk "] * 100, calls, cut=chance.random() < 0.03)


class Soak:
    def __init__(self, folder, env, minutes):
        self.folder, self.env, self.home = folder, env, Path(env["DSHD_HOME"])
        self.client = Client(cwd=folder, env=env)
        self.pid = self.client.call("GET", "/daemon")["pid"]
        self.deadline = time.monotonic() + minutes * 60
        self.deeds, self.waits, self.peak = Counter(), defaultdict(list), 0

    @property
    def going(self):
        return time.monotonic() < self.deadline

    @contextmanager
    def timed(self, name):
        began = time.perf_counter()
        yield
        self.waits[name].append((time.perf_counter() - began) * 1000)

    def measure(self):
        process = Path(f"/proc/{self.pid}")
        status = dict(line.split(":\t") for line in (process / "status").read_text().splitlines())
        children = [task / "children" for task in (process / "task").iterdir()]
        return {
            "MB": int(status["VmRSS"].split()[0]) // 1024,
            "threads": int(status["Threads"]),
            "descriptors": len(os.listdir(process / "fd")),
            "processes": sum(len(file.read_text().split()) for file in children),
        }

    def use_a_session(self, seed):
        chance, client = (
            random.Random(seed),
            Client(cwd=tempfile.mkdtemp(dir=self.folder), env=self.env),
        )
        time.sleep(chance.uniform(0, 20))
        session = client.send("begin", options=OPTIONS).session
        deeds = [self.follow_up] * 6 + [self.steer] * 4 + [self.vanish] * 3 + [self.cancel] * 2
        while self.going:
            time.sleep(chance.uniform(1, 10))
            deed = chance.choice([*deeds, self.kill_container])
            deed(client, session)
            self.deeds[deed.__name__] += 1
        client.cancel(session)
        return client, session

    def follow_up(self, client, session):
        client.send("go on", session)

    def steer(self, client, session):
        client.send("this way", session, "steer")

    def vanish(self, client, session):
        list(islice(client.events(session, client.session(session).turn_seq, "never"), 1))

    def cancel(self, client, session):
        with self.timed("cancel"):
            client.call("POST", f"/sessions/{session}/cancel", {})
        client.send("again", session)

    def kill_container(self, client, session):
        lines = (line for _, line in client.stream("GET", f"/sessions/{session}/events"))
        for line in [line for line in lines if '"workspace/loaded"' in line][-1:]:
            docker(*random.choice([["kill"], ["rm", "-f"]]), json.loads(line)["data"]["container"])

    def approve_and_watch(self):
        while self.going:
            for ask in self.client.approvals():
                with suppress(DshdError), self.timed("approve"):  # a cancel may come first
                    self.client.answer(ask.id, approve=True)
            with suppress(OSError):  # a thread ended as it was being read
                self.peak = max(self.peak, self.measure()["MB"])
            time.sleep(0.5)

    def run(self, sessions, seed):
        self.client.run("warm up", options=Options())
        time.sleep(12)  # idle threads end after 10 s
        before = self.measure()
        threading.Thread(target=self.approve_and_watch, daemon=True).start()
        with ThreadPoolExecutor(sessions) as pool:
            used = list(pool.map(self.use_a_session, range(seed, seed + sessions)))
        faults = [fault for client, session in used for fault in self.inspect(client, session)]
        subprocess.run(
            [DSHD, "rm", "--force", *(s for _, s in used)], env=self.env, capture_output=True
        )
        time.sleep(65)  # connections to the model are kept for a minute,
        self.client.run("cool down", "latest", Options())  # and closed by the next request
        time.sleep(12)
        after = self.measure()

        print(
            f"idle before: {before}\nidle after:  {after}\npeak: {self.peak} MB\n{dict(self.deeds)}"
        )
        for name, waits in self.waits.items():
            cuts = statistics.quantiles(waits, n=100, method="inclusive")
            print(f"{name}, ms: median {cuts[49]:.0f}, 99% {cuts[98]:.0f}, worst {max(waits):.0f}")
        leaks = [
            name
            for name in ("threads", "descriptors", "processes")
            if after[name] > before[name] + 8 * (name != "processes")
        ]
        return faults + [f"{name} leaked" for name in leaks]

    def inspect(self, client, session):
        yield from client.audit(session).violations
        if client.session(session).status != "idle":
            yield f"{session} is stuck"
        stats = client.stats(session)
        self.deeds.update(
            {"steps": stats.steps} | {f"{k} turns": n for k, n in stats.reasons.items()}
        )
        for event in client.events(session):
            if (
                isinstance(event, Event)
                and event.type == "turn/end"
                and event.data.reason.kind == "error"
            ):
                self.deeds[event.data.reason.message[:120]] += 1


def main(minutes=20, sessions=50, seed=0):
    with tempfile.TemporaryDirectory() as folder, ScriptedModel(script) as model:
        home, projects = Path(folder).resolve() / "home", tempfile.mkdtemp(dir=folder)
        home.mkdir()
        (home / "policy.toml").write_text(POLICY)
        env = os.environ | model.env | {"DSHD_HOME": str(home)}
        mine = ("--filter", f"label=dshd.home={home}")
        try:
            faults = Soak(projects, env, minutes).run(sessions, seed)
            subprocess.run([DSHD, "daemon", "stop"], env=env, capture_output=True)
            # Only the warm-up's session is left to own one.
            if len(left := docker("ps", "-aq", *mine)) > 1 or docker("ps", "-q", *mine):
                faults.append(f"{len(left)} containers are left")
            faults += (home / "daemon.log").read_text().splitlines()
        finally:
            subprocess.run([DSHD, "daemon", "stop"], env=env, capture_output=True)
            docker("rm", "-f", *docker("ps", "-aq", *mine))
    print(*faults or ["Every log passes audit, and nothing has leaked."], sep="\n")
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
