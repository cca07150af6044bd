"""Following a script through task runners, npm and other scripts to what really runs."""

import os
import re
import shlex
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from fnmatch import fnmatch
from functools import cache
from pathlib import Path

from dshd.config.project import NODE_MANAGERS
from dshd.config.recognise.files import items, json_of, strings, table, text_of, toml_of, variables
from dshd.config.recognise.jobs import shell
from dshd.config.recognise.jobs.job import WORKSPACE, Command, Job, Step
from dshd.config.recognise.jobs.just import just_steps
from dshd.config.recognise.jobs.make import Makefile
from dshd.config.recognise.jobs.nox import nox_sessions
from dshd.config.recognise.jobs.tox import tox_environments

_DEEPEST = 30
_MOST_COMMANDS = 5000


class Follower:
    """Fills a job with the commands that its steps lead to, the ones on the way included.

    A tox environment or nox session installs its own packages, so it becomes a further job.
    """

    def __init__(self, root: Path, job: Job, python: str = "3.11") -> None:
        self.jobs = [job]
        self._root, self._python = root, python
        self._seen: set[tuple[int, tuple[str, ...], Path]] = set()
        self._depth = 0
        self._makefile = cache(Makefile)  # each prerequisite leads back to it

    def follow(self, steps: Iterable[Step]) -> list[Job]:
        self._steps(steps, Command((), {}, self._root), self.jobs[0])
        return self.jobs

    def _steps(self, steps: Iterable[Step], caller: Command, job: Job) -> None:
        for step in steps:
            env = caller.env | {k: shell.substitute(v, caller.env) for k, v in step.env.items()}
            self._script(step.script, env, self._path(caller.folder, step.folder), caller, job)

    def _script(
        self, script: str, env: dict[str, str], folder: Path, caller: Command, job: Job
    ) -> None:
        # A variable keeps its first value, since a later one is as a rule under some condition.
        local, outer = {"PWD": WORKSPACE, "GITHUB_WORKSPACE": WORKSPACE}, []
        for line in shell.lines(script):
            for words in shell.split(shell.substitute(line, env | local)):
                exports = words[:1] == ["export"]
                given, words = _assignments(words[exports:])
                if exports or not words:
                    local = given | local
                    env = env | {name: local[name] for name in given if exports}
                elif words == ["("]:
                    outer.append(folder)
                elif words == [")"]:
                    folder = outer.pop() if outer else folder
                elif words[0] == "cd":
                    folder = self._path(folder, words[-1])
                else:
                    self._command(Command(tuple(words), env | given, folder, caller), job)

    def _command(self, command: Command, job: Job) -> None:
        key = (id(job), command.words, command.folder)
        too_far = self._depth > _DEEPEST or len(self._seen) > _MOST_COMMANDS
        if key in self._seen or too_far or not command.folder.is_dir():
            return
        self._seen.add(key)
        job.commands.append(command)
        self._depth += 1
        given, inner = _assignments(shell.launched(command.words) or ())
        if inner:
            self._command(replace(command, words=tuple(inner), env=command.env | given), job)
        self._steps(self._called(command), command, job)
        for steps in self._environments(command):
            self.jobs.append(own := replace(job, commands=[], earlier=job.commands[:]))
            self._steps(steps, command, own)
        self._depth -= 1

    def _environments(self, command: Command) -> Iterator[list[Step]]:
        if self._depth < _DEEPEST and len(self.jobs) == 1:  # once is enough, and tox may call tox
            if command.program == "tox":
                yield from tox_environments(command.folder, command.words, self._python)
            elif command.program == "nox":
                yield from nox_sessions(command.folder, command.words)

    def _called(self, command: Command) -> Iterator[Step]:
        name, rest = command.program, command.words[1:]
        if name == "make":
            yield from self._make(command)
        elif name == "just":
            yield from just_steps(command.folder, rest)
        elif name in (*NODE_MANAGERS, "run-s", "run-p", "npm-run-all"):
            yield from self._package_scripts(command)
        elif name == "hatch" and rest[:1] == ("run",):
            yield from _hatch(command.folder, shell.operands(rest[1:]))
        elif name == "poe":
            yield from _poe(command.folder, "".join(shell.operands(rest)[:1]))
        elif name in ("bash", "sh"):
            script = "".join(shell.operands(rest)[:1])
            yield Step(script if "-c" in rest else text_of(self._path(command.folder, script)))
        elif "/" in command.words[0]:
            path = self._path(command.folder, command.words[0])
            if _is_shell_script(path):
                yield Step(text_of(path))

    def _make(self, command: Command) -> Iterator[Step]:
        folder = "".join(shell.options(command.words, "-C")[:1]) or "."
        given = command.env | variables(list(command.words))
        for target in shell.operands(command.words[1:], "-C -f"):
            for step in self._makefile(self._path(command.folder, folder)).steps(target, given):
                yield replace(step, folder=folder)

    def _package_scripts(self, command: Command) -> Iterator[Step]:
        elsewhere = ("--prefix", "--dir", "-C", "--cwd", "--filter", "--workspace")
        folder = "".join(shell.options(command.words, *elsewhere)[:1]) or "."
        package = json_of(self._path(command.folder, folder) / "package.json")
        scripts = variables(table(package, "scripts"))
        words = shell.operands(command.words[1:], " ".join(elsewhere))
        if words[:1] in (["run"], ["run-script"]):
            words = shell.operands(words[1:], " ".join(elsewhere))
        arguments = ""
        if command.program in NODE_MANAGERS:
            words, arguments = words[:1], shlex.join(each for each in words[1:] if each != "--")
        for pattern in words:
            # pnpm takes a regular expression, as a rule one that is just a prefix.
            pattern = pattern.strip("/^").rstrip(".*") + "*" if pattern[0] == "/" else pattern
            for name in (each for each in scripts if fnmatch(each, pattern)):
                yield Step(scripts.get(f"pre{name}", ""), folder=folder)
                yield Step(f"{scripts[name]} {arguments}", folder=folder)
                yield Step(scripts.get(f"post{name}", ""), folder=folder)

    def _path(self, folder: Path, written: str) -> Path:
        """Where a path leads. What lies outside the project is never read."""
        if shell.UNKNOWN in written:  # as a rule a script's way to the root, or a scratch folder
            return folder
        inside = self._root / written.removeprefix(WORKSPACE).lstrip("/")
        path = inside if written.startswith(WORKSPACE) else folder / written
        usable = "\0" not in written and len(os.fsencode(written)) < 255
        if usable and (real := Path(os.path.realpath(path))).is_relative_to(self._root):
            return real
        return Path(os.devnull)


