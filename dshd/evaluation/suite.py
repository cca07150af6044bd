"""A suite is a folder of tasks: each a `prompt.md`, `tree/`, `hidden/` and perhaps `task.toml`."""

import codecs
import hashlib
import io
import os
import stat
import tarfile
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal

from dshd.config.project import ProjectConfig
from dshd.config.toml import Table, read_bytes, read_toml
from dshd.config.trust import CONFIG_FILE
from dshd.wire.errors import UsageError

Part = Literal["tree", "hidden"]

_LAYOUT = "Each task is a folder with prompt.md, tree/ and hidden/."


class TaskConfig(Table):
    test: str | None = None


@dataclass(frozen=True)
class Task:
    folder: Path
    prompt: str
    test: str  # the command that runs the hidden tests

    @property
    def name(self) -> str:
        return self.folder.name

    def files(self, part: Part) -> dict[Path, Path]:
        """Where each file and symlink is, by its path in the project."""
        root, found = self.folder / part, list[Path]()
        for folder, folders, names in os.walk(root):
            folders[:] = set(folders) - {".git"}  # its history may hold the answer
            paths = (Path(folder, name) for name in {*folders, *names} - {".git"})
            found += (path for path in paths if path.is_symlink() or path.is_file())
        return {path.relative_to(root): path for path in sorted(found)}

    @cached_property
    def fingerprint(self) -> str:
        """Changes whenever the task does, so that an old result is not taken for a new one."""
        paths = [*self.files("tree").values(), *self.files("hidden").values()]
        files = [(str(path.relative_to(self.folder)), _content_of(path)) for path in paths]
        return hashlib.sha256(ascii([self.prompt, self.test, files]).encode()).hexdigest()

    def archive(self, part: Part, paths: Iterable[str]) -> bytes:
        """A tar file of whichever of these paths that part has."""
        files = self.files(part)
        with tarfile.open(fileobj=(content := io.BytesIO()), mode="w") as tar:
            for path in paths:
                if source := files.get(Path(path)):
                    tar.add(source, path)
        return content.getvalue()


def read_suite(suite: Path) -> list[Task]:
    folders = sorted(path for path in suite.iterdir() if path.is_dir())
    if (suite / "tree").is_dir() and (suite / "hidden").is_dir():
        raise UsageError(f"{suite} is a task, not a suite.", "Name the folder that it is in.")
    tasks = [_read_task(folder) for folder in folders if not folder.name.startswith((".", "_"))]
    if not tasks:
        raise UsageError(f"{suite} holds no tasks.", _LAYOUT)
    return tasks


def _read_task(folder: Path) -> Task:
    prompts = [path for path in folder.iterdir() if path.name.lower() == "prompt.md"]
    own = read_toml(folder / "task.toml", TaskConfig).test
    projects = read_toml(folder / "tree" / CONFIG_FILE, ProjectConfig).test
    task = Task(folder, "".join(map(_text_of, prompts)), own or projects or "pytest")
    parts = {
        "prompt.md": task.prompt,
        "tree/": (folder / "tree").is_dir(),
        "hidden/": task.files("hidden"),
    }
    if missing := [name for name, present in parts.items() if not present]:
        raise UsageError(f"In the task {folder}, {missing[0]} is missing or empty.", _LAYOUT)
    return task


def _text_of(file: Path) -> str:
    content = read_bytes(file) or b""
    is_wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        return content.decode("utf-16" if is_wide else "utf-8-sig").replace("\r\n", "\n").strip()
    except UnicodeDecodeError as error:
        raise UsageError(f"{file} is not UTF-8 text.", "Save it as UTF-8.") from error


def _content_of(path: Path) -> object:
    if path.is_symlink():
        return os.readlink(path)
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest(), path.stat().st_mode & stat.S_IXUSR
