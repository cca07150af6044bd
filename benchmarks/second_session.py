"""How long a project's first session takes to run a command, and how long later ones take.

python benchmarks/second_session.py [FILES...]
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

DSHD = str(Path(sys.executable).with_name("dshd"))
SIZES = [int(size) for size in sys.argv[1:]] or [10, 8_000, 80_000]
GIT = ["git", "-c", "user.name=u", "-c", "user.email=u@example.com", "-c", "gc.auto=0"]


def make_project(root: Path, files: int) -> None:
    for number in range(files):
        path = root / f"d{number // 2000}/e{number // 40}/f{number}.py"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(os.urandom(1500).hex())
    for command in (["init", "-q"], ["add", "-A"], ["commit", "-qm", "all"], ["repack", "-adq"]):
        subprocess.run([*GIT, *command], cwd=root, check=True)
    time.sleep(2)  # newer files than that are read twice


def docker(*arguments: str) -> list[str]:
    return subprocess.check_output(["docker", *arguments], text=True).split()


def measure(folder: Path, files: int) -> None:
    root, home = folder / "project", folder / "home"
    mine = ("--filter", f"label=dshd.home={home}")
    make_project(root, files)

    def dshd(*arguments: str) -> float:
        started = time.perf_counter()
        env = os.environ | {"DSHD_HOME": str(home)}
        subprocess.run([DSHD, *arguments], cwd=root, env=env, check=True, capture_output=True)
        return time.perf_counter() - started

    def later(when: str) -> None:
        (root / "d0/e0/f0.py").write_text(when)
        took = dshd("exec", "--", "true")
        print(f"  {when:<28}{took:6.2f} s  {took / first:4.2f} of the first", flush=True)

    def settle() -> None:
        """Wait for what the daemon does in the background."""
        time.sleep(2)
        while files > 2000 and not docker("images", "-q", *mine):
            time.sleep(1)
        time.sleep(first / 2)

    try:
        dshd("daemon", "start")
        first = dshd("exec", "--", "true")
        print(f"{files:,} files\n  {'first':<28}{first:6.2f} s", flush=True)
        later("straight after it")
        settle()
        later("after a pause")
        dshd("daemon", "stop")
        dshd("daemon", "start")
        later("after a restart of dshd")
    finally:
        dshd("daemon", "stop")
        for container in docker("ps", "-aq", *mine):
            docker("rm", "-f", container)
        for image in docker("images", "-q", *mine):
            docker("rmi", image)


if __name__ == "__main__":
    for size in SIZES:
        with tempfile.TemporaryDirectory() as scratch:
            measure(Path(scratch).resolve(), size)
