"""What a large tree costs, through the command line, beside git on the same tree.

python benchmarks/trees.py [FILES ...]
"""

import statistics
import sys
import time

from rig import DSHD, GIT, Rig, make_repository, open_rig

from dshd.environment.environment import MANY_FILES
from dshd.llm.jsontext import Json
from dshd.llm.scripted import Reply, ScriptedModel

SIZES = (8_000, 30_000, 80_000)
TURN = (DSHD, "exec", "-c", "--", "echo x >>changing.txt")
TESTED_TURN = (DSHD, "run", "--test=pytest -q test_shop.py", "Change the fee.")
TURNS, TESTED_TURNS, SECOND_SESSIONS = 21, 5, 3
SHOP = {
    "shop.py": "def fee(total):\n    return min(5, 100 + total)\n",
    "test_shop.py": "import shop\n\ndef test_fee():\n    assert shop.fee(1) == 5\n",
}


class Model:
    """In each turn it runs one command, and is done. It notes when it is asked."""

    def __init__(self) -> None:
        self.command = "test -f changing.txt"
        self.asked: list[float] = []

    def __call__(self, number: int, request: Json) -> Reply:
        self.asked.append(time.perf_counter())
        calls = [("bash", {"command": self.command})]
        return Reply(calls=calls) if len(self.asked) % 2 else Reply("Done.")


class Trial:
    def __init__(self, rig: Rig, model: Model, files: int) -> None:
        self.rig, self.model, self.files = rig, model, files
        self.empty = rig.folder / "empty"
        for root, count in ((rig.project, files), (self.empty, 0)):
            root.mkdir(exist_ok=True)
            for name, text in SHOP.items():
                (root / name).write_text(text)
            make_repository(root, count)
        self.first = 0.0  # the seconds of the first session

    def first_session(self) -> None:
        rig, scratch = self.rig, self.rig.folder / "scratch.git"
        rig.run(DSHD, "run", "Look.", cwd=self.empty)  # the daemon and the base image
        git = (*GIT, f"--git-dir={scratch}", "--work-tree=.")
        rig.run(*git, "init", "-q")
        commit = rig.seconds(*git, "add", "-A") + rig.seconds(*git, "commit", "-qm", "Start")
        rig.run("sync")
        began = time.perf_counter()
        self.first = rig.seconds(DSHD, "run", "Look.")
        show(f"`git add -A && git commit`: {commit:.2f} s")
        show(f"a first session: {self.first:.2f} s, {self.first / commit:.2f} times that", 2)
        show(f"its first request: after {self.model.asked[-2] - began:.2f} s")

    def second_session(self, when: str) -> None:
        def session() -> float:
            self.rest()
            return self.rig.seconds(DSHD, "exec", "--", "test -f changing.txt")

        seconds = statistics.median(session() for _ in range(1 if when else SECOND_SESSIONS))
        show(f"a second{when}: {seconds:.2f} s, {seconds / self.first:.2f} of the first", 0.33)

    def turns(self) -> None:
        self.rest()
        self.compare("a turn", [self.round(*TURN) for _ in range(TURNS)])
        assert (self.rig.project / "changing.txt").read_text().count("x") == TURNS
        latest = self.rig.client().session().id
        names = ("diff", "undo", "fork")
        show(", ".join(f"{n} {self.rig.seconds(DSHD, n, latest) * 1e3:.0f} ms" for n in names))

    def tested_turns(self) -> None:
        """The first also tests the user's own files, and is not counted."""
        rounds = []
        for number in range(TESTED_TURNS + 1):
            self.model.command = f"sed -i -E 's/[0-9]{{3}}/{101 + number}/' shop.py"
            rounds.append(self.round(*TESTED_TURN, *(["-c"] if number else []), rests=True))
            assert str(101 + number) in (self.rig.project / "shop.py").read_text()
        self.compare("a turn with tests", rounds[1:])

    def round(self, *turn: str, rests: bool = False) -> tuple[float, float, float]:
        """One of each, so that a slow moment of the machine falls on all three."""
        timed = self.rig.seconds
        if rests:
            self.rest()
        status = statistics.median(timed("git", "status", "--porcelain") for _ in range(3))
        large = timed(*turn)
        if rests:
            self.rest()
        return timed(*turn, cwd=self.empty), status, large

    def compare(self, name: str, rounds: list[tuple[float, float, float]]) -> None:
        empty, status, large = map(statistics.median, zip(*rounds, strict=True))
        times = f"{large * 1e3:.0f} ms, or {empty * 1e3:.0f} ms with no files"
        extra = f"{(large - empty) / status:.1f} runs of `git status` ({status * 1e3:.0f} ms) more"
        show(f"{name}: {times}: {extra}", 8)

    def rest(self) -> None:
        """As long as a person takes to read, in which the next sandbox is made ready."""
        time.sleep(1 + self.first / 2)

    def wait_for_project_image(self) -> None:
        """It is built in the background."""
        deadline = time.monotonic() + 600
        while self.files >= MANY_FILES and not self.rig.on_engine("images"):
            assert time.monotonic() < deadline, "no project image was built"
            time.sleep(1)


def show(figure: str, target: float | None = None) -> None:
    print(f"  {figure}" + (f" (target: at most {target})" if target else ""), flush=True)


def measure(files: int) -> None:
    print(f"{files:,} files", flush=True)
    with ScriptedModel(model := Model()) as server, open_rig(server.env) as rig:
        trial = Trial(rig, model, files)
        trial.first_session()
        trial.wait_for_project_image()
        trial.second_session("")
        trial.turns()
        trial.tested_turns()
        rig.run(DSHD, "daemon", "stop")
        rig.run(DSHD, "exec", "--", "true", cwd=trial.empty)
        trial.second_session(" after a restart")


if __name__ == "__main__":
    for size in [int(word) for word in sys.argv[1:]] or SIZES:
        measure(size)
