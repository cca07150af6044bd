"""The two projects that are made of a task: one for the agent, and one with the hidden tests.

Nothing lands in either. So all runs of a task share them, and with them what `setup` has built.
"""

import os
import shutil
import subprocess
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from dshd.evaluation.suite import Task


class TaskProjects:
    """They exist from the first of a task's `runs` to the last."""

    def __init__(self, task: Task, out: Path, runs: int) -> None:
        self.task = task
        self._folder = out / ".projects" / task.name
        self.for_agent, self.for_judging = self._folder / "work", self._folder / "judged"
        self._runs_left, self._are_made = runs, False
        self._lock = threading.Lock()

    @contextmanager
    def for_one_run(self) -> Iterator[None]:
        try:
            with self._lock:
                if not self._are_made:
                    self._make()
            yield
        finally:
            with self._lock:
                self._runs_left -= 1
                if not self._runs_left:
                    self.remove()

    def remove(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)

    def _make(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)
        tree, hidden = self.task.files("tree"), self.task.files("hidden")
        _lay_out(self.for_agent, tree)
        folders = {folder for path in hidden for folder in path.parents}
        kept = [path for path in tree.keys() - folders if hidden.keys().isdisjoint(path.parents)]
        _lay_out(self.for_judging, {path: tree[path] for path in kept} | hidden)
        # A hidden test that a .gitignore matches would otherwise stay out of the sandbox.
        track = [
            "add",
            "--force",
            "--intent-to-add",
            "--pathspec-from-file=-",
            "--pathspec-file-nul",
        ]
        _git(self.for_judging, "--literal-pathspecs", *track, stdin=b"\0".join(map(bytes, hidden)))
        self._are_made = True


def _lay_out(project: Path, files: Mapping[Path, Path]) -> None:
    # The folders come first, so that nothing is written through a symlink of the task's.
    for folder in {Path(), *(path.parent for path in files)}:
        (project / folder).mkdir(parents=True, exist_ok=True)
    for path in sorted(files, key=lambda path: files[path].is_symlink()):
        # With the same times, dshd could take this for a project that was deleted, and has moved.
        shutil.copy(files[path], project / path, follow_symlinks=False)
    # Without this, a repository around it, holding the hidden tests, would be the project.
    _git(project, "init", "--quiet", "--template=")


def _git(project: Path, *arguments: str, stdin: bytes = b"") -> None:
    env = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    subprocess.run(["git", *arguments], cwd=project, env=env, input=stdin, check=True)
