"""What the tools, the policy and `dshd init` cost on large inputs, and on a quarter of each.

    python benchmarks/large_inputs.py [WORD...]    # only the cases with such a word in their name

All figures are milliseconds of CPU time, so other load on the machine matters little. `stall` is
the most that this process, which stands for the daemon, used between two rounds of its event loop.
`growth` is the cost of the whole input over that of a quarter: 4 is linear, and 16 quadratic.
"""

import json
import os
import sys
import tempfile
import time
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import anyio

from dshd.config.paths import Home
from dshd.config.recognise import recognise
from dshd.policy import load_policy
from dshd.policy.actions import bash_call
from dshd.sandbox import Backends, Limits, Sandbox
from dshd.tools.base import CallContext
from dshd.tools.builtin import SANDBOX_TOOLS
from dshd.wire.errors import DshdError

TOOLS = {tool.name: tool for tool in SANDBOX_TOOLS}
PORT = 8123  # on the sandbox's own loopback

Files = dict[str, bytes | str]


class Call(NamedTuple):
    files: Files
    tool: str
    arguments: dict[str, Any]


def source(functions: int) -> str:
    return "".join(
        f"def f{n}(x):\n    y = x + {n}\n    return y\n\n\n" for n in range(functions)
    )  # about 45 bytes each


def minified(calls: int) -> str:
    return "".join(f"a{n % 97}.b(c,{n});" for n in range(calls))


def patch(*parts: str) -> dict[str, str]:
    return {"input": f"*** Begin Patch\n{''.join(parts)}*** End Patch"}


def hunks(count: int, anchor: str = "", indent: str = "    ") -> Call:
    each = (
        f"@@ {anchor.format(n)}\n-{indent}y = x + {n}\n+    y = x - {n}\n"
        for n in range(0, count * 20, 20)
    )
    return Call(
        {"a.py": source(count * 20)}, "apply_patch", patch("*** Update File: a.py\n", *each)
    )


def edit(name: str, content: bytes | str, old: str, new: str = "z", **more: Any) -> Call:
    return Call({name: content}, "edit", {"path": name, "old": old, "new": new, **more})


def fetch(html: str) -> Call:
    return Call({"a.html": html}, "fetch", {"url": f"http://127.0.0.1:{PORT}/a.html"})


def notebook(cells: int) -> str:
    outputs = [{"output_type": "display_data", "data": {"image/png": "A" * 20_000}}]
    cell = {"cell_type": "code", "metadata": {}, "outputs": outputs}
    listed = [cell | {"id": f"c{n}", "source": [f"plot({n})"]} for n in range(cells)]
    return json.dumps({"cells": listed, "nbformat": 4, "nbformat_minor": 5}, indent=1)


