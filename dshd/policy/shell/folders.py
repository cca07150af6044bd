"""Which folder the shell may be in, so that a relative path can be judged."""

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from dshd.policy.effects import Effect, Unknown, Word
from dshd.policy.files import file_use, normal_path
from dshd.policy.shell.tokens import Redirect

Folders = frozenset[str]
ANYWHERE = "?"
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


def redirect_effects(redirect: Redirect, folders: Folders) -> Iterator[Effect]:
    operator, target = redirect.operator, redirect.target
    is_descriptor = operator.endswith("&") and target.shape.removesuffix("-").isdecimal()
    if operator.startswith("<<") or is_descriptor:
        return
    if "<" in operator:
        yield from path_effects("read", target, folders)
    if ">" in operator:
        yield from path_effects("write", target, folders)
    if operator == ">&" and (not target.known or any(mark in target.shape for mark in "$`")):
        yield Unknown("run", target.source, "Bash expands the name after `>&` twice.")


def path_effects(kind: Literal["read", "write"], path: Word, folders: Folders) -> Iterator[Effect]:
    if not path.known:
        yield Unknown(kind, path.source, "The path is known only when the line runs.")
        return
    for folder in ["/"] if path.shape.startswith("/") else sorted(folders):
        if folder == ANYWHERE:
            yield Unknown(kind, path.source, "The folder is known only when the line runs.")
        else:
            yield file_use(kind, path.shape, folder)
