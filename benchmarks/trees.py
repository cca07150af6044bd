"""What a large tree costs, through the command line.

python benchmarks/trees.py [FILES ...]
"""

import statistics
import sys
import time
from dataclasses import dataclass

from rig import DSHD, Rig, make_repository, open_rig

from dshd.environment.environment import MANY_FILES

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
    commands: dict[str, float]


def wait_for_project_image(rig: Rig) -> None:
    """It is built in the background."""
    deadline = time.monotonic() + 600
    while not rig.on_engine("images"):
        assert time.monotonic() < deadline, "no project image was built"
        time.sleep(1)


def measure(rig: Rig, files: int) -> Figures:
    empty, timed = rig.folder / "empty", rig.seconds
    make_repository(rig.project, files)
    make_repository(empty, 0)

    def session() -> float:
        return timed(DSHD, "exec", "--", "test -f changing.txt")

    def rested_session() -> float:
        time.sleep(first)  # long enough for a spare to be filled
        return session()

    timed(DSHD, "exec", "--", "true", cwd=empty)  # the daemon and the base image
    first = session()
    if files >= MANY_FILES:
        wait_for_project_image(rig)
    second = statistics.median(rested_session() for _ in range(SECOND_SESSIONS))
    time.sleep(first)
    # In rounds, so that a slow moment of the machine falls on all three.
    rounds = [
        (timed(*TURN), timed(*TURN, cwd=empty), timed("git", "status", "--porcelain"))
        for _ in range(TURNS)
    ]
    assert (rig.project / "changing.txt").read_text().count("x") == TURNS
    turns = map(statistics.median, zip(*rounds, strict=True))
    latest = rig.client().session().id
    commands = {name: timed(DSHD, name, latest) for name in ("diff", "undo", "fork")}
    timed(DSHD, "daemon", "stop")
    timed(DSHD, "exec", "--", "true", cwd=empty)
    time.sleep(2)
    return Figures(first, second, session(), *turns, commands)


def show(files: int, found: Figures) -> None:
    print(f"{files:,} files: a first session takes {found.first:.2f} s")
    for name, seconds in (("", found.second), (" after a restart", found.second_cold)):
        share = f"{seconds / found.first:.2f} of the first (target: at most 0.33)"
        print(f"  a second{name}: {seconds:.2f} s, {share}")
    extra = (found.turn - found.empty_turn) / found.status
    print(
        f"  a turn: {found.turn * 1e3:.0f} ms, or {found.empty_turn * 1e3:.0f} ms with no files: "
        f"{extra:.1f} runs of `git status` more (target: at most 8)"
    )
    commands = (f"{name} {seconds * 1e3:.0f} ms" for name, seconds in found.commands.items())
    print(f"  {', '.join(commands)}", flush=True)


def main() -> None:
    sizes = [int(word) for word in sys.argv[1:]] or SIZES
    results = {}
    for files in sizes:
        with open_rig() as rig:
            results[files] = measure(rig, files)
        show(files, results[files])
    small, large = results[min(sizes)], results[max(sizes)]
    print(
        f"With {max(sizes) / min(sizes):g} times the files, a first session takes "
        f"{large.first / small.first:.1f} times as long, a second "
        f"{large.second / small.second:.1f}, and a turn {large.turn / small.turn:.1f}"
    )


if __name__ == "__main__":
    main()
