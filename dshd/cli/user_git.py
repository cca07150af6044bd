"""Running the user's own git, as they would."""

import os
import shutil
import subprocess
from contextlib import suppress
from pathlib import Path

from dshd.client.launch import absolute_search_path
from dshd.wire.errors import DshdError


def git_command(*args: str) -> list[str]:
    if not (git := shutil.which("git", path=absolute_search_path())):
        raise DshdError("There is no git on your PATH.", "Install git 2.34 or later.")
    return [git, *args]


class Git:
    """Git as the user would run it at the project's root, with all of their settings."""

    def __init__(self, root: str, **env: str) -> None:
        self._root = root
        self._env = os.environ | env

    def ask(self, *args: str, feed: bytes = b"") -> str:
        done = subprocess.run(
            git_command(*args), cwd=self._root, env=self._env, input=feed, capture_output=True
        )
        if done.returncode and done.stderr:
            said = done.stderr.decode(errors="replace").strip()
            raise DshdError(f"`git {args[0]}` failed: {said}", "Mend that, and try again.")
        return os.fsdecode(done.stdout).removesuffix("\n")

    def save(self, file: Path, *args: str) -> None:
        """Write what git prints, byte for byte."""
        with file.open("wb") as output:
            subprocess.run(git_command(*args), cwd=self._root, env=self._env, stdout=output)

    def hand_over(self, *args: str) -> bool:
        """Give git the terminal, and say if it succeeds. Ctrl-C is for git to act on."""
        with subprocess.Popen(git_command(*args), cwd=self._root, env=self._env) as git:
            while git.returncode is None:
                with suppress(KeyboardInterrupt):
                    git.wait()
        return git.returncode == 0

    def own_file(self, name: str) -> Path:
        return Path(self._root, self.ask("rev-parse", "--git-path", name))

    def head(self) -> str | None:
        return self.ask("rev-parse", "-q", "--verify", "HEAD") or None
