"""The recipes of a Makefile. Asking make itself would run its `$(shell …)` on the host."""

import re
from collections import ChainMap, defaultdict
from collections.abc import Mapping
from pathlib import Path

from dshd.config.recognise.files import text_of
from dshd.config.recognise.jobs.job import Step
from dshd.config.recognise.jobs.shell import LONGEST, UNKNOWN, lines

_SETTING = re.compile(r"(export\s+)?([\w.-]+)\s*([:?+!]*)=\s*(.*)")
_RULE = re.compile(r"([^\s:=#][^:=#]*)::?([^=#;]*)(?:[#;].*)?")
_REFERENCE = re.compile(r"\$(?:\(([^()$]*)\)|\{([^{}$]*)\})")
_DEEPEST = 10


class Makefile:
    """The Makefile in a folder. With none there, it has no recipes."""

    def __init__(self, folder: Path) -> None:
        path = next((p for n in ("GNUmakefile", "makefile") if (p := folder / n).is_file()), None)
        self._settings = {"MAKE": "make", "CURDIR": "."}
        self._exported: list[str] = []
        self._recipes: dict[str, list[str]] = defaultdict(list)
        targets: list[str] = []
        for line in lines(text_of(path or folder / "Makefile")):
            if line.startswith("\t"):
                for each in targets:
                    self._recipes[each].append(line.lstrip("\t @+-"))
            elif setting := _SETTING.fullmatch(line.partition("#")[0].strip()):
                self._set(*setting.groups(""))
            elif rule := _RULE.fullmatch(line):
                targets = rule[1].split()
                for each in targets:
                    self._recipes[each] += [f"make {needed}" for needed in rule[2].split()]

    def steps(self, target: str, given: dict[str, str]) -> list[Step]:
        """What `make TARGET` runs. Each prerequisite becomes a call of make."""
        settings = ChainMap(given, self._settings)
        env = {name: _expand(settings[name], settings) for name in self._exported}
        return [Step(_expand(line, settings), env) for line in self._recipes[target]]

    def _set(self, export: str, name: str, kind: str, value: str) -> None:
        if kind != "?" or name not in self._settings:
            before = self._settings.get(name, "") if kind == "+" else ""
            self._settings[name] = UNKNOWN if kind == "!" else f"{before} {value}".strip()
        if export:
            self._exported.append(name)


def _expand(text: str, settings: Mapping[str, str]) -> str:
    def value(found: re.Match[str]) -> str:
        name = found[1] or found[2] or ""
        return settings.get(name, "") if re.fullmatch(r"[\w.-]+", name) else UNKNOWN

    for _ in range(_DEEPEST):
        text = _REFERENCE.sub(value, text.replace("$$", "\0"))[:LONGEST]
    return text.replace("\0", "$")
