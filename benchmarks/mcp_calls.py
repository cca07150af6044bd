"""What a call through `dshd mcp` costs, beside `docker exec` into the same container.

The client is the official SDK. Each call brings the user's edits in, passes policy, is logged to
disk before and after it runs, and has its changes looked for.

python benchmarks/mcp_calls.py [FILES]
"""

import statistics
import subprocess
import sys
import time
from collections import defaultdict
from pathlib import Path

import anyio
import mcp
from rig import DSHD, make_repository, open_rig

from dshd.client import Client
from dshd.wire.events import Event
from dshd.wire.events.workspace import Loaded

ROUNDS = 60
TARGET = 0.5
SETTLING_SECONDS = 3  # newer files are read again by each snapshot


def container_of(client: Client) -> str:
    events = (item.data for item in client.events() if isinstance(item, Event))
    return next(data.container for data in events if isinstance(data, Loaded))


def docker_exec(container: str) -> None:
    command = ["docker", "exec", container, "bash", "-c", "echo hi"]
    assert subprocess.check_output(command) == b"hi\n"


async def measure(project: Path, env: dict[str, str]) -> dict[str, float]:
    samples = defaultdict(list)
    server = mcp.StdioServerParameters(command=DSHD, args=["mcp"], cwd=project, env=env)
    async with mcp.Client(server) as agent:

        async def call(label: str, expected: str, tool: str, **arguments: str) -> None:
            start = time.perf_counter()
            result = await agent.call_tool(tool, arguments)
            samples[label].append(time.perf_counter() - start)
            assert expected in result.model_dump_json(), result

        def time_docker_exec() -> None:
            start = time.perf_counter()
            docker_exec(container)
            samples["docker exec"].append(time.perf_counter() - start)

        await agent.call_tool("bash", {"command": "true"})
        container = container_of(Client(cwd=str(project), env=env))
        await anyio.sleep(SETTLING_SECONDS)
        for _ in range(ROUNDS):  # in turns, so that each meets the same load
            time_docker_exec()
            await call("bash: echo hi", '"hi\\n"', "bash", command="echo hi")
            await call("read", "value_99", "read", path="part0/module0/file0.py")
        for number in range(ROUNDS):
            time_docker_exec()
            await call("write, and land it", "Landed", "write", path="new", content=str(number))
            assert (project / "new").read_text() == str(number)
    return {label: statistics.median(times) * 1000 for label, times in samples.items()}


def main(files: int) -> None:
    with open_rig() as rig:
        make_repository(rig.project, files)
        medians = anyio.run(measure, rig.project, rig.env)
    print(f"A project of {files:,} files; the target is {TARGET} of a docker exec")
    for label, median in medians.items():
        print(f"{label:<24}{median:8.1f} ms{median / medians['docker exec']:8.2f}")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 200)