# Each case takes the size, which is 1 or 4.
CALLS: dict[str, Callable[[int], Call]] = {
    "read the end of 50 MB": lambda n: Call(
        {"a.log": "line\n" * 2_500_000 * n}, "read", {"path": "a.log", "offset": 2_400_000 * n}
    ),
    "read 50 MB of UTF-16": lambda n: Call(
        {"a.log": ("a line of a log\r\n" * 370_000 * n).encode("utf-16")}, "read", {"path": "a.log"}
    ),
    "read one line of 15 MB": lambda n: Call(
        {"a.js": minified(240_000 * n)}, "read", {"path": "a.js"}
    ),
    "edit 15 MB": lambda n: edit("a.txt", source(75_000 * n), "x + 77\n"),
    "edit 15 MB of CRLF": lambda n: edit(
        "a.txt", source(70_000 * n).replace("\n", "\r\n"), "x + 77\n"
    ),
    "edit 15 MB, with no match": lambda n: edit(
        "a.txt", source(75_000 * n), "    y = compute_the_total(x, rate) + offset_of(x) * 77"
    ),
    "edit one line of 15 MB": lambda n: edit("a.js", minified(240_000 * n), "c,77)", "c,7)"),
    "edit 960 places in 4,800 lines": lambda n: edit(
        "a.py", source(240 * n), "y = x", "y = -x", all=True
    ),
    "edit 100,000 places": lambda n: edit("a.txt", source(25_000 * n), "y = x", all=True),
    "edit a notebook of 10 MB": lambda n: edit("a.ipynb", notebook(125 * n), "plot(7)"),
    "write over 4,800 lines of CRLF": lambda n: Call(
        {"a.py": source(240 * n).replace("\n", "\r\n")},
        "write",
        {"path": "a.py", "content": source(240 * n).replace("+", "-")},
    ),
    "patch 500 hunks": lambda n: hunks(125 * n),
    "patch 500 hunks with short anchors": lambda n: hunks(125 * n, anchor="def f{}("),
    "patch 500 hunks, wrongly indented": lambda n: hunks(125 * n, indent="\t"),
    "patch 200 files": lambda n: Call(
        {f"m{k}.py": source(20) for k in range(50 * n)},
        "apply_patch",
        patch(*(f"*** Update File: m{k}.py\n-def f7(x):\n+def g(x):\n" for k in range(50 * n))),
    ),
    "grep 50 MB": lambda n: Call({"a.log": "line\n" * 2_500_000 * n}, "grep", {"pattern": "in"}),
    "fetch 4,000 table rows": lambda n: fetch(
        "<table>" + "<tr><td>a</td><td><a href=b>c</a></td></tr>" * 1000 * n
    ),
    "fetch 4,000 numbered items": lambda n: fetch("<ol>" + "<li>a</li>\n" * 1000 * n),
    "fetch 4,000 icons": lambda n: fetch("<svg></svg><b>a</b>" * 1000 * n),
    "fetch 4,000 unclosed paragraphs": lambda n: fetch("<p>Some <i>words</i>.\n" * 1000 * n),
}

LINES: dict[str, Callable[[int], str]] = {
    "decide a heredoc of 5,000 lines": lambda n: f"cat > a.py <<'E'\n{source(250 * n)}E",
    "decide an unquoted one": lambda n: "cat > a <<E\n" + 'a "$b" $(date)\n' * 1250 * n + "E",
    "decide a script of 5,000 lines": lambda n: "".join(
        f'if [ -f a{k} ]; then v{k}=$((k + 1)); cp a{k} "$d"; fi\n' for k in range(1250 * n)
    ),
    "decide 5,000 commands with &&": lambda n: " && ".join(f"ls a{k}" for k in range(1250 * n)),
    "decide a pipe of 2,000 commands": lambda n: " | ".join(
        f"grep -v a{k}" for k in range(500 * n)
    ),
    "decide 50,000 arguments": lambda n: "git add " + " ".join(map(str, range(12_500 * n))),
    "decide a minified argument": lambda n: f"node -e '{minified(12_000 * n)}'",
}


def monorepo(packages: int) -> Files:
    steps = [
        {"run": "npm ci && npm test && npm run lint", "working-directory": f"p{n}"}
        for n in range(packages)
    ]
    workflow = {"on": "push", "jobs": {f"j{n}": {"steps": [each]} for n, each in enumerate(steps)}}
    manifest = json.dumps({"scripts": {"test": "jest", "lint": "eslint ."}})
    return {f"p{n}/package.json": manifest for n in range(packages)} | {
        ".github/workflows/ci.yml": json.dumps(workflow, indent=1)
    }


def makefile(targets: int) -> Files:
    names = [f"t{n}" for n in range(targets)]
    rules = "".join(f"{name}:\n\t$(CC) -o {name} {name}.c\n" for name in names)
    return {"Makefile": f"CC = cc\ntest: {' '.join(names)}\n{rules}"}


PROJECTS: dict[str, Callable[[int], Files]] = {
    "init 200 packages, each with a job": lambda n: monorepo(50 * n),
    "init a Makefile of 1,000 targets": lambda n: makefile(250 * n),
    "init a lock file of 10 MB": lambda n: {
        "package.json": "{}",
        "pnpm-lock.yaml": "lockfileVersion: '9.0'\n" + "  a@1: {}\n" * 250_000 * n,
    },
}


