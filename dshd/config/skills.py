"""Finding skills and commands: prompts in Markdown files, which a person calls as `/NAME`.

A skill is a folder with a SKILL.md, and the model may read it unasked. A command is a lone file.
"""

import os
import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from dshd.config.instruction_files import MOST_BYTES, as_text, down_to

PREFIX = "skill:"  # reaches one whose name a client has taken for a command of its own
INVOCATION = re.compile(r"/(\w[\w.:-]*)(?:\s+(.*))?", re.DOTALL)  # not a path, such as /usr/bin

_PLACES = (".claude", ".codex", ".github", ".agents", ".dshd")  # a later one wins a name
_PLACES_OF_COMMANDS = (".claude", ".dshd")
_DEEPEST = 3  # folders below `commands`; a link may lead in a circle
_LONGEST_DESCRIPTION = 1024
_FRONT_MATTER = re.compile(r"---[ \t]*(|\n.*?)\n---[ \t]*(?:\n|\Z)", re.DOTALL)
# Not a YAML parser, which would refuse the unquoted colons that many descriptions have.
_FIELD = re.compile(r"^([\w-]+)[^\S\n]*:(.*(?:\n(?:[ \t#-].*|$))*)", re.MULTILINE)
_BLOCK = re.compile(r"\s*[>|][-+\d]*[ \t]*(?:#.*)?\n")
_QUOTED = re.compile(r"""(["'])(.*)\1(?: #.*)?""")
_COMMENT = re.compile(r"(?:^#|(?<!\S)#(?!\S)).*", re.MULTILINE)  # but #12 and #general are words
_YES = re.compile(r"(true|yes|on|1)\b", re.IGNORECASE)
_NO = re.compile(r"(false|no|off|0)\b", re.IGNORECASE)


class Files(Protocol):
    """A snapshot, or a folder on the disk. What is not there is empty."""

    def read(self, path: str) -> bytes: ...

    def folder(self, path: str) -> tuple[Sequence[str], Sequence[str]]:
        """Its files, and its folders. A link may be listed as either."""


@dataclass(frozen=True)
class DiskFiles:
    root: Path

    def read(self, path: str) -> bytes:
        try:
            with open(self.root / path, "rb", opener=_without_waiting) as file:
                return file.read(MOST_BYTES + 1) or b""
        except OSError:
            return b""

    def folder(self, path: str) -> tuple[Sequence[str], Sequence[str]]:
        _, folders, files = next(os.walk(self.root / path), ("", [], []))
        return sorted(files), sorted(folders)


def _without_waiting(path: str, flags: int) -> int:
    return os.open(path, flags | os.O_NONBLOCK)  # it may be a pipe


@dataclass(frozen=True)
class Skill:
    name: str
    body: str
    fields: Mapping[str, str]  # the front matter
    path: str  # of its file, from the project's root or else from `shelf`
    shelf: Path | None  # dshd's config folder, for one of the user's own
    is_command: bool

    @property
    def description(self) -> str:
        first_line = self.body.partition("\n")[0].lstrip("# ")
        said = self.fields.get("description") or first_line, self.fields.get("when_to_use", "")
        return " ".join(said).strip()[:_LONGEST_DESCRIPTION]

    @property
    def is_for_model(self) -> bool:
        return not _YES.match(self.fields.get("disable-model-invocation", ""))

    @property
    def is_for_user(self) -> bool:
        return not _NO.match(self.fields.get("user-invocable", ""))

    @property
    def slash_name(self) -> str:
        """What is typed after the slash. A name with spaces gives way to the folder's."""
        is_title = " " in self.name and not self.is_command
        name = posixpath.basename(posixpath.dirname(self.path)) if is_title else self.name
        return re.sub(r"[^\w.:-]+", "-", name)


def find_all(project: Files, subfolder: str, config: Path) -> list[Skill]:
    """In rising rank: a skill beats a command, a project's the user's, and a nearer one too."""
    own = DiskFiles(config)
    found = [*_commands(own, "commands", config), *_skills(own, "skills", config)]
    for folder in down_to(subfolder):
        for place in _PLACES_OF_COMMANDS:
            found += _commands(project, posixpath.join(folder, place, "commands"), None)
        for place in _PLACES:
            found += _skills(project, posixpath.join(folder, place, "skills"), None)
    return [skill for skill in found if skill.body]


def find_invocable(project: Files, subfolder: str, config: Path) -> dict[str, Skill]:
    """Those that a person may call, by what is typed after the slash."""
    named = {skill.slash_name: skill for skill in find_all(project, subfolder, config)}
    return {name: skill for name, skill in sorted(named.items()) if skill.is_for_user}


def _skills(files: Files, shelf: str, config: Path | None) -> Iterator[Skill]:
    for name in _entries(files, shelf):
        for file in files.folder(f"{shelf}/{name}")[0]:
            if file.lower() == "skill.md":
                path = f"{shelf}/{name}/{file}"
                fields, body = _parse(files.read(path))
                yield Skill(fields.get("name") or name, body, fields, path, config, False)


def _commands(
    files: Files, folder: str, config: Path | None, above: tuple[str, ...] = ()
) -> Iterator[Skill]:
    for name in _entries(files, folder):
        path, (stem, suffix) = f"{folder}/{name}", posixpath.splitext(name)
        if suffix.lower() == ".md":
            fields, body = _parse(files.read(path))
            yield Skill(":".join([*above, stem]), body, fields, path, config, True)
        elif len(above) < _DEEPEST:
            yield from _commands(files, path, config, (*above, name))


def _entries(files: Files, folder: str) -> list[str]:
    return [name for names in files.folder(folder) for name in names if not name.startswith(".")]


def _parse(content: bytes) -> tuple[dict[str, str], str]:
    """The front matter, and the rest."""
    text = as_text(content)
    front = _FRONT_MATTER.match(text)
    pairs = _FIELD.findall(front[1]) if front else []
    fields = {key.lower(): _value(written) for key, written in pairs}
    return fields, text[front.end() if front else 0 :].strip()


def _value(written: str) -> str:
    """A field's text on one line, without YAML's quotes, comments and marks for a block."""
    if block := _BLOCK.match(written):
        return " ".join(written[block.end() :].split())
    if quoted := _QUOTED.fullmatch(" ".join(written.split())):
        return quoted[2].replace("''" if quoted[1] == "'" else '\\"', quoted[1])
    return " ".join(_COMMENT.sub("", written).split())
