"""What a call reduces to: the things that rules are matched against."""

from dataclasses import dataclass
from enum import IntEnum
from typing import Literal, NamedTuple

from dshd.policy.actions import Connect, UseTool

HOLE = "\0"  # stands for text that only the running shell knows; no real word can hold it


class Spread(IntEnum):
    """How many arguments a word becomes."""

    ONE = 0
    ALIKE = 1  # any number, each of the word's shape: a glob, or braces
    ANY = 2  # any number, of any text: an unquoted expansion


class Word(NamedTuple):
    source: str  # as written
    shape: str  # the value, with a HOLE for each part that is not known
    spread: Spread = Spread.ONE

    @property
    def known(self) -> bool:
        return HOLE not in self.shape


@dataclass(frozen=True, slots=True)
class Command:
    words: tuple[Word, ...]
    # A wrapper such as `timeout` needs no `allow` of its own, yet can be asked for or denied.
    needs_allow: bool = True

    @property
    def source(self) -> str:
        return " ".join(word.source for word in self.words)


@dataclass(frozen=True, slots=True)
class FileUse:
    kind: Literal["read", "write"]
    path: str  # absolute and normal


@dataclass(frozen=True, slots=True)
class Unknown:
    """Something not understood. As `run` it could have any effect, else only its own kind."""

    kind: Literal["run", "read", "write"]
    source: str
    reason: str


Effect = Command | FileUse | Connect | UseTool | Unknown
