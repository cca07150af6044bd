"""What dshd adds to another agent: to the first byte of a reply, and to a step of Codex.

Codex runs only in containers, with a dummy key. The first run installs it, which takes minutes.
"""

import json
import re
import shlex
import subprocess
import sys
from itertools import pairwise
from statistics import median

from rig import DSHD, NO_COMPACTION, Rig, open_rig

from dshd.agent.external.launch import filled, settings_for
from dshd.config.agents import AGENT_FOLDER, built_in_agents
from dshd.config.models import resolve_model
from dshd.egress.relay import RELAY_PORT
from dshd.llm.scripted import Reply, ScriptedModel
from dshd.llm.scripted.streams import responses
from dshd.wire.events.workspace import Loaded

STEPS, ROUNDS = 100, 3
RUN = (DSHD, "run", "--agent", "codex", "--max-steps", "5000")

# Prints the median milliseconds from the start of a request to the first byte of its reply's body.
PROBE = """
import http.client, json, statistics, sys, time

def first_byte(connection, body):
    began = time.perf_counter()
    connection.request("POST", "/v1/responses", body)
    response = connection.getresponse()
    assert response.read(1) == b"e"
    took = time.perf_counter() - began
    response.read()
    time.sleep(0.005)
    return took * 1000

def request(earlier, number):
    said = [*earlier, {"role": "user", "content": f"Step {number}."}]
    return json.dumps({"user": "probe", "stream": True, "input": said}).encode()

def connect():
    return http.client.HTTPConnection("127.0.0.1", int(sys.argv[1]))

figures, kept = {}, connect()
for kilobytes in (1, 100, 400):
    part = {"role": "user", "content": [{"type": "input_text", "text": "some words " * 85}]}
    for name, connection in (("kept open", lambda: kept), ("new", connect)):
        times = [first_byte(connection(), request([part] * kilobytes, n)) for n in range(100)]
        figures[f"{kilobytes} kB, connection {name}"] = statistics.median(times)
print("figures", json.dumps(figures))
"""

# Plays the replies on its input to Codex, in a container that has only its own loopback.
BARE = """
import http.server, json, pathlib, subprocess, sys, threading, time

given, times, bodies = json.load(sys.stdin), [], [b""]

class Model(http.server.BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def do_POST(self):
        bodies[0] = self.rfile.read(int(self.headers["content-length"]))
        received, reply = time.perf_counter(), given["replies"][len(times)].encode()
        head = b"HTTP/1.1 200 OK\\r\\ncontent-length: %d\\r\\n\\r\\n"
        times.append((received, time.perf_counter()))
        self.wfile.write(head % len(reply) + reply)

server = http.server.ThreadingHTTPServer(("127.0.0.1", given["port"]), Model)
threading.Thread(target=server.serve_forever, daemon=True).start()
(home := pathlib.Path.home() / ".codex").mkdir()
(home / "config.toml").write_text(given["config"])
subprocess.run(given["argv"], stdin=subprocess.DEVNULL, capture_output=True, check=True)
print(json.dumps({"times": times, "last": bodies[0].decode()}))
"""


def command(line: str, **more: object) -> Reply:
    return Reply(calls=[("exec_command", {"cmd": line, **more})])


def steps() -> list[Reply]:
    # Only a shell that really ran the command turns the sum into the mark.
    return [*(command(f"echo mark-$(({step}+0))") for step in range(STEPS)), Reply("done")]


def median_gap(times: list[tuple[float, float]], last_request: str) -> float:
    """From the first byte of one reply to the last byte of the next request, in milliseconds."""
    assert len(times) == STEPS + 1
    assert all(f"mark-{step}\\n" in last_request for step in range(STEPS))
    return median(received - answered for (_, answered), (received, _) in pairwise(times)) * 1000


def first_bytes(rig: Rig, model: ScriptedModel) -> None:
    probe = shlex.join(["python3", "-c", PROBE, str(RELAY_PORT)])
    replies = iter([command(probe, yield_time_ms=30_000), Reply("done")])
    model.script = lambda _, request: Reply("x") if request.get("user") else next(replies)
    rig.run(*RUN, "go")
    result = model.requests[-1]["input"][-1]["output"]
    direct = rig.run(sys.executable, "-c", PROBE, model.url.rpartition(":")[2])
    relayed, direct = (json.loads(re.findall(r"figures (.*)", out)[0]) for out in (result, direct))
    for case, took in relayed.items():
        added = took - direct[case]
        print(f"first byte, {case}: {took:.2f} ms, directly {direct[case]:.2f}, added {added:.2f}")


def inside(rig: Rig, model: ScriptedModel) -> float:
    model.script = steps()
    model.exchanges.clear()
    rig.run(*RUN, "go")
    times = [(exchange.received, exchange.answered) for exchange in model.exchanges]
    return median_gap(times, model.bodies[-1].decode())


def outside(rig: Rig) -> float:
    """The same Codex, image and settings, but by its own command, which asks about nothing."""
    codex, route = built_in_agents()["codex"], resolve_model(None, {}, None, rig.env).route
    config = filled(codex.files[".codex/config.toml"], settings_for(codex, route, "/workspace"))
    flags = ["--skip-git-repo-check", "--dangerously-bypass-approvals-and-sandbox"]
    given = {
        "argv": [f"{AGENT_FOLDER}/bin/codex", "exec", *flags, "go"],
        "config": config,
        "port": RELAY_PORT,
        "replies": [b"".join(responses(reply, n)).decode() for n, reply in enumerate(steps())],
    }
    events = rig.client().events("latest")
    image = next(event.data.image for event in events if isinstance(event.data, Loaded))
    container = ["docker", "run", "--rm", "-i", "--network=none", "--env=CODEX_RELAY_KEY=dummy"]
    printed = subprocess.check_output(
        [*container, image, "python3", "-c", BARE], input=json.dumps(given).encode()
    )
    found = json.loads(printed)
    return median_gap(found["times"], found["last"])


def main() -> None:
    with (
        ScriptedModel([], dialect="responses") as model,
        open_rig(model.env | NO_COMPACTION) as rig,
    ):
        rig.home.config_file.write_text("spare_sandboxes = 0")
        first_bytes(rig, model)
        rounds = [(inside(rig, model), outside(rig)) for _ in range(ROUNDS)]
    within, bare = map(median, zip(*rounds, strict=True))
    print(f"a step of Codex: {within:.1f} ms in dshd, {bare:.1f} bare, {within / bare:.2f} times")
    print("  by round:", ", ".join(f"{a:.1f} and {b:.1f}" for a, b in rounds))


if __name__ == "__main__":
    main()
