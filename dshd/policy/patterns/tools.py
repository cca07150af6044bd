"""`tool` patterns: a name, with `*` and `a|b`."""

import glob
from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

from dshd.policy.patterns.base import BadPattern, Match


class ToolName(NamedTuple):
    name: str

    def keys(self) -> Sequence[str]:
        return [self.name.lower()]

    def exact_pattern(self) -> str | None:
        return None if "|" in self.name else glob.escape(self.name)


class ToolPattern:
    def __init__(self, text: str) -> None:
        if "(" in text:
            raise BadPattern(
                f"`{text}` is not a tool's name.",
                "For a tool's arguments, write a `run`, `read` or `write` rule.",
            )
        self._names = [name.strip() for name in text.split("|")]

    def keys(self, wide: bool) -> Sequence[str]:
        literal = all(glob.escape(name) == name for name in self._names)
        return [name.lower() for name in self._names] if literal else []

    def match(self, subject: ToolName, wide: bool) -> Match:
        fold = str.lower if wide else str
        found = any(fnmatchcase(fold(subject.name), fold(name)) for name in self._names)
        return Match.YES if found else Match.NO
