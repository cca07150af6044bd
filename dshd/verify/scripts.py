"""The project's files that a test command is made of: scripts, makefiles and runners' set-up.

This reads words, and runs nothing. It follows only the targets and scripts that are called, since
another target may well run the program under test.
"""

import json
import posixpath
import re
from collections.abc import Iterator, Sequence
from itertools import dropwhile, pairwise

from dshd.config.project import NODE_MANAGERS
from dshd.policy.actions import WORKSPACE
from dshd.workspace.browser import Contents

_MAKEFILES = {
    "make": ("GNUmakefile", "makefile", "Makefile"),
    "just": ("justfile", "Justfile", ".justfile"),
}
_INTERPRETER = re.compile(r"python[\d.]*|(?:ba|z|da)?sh|source|\.|node|tsx|ts-node|ruby|perl|php")
# What may stand before a program's name.
_PRELUDE = re.compile(
    r"\w+=.*|-.*|\d+[smh]?|\$[^/]*|env|exec|time|timeout|if|then|else|do|while|!|\{|xvfb-run"
    r"|uv|poetry|pdm|hatch|pipenv|coverage|run|npx|cross-env|c8|nyc"
)
_LOADING_FLAGS = (
    *("-c", "--config", "--config-file", "-r", "--require", "--import", "--loader", "--file"),
    *("--setupFiles", "--setupFilesAfterEnv", "--globalSetup", "--env-file", "--rcfile"),
)
_REQUIREMENT_FLAGS = ("-r", "--requirement", "-c", "--constraint")
_RUNNER_CONFIG = r"(?:jest|vitest|vite)\.config\..*|\.mocharc.*|package\.json"
_SETUP_FILES = re.compile(
    r"\b(?:setupFiles\w*|global(?:Setup|Teardown)|testEnvironment|testRunner|runner|require)"
    r"""["']?\s*:\s*(\[[^\]]*|["'][^"'\n]*)"""
)
_PYTEST_CONFIGS = ("pytest.ini", "pytest.toml", "pyproject.toml", "tox.ini", "setup.cfg")
_SUFFIXES = ("", ".py", "/__main__.py", ".js", ".cjs", ".mjs", ".ts")
_RULE = re.compile(r"^@?([^\s:=#][^:=\n]*)::?(?!=)(.*(?:\n(?:[ \t#].*)?$)*)", re.M)
_VARIABLE = re.compile(r"^(?:export +)?(\w+) *[:?+]?= *(.*)", re.M)
_DEEPEST = 20  # scripts that call scripts
_VARIABLE_DEPTH = 3  # make variables that use others


