"""Changes to ignore rules that would let the user's ignored files into the next turn's copy."""

import stat
import tempfile
from collections.abc import Collection, Mapping
from pathlib import Path
from posixpath import basename, dirname

from dshd.workspace.host import Host, ignored_by
from dshd.workspace.portable.listing import is_litter
from dshd.workspace.trees import SYMLINK, Deltas, Trees, parents

_RULES = ".gitignore"


def exposing(trees: Trees, host: Host, deltas: Deltas) -> set[str]:
    """The changed `.gitignore` files above something that they would stop ignoring."""
    files = {dirname(path): path for path in deltas if basename(path).casefold() == _RULES}
    if not files:
        return set()
    with trees.reader() as read:
        entries = {folder: deltas[path].new for folder, path in files.items()}
        coming = {f: read(e.blob) if e and e.mode != SYMLINK else b"" for f, e in entries.items()}
    if all(_only_adds(_rules_on_disk(host, folder), new) for folder, new in coming.items()):
        return set()  # the usual case, which spares a walk through all that is ignored
    private = [path for path in host.listing().ignored(each_file=True) if not is_litter(path)]
    folders = {""}.union(*map(parents, private))
    now = {folder: rules for folder in folders if (rules := _rules_on_disk(host, folder))}
    later = now | {folder: rules for folder, rules in coming.items() if folder in folders}
    exposed = _ignored(host, now, private) - _ignored(host, later, private)
    above = {folder for path in exposed for folder in ("", *parents(path))}
    return {path for folder, path in files.items() if folder in above}


def _only_adds(old: bytes, new: bytes) -> bool:
    kept, lines = old.removesuffix(b"\n").split(b"\n") if old else [], new.split(b"\n")
    return lines[: len(kept)] == kept and not any(b"!" in line for line in lines[len(kept) :])


def _rules_on_disk(host: Host, folder: str) -> bytes:
    path = Path(folder, _RULES)
    status = host.disk.status(str(path))
    return (host.root / path).read_bytes() if status and stat.S_ISREG(status.st_mode) else b""


def _ignored(host: Host, rules: Mapping[str, bytes], paths: Collection[str]) -> set[str]:
    """Ask the user's git, in a folder that has nothing but these rules."""
    with tempfile.TemporaryDirectory(prefix="dshd-") as scratch:
        for folder, content in rules.items():
            Path(scratch, folder).mkdir(parents=True, exist_ok=True)
            Path(scratch, folder, _RULES).write_bytes(content)
        return ignored_by(host.git(host.root).over(scratch, f"{scratch}/.git"), paths)