class Cost(NamedTuple):
    daemon: float
    sandbox: float = 0
    stall: float | None = None


async def sandbox_ms(sandbox: Sandbox) -> float:
    """What the container's ended processes and its worker have used."""
    ticks = await sandbox.run(["bash", "-c", "cut -d' ' -f14-17 /proc/[0-9]*/stat 2>/dev/null"])
    return sum(map(int, ticks.output.split())) * 10


async def cost_of_call(sandbox: Sandbox, call: Call) -> Cost:
    async def ready() -> Sandbox:
        return sandbox

    async def watch() -> None:
        while True:
            before = time.process_time()
            await anyio.sleep(0.005)
            stalls.append(time.process_time() - before)

    await sandbox.run(["find", "/workspace", "-mindepth", "1", "-delete"])
    for name, content in call.files.items():
        data = content.encode() if isinstance(content, str) else content
        await sandbox.write_file(f"/workspace/{name}", data)
    tool, stalls = TOOLS[call.tool], [0.0]
    context = CallContext("call", ready, "/workspace", anyio.Event(), lambda text: None)
    inside, start = await sandbox_ms(sandbox), time.process_time()
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(watch)
        try:
            output = await tool.run(tool.arguments(**call.arguments), context)
            failure = output.content if output.outcome != "ok" else ""
        except DshdError as error:
            failure = error.cause
        await anyio.sleep(0.01)
        tasks.cancel_scope.cancel()
    daemon = (time.process_time() - start) * 1000
    if failure:
        print(f"  ({failure[:90]})")
    return Cost(daemon, await sandbox_ms(sandbox) - inside, max(stalls) * 1000)


async def cost_of_line(folder: Path, line: str) -> Cost:
    policy = load_policy(Home(folder, folder), folder, "guarded")
    policy.decide(bash_call("ls | wc"))  # loads the parser
    start = time.process_time()
    policy.decide(bash_call(line))
    return Cost((time.process_time() - start) * 1000)


async def cost_of_init(folder: Path, files: Files) -> Cost:
    root = Path(tempfile.mkdtemp(dir=folder))
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(str(content))
    start = time.process_time()
    try:
        recognise(root)
    except DshdError as error:
        print(f"  ({error.cause[-90:]})")
    return Cost((time.process_time() - start) * 1000)


def chosen(cases: dict[str, Any]) -> dict[str, Any]:
    words = sys.argv[1:] or [""]
    return {name: make for name, make in cases.items() if any(word in name for word in words)}


async def report(cases: dict[str, Any], cost: Callable[[Any], Awaitable[Cost]]) -> None:
    for name, make in chosen(cases).items():
        quarter, whole = await cost(make(1)), await cost(make(4))
        growth = (whole.daemon + whole.sandbox) / (quarter.daemon + quarter.sandbox)
        stall = "" if whole.stall is None else f"{whole.stall:.0f}"
        print(
            f"{name:<38}{whole.daemon:8.0f}{whole.sandbox:8.0f}{stall:>8}{growth:8.1f}", flush=True
        )


async def report_calls(folder: Path) -> None:
    backend = Backends(Home(folder, folder)).named_by(os.environ)
    image = await backend.images.ensure(None, os.environ, print)
    async with anyio.create_task_group() as tasks:
        sandbox = await Sandbox.create(backend, tasks, image, Limits())
        try:
            server = ["python3", "-m", "http.server", "-b", "127.0.0.1", str(PORT)]
            await sandbox.start_job(server, cwd="/workspace")
            await sandbox.run(
                ["bash", "-c", f"until : </dev/tcp/127.0.0.1/{PORT}; do sleep .1; done"]
            )
            await report(CALLS, partial(cost_of_call, sandbox))
        finally:
            await sandbox.remove()


async def main(folder: Path) -> None:
    print(f"{'':<38}{'daemon':>8}{'sandbox':>8}{'stall':>8}{'growth':>8}")
    await report(LINES, partial(cost_of_line, folder))
    await report(PROJECTS, partial(cost_of_init, folder))
    if chosen(CALLS):
        await report_calls(folder)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        anyio.run(main, Path(scratch))
