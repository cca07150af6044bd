"""What a recogniser is given, and what it suggests."""

import re
import shlex
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from dshd.config.recognise.files import Document
from dshd.config.recognise.jobs import Command, Job
from dshd.config.recognise.jobs.shell import UNKNOWN

# Variables that are about the machine, CI itself or installing, and so not about the tests.
_NOT_FOR_TESTS = re.compile(
    r"(CI|GITHUB|GH|PIP|UV|POETRY|COVERAGE|CODECOV|CODACY|COVERALLS|NPM|YARN|CARGO)(_.*)?"
    r"|.*(COLOU?R|PROXY|VERSION|CONTEXT).*|PATH|HOME|VIRTUAL_ENV|[TN]OX.*"
    r"|PYTHON(DONTWRITEBYTECODE|UNBUFFERED|WARN.*)?|PYTEST_ADDOPTS",
    re.IGNORECASE,
)
_ADDS_APT_SOURCE = re.compile(r"add-apt-repository|apt-add-repository|/etc/apt/sources")


@dataclass(frozen=True)
class Part:
    """A folder of the project, with the jobs and pinned versions that apply to it."""

    folder: Path
    jobs: list[Job]
    pins: dict[str, str]

    def commands(self, job: Job) -> list[Command]:
        start = self.folder.parts  # `is_relative_to` is too slow to ask of a monorepo's every job
        return [each for each in job.commands if each.folder.parts[: len(start)] == start]

    def first_job(self, wanted: Callable[[Command], object]) -> Job:
        """The first job with such a command, or an empty one."""
        return next((job for job in self.jobs if any(map(wanted, self.commands(job)))), Job())

    def line(self, words: Iterable[str], folder: Path) -> str:
        """A command line, for this folder, that runs the words in another."""
        return in_folder(folder.relative_to(self.folder), shlex.join(words))


@dataclass
class Proposal:
    """A share of the config: that of one language, of the services, or of the dev container."""

    language: str = ""
    tool: str = ""
    test: str | None = None
    setup: list[str] = field(default_factory=list)
    has_tests: bool = True  # false if `test` only waits for the first that someone writes
    build: str | None = None
    checks: list[str] = field(default_factory=list)
    image: str | None = None
    tools: dict[str, str] = field(default_factory=dict)
    packages: list[str] = field(default_factory=list)
    env: dict[str, str] = field(default_factory=dict)
    services: dict[str, dict[str, str]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)  # what cannot be provided, and the way on
    folder: Path = Path()  # where its commands run, from the project's root
    containers: Document = field(default_factory=dict)  # what CI starts beside these tests

    def adopt(self, job: Job, test: Command) -> None:
        """Take over what a job gives its test command: variables, servers and system packages."""
        self.env = plain_variables(test.env) | self.env
        self.containers = job.services
        self._adopt_packages([*job.earlier, *job.commands])
        if secret := [name for name in _for_tests(test.env) if UNKNOWN in test.env[name]]:
            self.notes.append(
                f"CI gives the tests {', '.join(secret)}, whose values are not in the project. "
                "If the tests need one, set it under [env]."
            )

    def _adopt_packages(self, commands: Iterable[Command]) -> None:
        """One name that Debian lacks would fail the image, so none from another source is taken."""
        foreign = list[str]()
        taking = self.packages
        for words in (each.words for each in commands):
            if _ADDS_APT_SOURCE.search(" ".join(words)):
                taking = foreign
            elif words[0] in ("sudo", "apt", "apt-get") and {"apt", "apt-get"} & {*words}:
                named = words[words.index("install") + 1 :] if "install" in words else ()
                taking += [w for w in named if re.fullmatch(r"[a-z0-9][a-z0-9.+-]*\w", w)]
        if foreign:
            self.notes.append(
                f"CI adds a source of system packages, and then installs {', '.join(foreign)}. If "
                "the tests need one, add Debian's to `packages`."
            )


def plain_variables(env: Mapping[str, str]) -> dict[str, str]:
    """The variables that tests may need and whose values are known, as `[env]` takes them."""
    known = (name for name in _for_tests(env) if not re.search(f"[{UNKNOWN}\0]", env[name]))
    return {name: env[name].replace("$", "$$") for name in known if env[name]}


def _for_tests(env: Mapping[str, str]) -> list[str]:
    names = (name for name in env if re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII))
    return [name for name in names if not _NOT_FOR_TESTS.fullmatch(name)]


def in_folder(folder: Path, line: str) -> str:
    return f"(cd {shlex.quote(f'./{folder}')} && {line})" if folder.parts else line
