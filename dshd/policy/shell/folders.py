"""Which folder the shell may be in, so that a relative path can be judged."""

from collections.abc import Sequence
from typing import NamedTuple

from dshd.policy.effects import Word
from dshd.policy.files import normal_path

Folders = frozenset[str]  # all that the shell may be in, since a `cd` may fail or not run
ANYWHERE = "?"  # a folder that only the running shell knows
LOST: Folders = frozenset({ANYWHERE})
MOVERS = {"cd", "pushd", "popd"}

_MOST_FOLDERS = 16
_LONGEST_PATH = 4096


class Outcome(NamedTuple):
    """Where the shell may be after a command, if it succeeded and if it failed."""

    success: Folders
    failure: Folders

    @classmethod
    def of(cls, folders: Folders) -> "Outcome":
        return cls(folders, folders)

    @property
    def either(self) -> Folders:
        return join(self.success, self.failure)


def join(some: Folders, others: Folders) -> Folders:
    both = some | others
    return both if len(both) <= _MOST_FOLDERS else LOST


def after_move(name: str, words: Sequence[Word], folders: Folders) -> Outcome:
    operands = [word for word in words if word.shape not in ("--", "-L", "-P")]
    target = operands[0] if name != "popd" and len(operands) == 1 else None
    if target is None or not target.known or target.shape.startswith(("-", "+")):
        return Outcome(LOST, folders)
    return Outcome(frozenset(_moved(folder, target.shape) for folder in folders), folders)


def _moved(folder: str, target: str) -> str:
    if folder == ANYWHERE and not target.startswith("/"):
        return ANYWHERE
    path = normal_path(target, folder)
    return ANYWHERE if len(path) > _LONGEST_PATH or path.startswith(("/proc", "/dev")) else path
