"""What a large tree costs, through the command line.

python benchmarks/trees.py [FILES ...]
"""

import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from dshd.environment.environment import MANY_FILES

DSHD = str(Path(sys.executable).with_name("dshd"))
GIT = ["git", "-c", "user.name=bench", "-c", "user.email=bench@example.invalid", "-c", "gc.auto=0"]
SIZES = (8_000, 80_000)
TURN = (DSHD, "exec", "-c", "--", "echo x >>changing.txt")
TURNS = 21
SECOND_SESSIONS = 3


@dataclass
class Figures:
    """In seconds."""

    first: float
    second: float
    second_cold: float  # the daemon has restarted, so no sandbox waits
    turn: float
    empty_turn: float
    status: float


def make_project(root: Path, files: int) -> None:
    """Files of about 3 kB, twenty to a folder, in one commit."""
    chance = random.Random(files)
    for number in range(files):
        path = root / f"part{number // 400}" / f"module{number // 20}" / f"file{number}.py"
        path.parent.mkdir(parents=True, exist_ok=True)
        lines = (f"value_{line} = compute({chance.getrandbits(32)})\n" for line in range(100))
        path.write_text("".join(lines))
    root.mkdir(exist_ok=True)
    (root / "changing.txt").write_text("start\n")
    for command in (["init", "-q"], ["add", "-A"], ["commit", "-qm", "Start"], ["gc", "-q"]):
        subprocess.run([*GIT, *command], cwd=root, check=True)
    time.sleep(2)  # git reads a file again for as long as it is as new as the index
    os.sync()


@contextmanager
def new_home(folder: Path) -> Iterator[dict[str, str]]:
    env = {name: value for name, value in os.environ.items() if not name.startswith("DSHD_")}
    env["DSHD_HOME"] = str(folder)
    try:
        yield env
    finally:
        for command in (["gc", "--older-than=0", "--force"], ["daemon", "stop"]):
            subprocess.run([DSHD, *command], env=env, stdout=subprocess.DEVNULL)


def wait_for_project_image(env: dict[str, str]) -> None:
    """It is built in the background."""
    mine = f"label=dshd.home={env['DSHD_HOME']}"
    deadline = time.monotonic() + 600
    while not subprocess.check_output(["docker", "images", "-q", "--filter", mine]):
        assert time.monotonic() < deadline, "no project image was built"
        time.sleep(1)


def measure(folder: Path, files: int) -> Figures:
    root, empty = folder / "project", folder / "empty"
    make_project(root, files)
    make_project(empty, 0)

    with new_home(folder / "home") as env:

        def timed(*command: str, cwd: Path = root) -> float:
            start = time.perf_counter()
            done = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True)
            assert done.returncode == 0, done.stderr
            return time.perf_counter() - start

        def session() -> float:
            return timed(DSHD, "exec", "--", "test -f changing.txt")

        def rested_session() -> float:
            time.sleep(first)  # long enough for a spare to be filled
            return session()

        timed(DSHD, "exec", "--", "true", cwd=empty)  # the daemon and the base image
        first = session()
        if files >= MANY_FILES:
            wait_for_project_image(env)
        second = statistics.median(rested_session() for _ in range(SECOND_SESSIONS))
        time.sleep(first)
        # In rounds, so that a slow moment of the machine falls on all three.
        rounds = [
            (timed(*TURN), timed(*TURN, cwd=empty), timed("git", "status", "--porcelain"))
            for _ in range(TURNS)
        ]
        assert (root / "changing.txt").read_text().count("x") == TURNS
        timed(DSHD, "daemon", "stop")
        timed(DSHD, "exec", "--", "true", cwd=empty)
        time.sleep(2)
        second_cold = session()
    return Figures(first, second, second_cold, *map(statistics.median, zip(*rounds, strict=True)))


def show(files: int, found: Figures) -> None:
    print(f"{files:,} files: a first session takes {found.first:.2f} s")
    for name, seconds in (("", found.second), (" after a restart", found.second_cold)):
        share = f"{seconds / found.first:.2f} of the first (target: at most 0.33)"
        print(f"  a second{name}: {seconds:.2f} s, {share}")
    extra = (found.turn - found.empty_turn) / found.status
    print(
        f"  a turn: {found.turn * 1e3:.0f} ms, or {found.empty_turn * 1e3:.0f} ms with no files: "
        f"{extra:.1f} runs of `git status` more (target: at most 8)",
        flush=True,
    )


def main() -> None:
    sizes = [int(word) for word in sys.argv[1:]] or SIZES
    results = {}
    for files in sizes:
        with tempfile.TemporaryDirectory() as folder:
            results[files] = measure(Path(folder).resolve(), files)
        show(files, results[files])
    small, large = results[min(sizes)], results[max(sizes)]
    print(
        f"With {max(sizes) / min(sizes):g} times the files, a first session takes "
        f"{large.first / small.first:.1f} times as long, a second "
        f"{large.second / small.second:.1f}, and a turn {large.turn / small.turn:.1f}"
    )


if __name__ == "__main__":
    main()
