"""What the benchmarks share: a home of their own, the real command, and a project to work on."""

import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from dshd.client import Client
from dshd.config.paths import Home

DSHD = str(Path(sys.executable).with_name("dshd"))
GIT = ["git", "-c", "user.name=bench", "-c", "user.email=bench@example.invalid", "-c", "gc.auto=0"]
NO_COMPACTION = {"DSHD_CONTEXT_WINDOW": "10000000"}


class Rig:
    def __init__(self, folder: Path, env: Mapping[str, str]) -> None:
        self.folder = folder
        self.project = folder / "project"
        self.home = Home(folder / "home", folder / "home")
        inherited = {name: value for name, value in os.environ.items() if name[:5] != "DSHD_"}
        self.env = {**inherited, **env, "DSHD_HOME": str(self.home.state)}
        self.project.mkdir()
        self.home.state.mkdir()

    def client(self, cwd: Path | str | None = None) -> Client:
        return Client(cwd=str(cwd or self.project), env=self.env)

    def run(self, *argv: str, cwd: Path | None = None) -> str:
        options = {"cwd": cwd or self.project, "env": self.env, "stdin": subprocess.DEVNULL}
        done = subprocess.run(argv, capture_output=True, text=True, **options)
        assert done.returncode == 0, f"{argv}: {done.stdout[-2000:]}{done.stderr}"
        return done.stdout

    def seconds(self, *argv: str, cwd: Path | None = None) -> float:
        began = time.perf_counter()
        self.run(*argv, cwd=cwd)
        return time.perf_counter() - began

    def on_engine(self, *listing: str) -> list[str]:
        """The ids of this home's that a `docker` command lists."""
        mine = f"label=dshd.home={self.home.state}"
        return self.run("docker", *listing, "-q", "--filter", mine).split()

    def daemon_status(self) -> dict[str, str]:
        """Linux only."""
        pid = self.client().call("GET", "/daemon")["pid"]
        lines = Path(f"/proc/{pid}/status").read_text().splitlines()
        return dict(line.split(":\t") for line in lines)

    def daemon_megabytes(self, figure: str = "VmRSS") -> float:
        return int(self.daemon_status()[figure].split()[0]) * 1024 / 1e6


@contextmanager
def open_rig(env: Mapping[str, str] = {}) -> Iterator[Rig]:
    """Afterwards its daemon, files, containers and images are gone."""
    with tempfile.TemporaryDirectory() as folder:
        rig = Rig(Path(folder).resolve(), env)
        try:
            yield rig
        finally:
            rig.run(DSHD, "daemon", "stop")
            for listing, removal in ((("ps", "-a"), "rm"), (("images",), "rmi")):
                if found := rig.on_engine(*listing):
                    subprocess.run(["docker", removal, "-f", *found], capture_output=True)


def make_repository(root: Path, files: int) -> None:
    """Files of about 3 kB, twenty to a folder, and `changing.txt`, in one commit."""
    chance = random.Random(files)
    root.mkdir(exist_ok=True)
    for number in range(files):
        path = root / f"part{number // 400}" / f"module{number // 20}" / f"file{number}.py"
        path.parent.mkdir(parents=True, exist_ok=True)
        lines = (f"value_{line} = compute({chance.getrandbits(32)})\n" for line in range(100))
        path.write_text("".join(lines))
    (root / "changing.txt").write_text("start\n")
    for command in (["init", "-q"], ["add", "-A"], ["commit", "-qm", "Start"], ["gc", "-q"]):
        subprocess.run([*GIT, *command], cwd=root, check=True)
    time.sleep(2)  # git reads a file again for as long as it is as new as the index
    os.sync()