def _assignments(words: Sequence[str]) -> tuple[dict[str, str], list[str]]:
    count = next((n for n, w in enumerate(words) if not shell.ASSIGNMENT.match(w)), len(words))
    return variables(list(words[:count])), list(words[count:])


def _is_shell_script(path: Path) -> bool:
    if not (path.is_file() and os.access(path, os.R_OK)):
        return False
    with path.open("rb") as file:
        return path.suffix == ".sh" or bool(re.match(rb"#!.*\b(ba)?sh\b", file.readline(200)))


def _poe(folder: Path, name: str) -> Iterator[Step]:
    task = table(toml_of(folder / "pyproject.toml"), "tool", "poe", "tasks").get(name)
    sequence = items(task if isinstance(task, list) else table(task).get("sequence"))
    for each in sequence or [task]:
        # In a sequence, a bare string names another task.
        given = variables(table(each) or {"ref" if sequence else "cmd": each})
        line = f"poe {given['ref']}" if "ref" in given else given.get("cmd") or given.get("shell")
        yield Step(line or "", variables(table(task, "env")))


def _hatch(folder: Path, words: list[str]) -> Iterator[Step]:
    hatch = toml_of(folder / "hatch.toml") or table(
        toml_of(folder / "pyproject.toml"), "tool", "hatch"
    )
    name, _, script = "".join(words[:1]).rpartition(":")
    env = table(hatch, "envs", "default") | table(hatch, "envs", name)
    needed = strings(env.get("dependencies")) + strings(env.get("extra-dependencies"))
    yield Step(
        shlex.join(["pip", "install", f".[{','.join(strings(env.get('features')))}]", *needed])
    )
    for line in strings(table(env, "scripts").get(script)) or [script]:
        line = re.sub(r"\{args:?(.*?)\}", r"\1", line)
        yield Step(f"{line} {shlex.join(words[1:])}", variables(env.get("env-vars")))
