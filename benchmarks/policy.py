"""What policy costs with 1,000 rules, beside the cheapest command that it could judge."""

import json
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from dshd.config.paths import Home
from dshd.policy import load_policy
from dshd.policy.actions import Connect, RunLine, WritePath

CALLS = {
    "one command": RunLine("git status --short"),
    "a list and a pipe": RunLine("cd api && pytest -q tests/unit 2>&1 | tail -20"),
    "a wrapper and a file": RunLine("timeout 60 git -C api diff --stat > out/diff.txt"),
    "a substitution": RunLine('echo "changed: $(git diff --name-only | wc -l)"'),
    "a write": WritePath("/workspace/src/app/models/order.py"),
    "a connection": Connect("files.host7.example.com", 443),
}


def thousand_rules() -> str:
    tables = {
        "allow.run": ["cd", "echo", "pytest", "tail", "wc", "git status|diff"]
        + [f"tool{n} build|test" for n in range(294)],
        "ask.run": [f"git task{n} ... --force*" for n in range(200)],
        "deny.run": [f"danger{n}" for n in range(100)],
        "deny.read": [f"*.key{n}" for n in range(50)] + [f"vault{n}/" for n in range(50)],
        "deny.write": [f"src/generated{n}/**" for n in range(200)],
        "allow.net": [f"*.host{n}.example.com" for n in range(100)],
    }
    return "\n".join(f"{key} = {json.dumps(rules)}" for key, rules in tables.items())


def microseconds(work: Callable[[], object], rounds: int = 500) -> float:
    times = []
    for _ in range(rounds):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times) * 1e6


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        (root / "rules.toml").write_text(thousand_rules())
        load = partial(load_policy, Home(root, root), root, "rules.toml")
        policy = load()
        bash = microseconds(partial(subprocess.run, ["bash", "-c", "true"], check=True))
        work = {f"decide {name}": partial(policy.decide, [call]) for name, call in CALLS.items()}
        work["hide a path, or not"] = partial(policy.hides, "src/app/models/order.py")
        work["load unchanged files"] = load
        print(f"{'median':<30}{'dshd':>10}{'bash -c true':>15}{'ratio':>8}")
        for name, each in work.items():
            cost = microseconds(each)
            print(f"{name:<30}{cost:>7.0f} µs{bash:>12.0f} µs{cost / bash:>8.2f}")


if __name__ == "__main__":
    main()