class Reach:
    """The files and folders of a tree that `commands` use. Each comes with its folder."""

    def __init__(self, contents: Contents, commands: Sequence[tuple[str, str]]) -> None:
        self.files: set[str] = set()
        self.requirements: set[str] = set()  # lists for pip, whatever their names
        self.folders: set[str] = set()  # where commands run, or Python's imports start
        self.test_patterns: list[str] = []  # the project's own names for test files
        self._contents = contents
        self._seen: set[tuple[str, str]] = set()
        for command, folder in commands:
            self._follow(command, folder, 0)
        for path in contents.named(_RUNNER_CONFIG):
            self._read_runner_config(path)
        for folder in list(self.folders):
            for name in _PYTEST_CONFIGS:
                self._read_pytest_config(contents.text(posixpath.join(folder, name)), folder)

    def _follow(self, text: str, folder: str, depth: int) -> None:
        if (text, folder) in self._seen or depth > _DEEPEST:
            return
        self._seen.add((text, folder))
        self.folders.add(folder)
        for paths in re.findall(r"PYTHONPATH=(\S+)", text):
            self.folders.update(_join(folder, path.strip("\"'")) for path in paths.split(":"))
        # A folder that only the shell knows, such as $HERE, becomes a bare $: see `_find`.
        plain = re.sub(r"\$\(dirname [^)]*\)|\$\{?\w+(?:%[^}]*)?\}?(?=/)", "$", text)
        for command in re.split(r"[;&|()`\n]", plain.replace("\\\n", " ")):
            words = re.findall(r"""[^\s"']+""", command.strip().lstrip("@+"))
            if words[:1] == ["cd"] and words[1:]:
                inside = _join(folder, words[1])
                folder = inside if inside in self._contents.folders else folder
                self.folders.add(folder)
            else:
                self._command(words, folder, depth + 1)

    def _command(self, words: list[str], folder: str, depth: int) -> None:
        for flag, value in pairwise(part for word in words for part in word.split("=", 1)):
            if flag in _REQUIREMENT_FLAGS and "install" in words:
                self.requirements.update(self._find(value, folder))
            elif flag in _LOADING_FLAGS:
                self.files.update(self._find(value, folder))
        program, *arguments = list(dropwhile(_PRELUDE.fullmatch, words)) or [""]
        name = posixpath.basename(program)
        if name in _MAKEFILES:
            self._make(_MAKEFILES[name], arguments, folder, depth)
        elif name in NODE_MANAGERS:
            self._package_scripts(arguments, folder, depth)
        elif name == "tox":
            settings = self._contents.text(posixpath.join(folder, "tox.ini"))
            for commands in re.findall(r"^commands\w* *=(.*(?:\n[ \t].*)*)", settings, re.M):
                self._follow(re.sub(r"\{\w+\}/", "", commands), folder, depth)
        elif _INTERPRETER.fullmatch(name):
            self._interpret(arguments, folder, depth)
        elif "/" in program or program.endswith(".py") or "-m" in words:
            self._script(program, folder, depth)

    def _interpret(self, arguments: list[str], folder: str, depth: int) -> None:
        for flag, word in pairwise(["", *arguments]):
            if flag in ("-c", "-ec", "-lc", "-m"):
                self._command(arguments[arguments.index(flag) :], folder, depth + 1)
                return
            if not word.startswith("-") and flag not in (*_LOADING_FLAGS, "-W", "-X", "-o"):
                self._script(word, folder, depth)
                return

    def _script(self, word: str, folder: str, depth: int) -> None:
        for path in self._find(word, folder):
            self.files.add(path)
            text = self._contents.text(path)
            if path.endswith((".sh", ".bash")) or re.match(r"#!.*sh\b", text):
                self._follow(text, folder, depth)

    def _make(self, names: Sequence[str], arguments: list[str], folder: str, depth: int) -> None:
        flags = dict(pairwise(arguments))
        folder = _join(folder, flags.get("-C", "."))
        paths = [_join(folder, name) for name in ([flags["-f"]] if "-f" in flags else names)]
        text = "\n".join(map(self._contents.text, paths))
        for included in re.findall(r"^[-s]?include +(.*)", text, re.M):
            paths += [_join(folder, name) for name in included.split()]
        self.files.update(paths)  # also those that are missing: a new one would be read
        for recipe in _recipes("\n".join(map(self._contents.text, paths)), arguments):
            self._follow(recipe, folder, depth)

    def _package_scripts(self, arguments: list[str], folder: str, depth: int) -> None:
        try:
            manifest = self._contents.text(posixpath.join(folder, "package.json"))
            scripts = dict(json.loads(manifest)["scripts"])
        except (ValueError, LookupError, TypeError):
            return
        for name in ("test" if word == "t" else word for word in arguments):
            for script in filter(None, map(scripts.get, (f"pre{name}", name, f"post{name}"))):
                self._follow(str(script), folder, depth)

    def _read_runner_config(self, path: str) -> None:
        for value in _SETUP_FILES.findall(self._contents.text(path)):
            for name in re.findall(r"""["'](?:<rootDir>/)?([^"'\n]+)""", value):
                # In package.json, `require` names the package's own entry point.
                if not (path.endswith("package.json") and "setup" not in name.lower()):
                    self.files.update(self._find(name, posixpath.dirname(path)))

    def _read_pytest_config(self, text: str, folder: str) -> None:
        def values(key: str) -> list[str]:
            settings = re.findall(rf"^{key} *= *(\[[^\]]*|.*(?:\n[ \t].*)*)", text, re.M)
            return re.findall(r"""[^\s"',\[]+""", " ".join(settings))

        for pattern in values("python_files"):
            folders = (f"/{_join(folder, path)}/" for path in values("testpaths"))
            self.test_patterns += folders if pattern == "*.py" else [pattern]
        self.folders.update(_join(folder, path) for path in values("pythonpath"))

    def _find(self, word: str, folder: str) -> Iterator[str]:
        if word.startswith("$/"):  # below a folder that only the shell knows
            ending = "/" + word[2:].replace("../", "")
            return (path for path in self._contents.files if f"/{path}".endswith(ending))
        names = (*(word + suffix for suffix in _SUFFIXES), word.replace(".", "/") + ".py")
        return filter(self._contents.files.__contains__, (_join(folder, name) for name in names))


def _recipes(makefile: str, arguments: Sequence[str]) -> Iterator[str]:
    """The recipes of the targets in `arguments`, or of the first, and of their prerequisites."""
    text = makefile.replace("\r", "").replace("\\\n", " ")
    values = {"MAKE": "make", "CURDIR": "."} | dict(_VARIABLE.findall(text))
    for _ in range(_VARIABLE_DEPTH):
        text = re.sub(r"\$[({](\w+)[)}]", lambda use: values.get(use[1], "$")[:500], text)
    rules = [(targets.split(), body) for targets, body in _RULE.findall(text)]
    known = [target for targets, _ in rules for target in targets if target[0] != "."]
    goals = [word for word in arguments if word in known] or known[:1]
    for goal in goals:  # the list grows by each goal's prerequisites
        for needs, _, recipe in (
            body.partition("\n") for targets, body in rules if goal in targets
        ):
            goals += [need for need in needs.split() if need in known and need not in goals]
            yield f"{needs.partition(';')[2]}\n{recipe}"


def _join(folder: str, path: str) -> str:
    return posixpath.normpath(posixpath.join("/", folder, path.removeprefix(WORKSPACE)))[1:]
