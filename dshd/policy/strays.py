"""Finds a policy file that has the wrong name or place, and so would protect nothing."""

import difflib
import os
import re
import tomllib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from dshd.config.paths import Home
from dshd.config.toml import BadFile, read_bytes
from dshd.config.trust import POLICY_FILE, POLICY_KEYS
from dshd.policy.document import KINDS, PRESETS, VERDICTS

_OWN_FOLDER = re.compile(r"[._]?(dshd?|dhsd|dsdh)\s*", re.IGNORECASE)
_FILE = re.compile(  # with no backup's ending, which sets a file aside on purpose
    r"\s*\.?(?P<own>dshd[._-]?)?(?P<stem>[a-z]*)"
    r"(\.(to?ml|tom|tmol|txt|rtf|ya?ml|json|ini|conf|cfg))*\s*",
    re.IGNORECASE,
)
_RULE = re.compile(rf"\[(allow|ask|deny)\]\s*({'|'.join(KINDS)})\s*=".encode())
_NAMES = ("policy", "policies", "rules", "permissions")


def refuse_strays(home: Home, root: Path, subfolder: str, in_force: Iterable[Path]) -> None:
    """Raise for the first file that was plainly meant to be in force, and is not."""
    in_force = tuple(in_force)
    for path in in_force:
        for each in (path, path.parent):
            if os.path.islink(each) and not os.path.exists(each):
                raise BadFile(each, None, "This link leads nowhere.", "Mend it, or remove it.")
    for stray, right in _candidates(home, root, subfolder):
        if _is_unused(stray, in_force):
            raise BadFile(
                stray,
                None,
                "dshd reads no policy from this file, so its rules would protect nothing.",
                f"Move them to {right}, as TOML and with paths from the project's root. "
                "To keep a file for --policy, give it a name such as strict.toml.",
            )
    is_evals_copy = home.state in root.parents
    if not (is_evals_copy or os.path.exists(root / POLICY_FILE)):
        _refuse_outer(root, in_force)


def _refuse_outer(root: Path, in_force: tuple[Path, ...]) -> None:
    """Refuse a policy above the root. With no repository, a subfolder is taken for the root."""
    for outer in (folder / POLICY_FILE for folder in root.parents):
        if _is_unused(outer, in_force) and not _is_a_home(outer.parent):
            raise BadFile(
                outer,
                None,
                f"This policy lies above the project {root}, so it would protect nothing there.",
                f"Give the project its own {root / POLICY_FILE}. An empty one will do.",
            )


def _candidates(home: Home, root: Path, subfolder: str) -> Iterator[tuple[Path, Path]]:
    """Each file that reads as a policy, with the place where such a file belongs."""
    usual = [home.config, home.config / ".dshd"]
    if not _is_a_home(dotted := Path.home() / ".dshd"):
        usual.append(dotted)
    for folder in usual:
        yield from ((path, home.policy_file) for path in _policies_in(folder, own=True))
    start = root / subfolder
    for folder in (each for each in (start, *start.parents) if each.is_relative_to(root)):
        yield from ((path, root / POLICY_FILE) for path in _policies_in(folder, own=False))


def _policies_in(folder: Path, *, own: bool) -> Iterator[Path]:
    """The folder's likely policies. Outside dshd's `own` folders, the content must fit too."""
    names: list[str] = []
    with suppress(OSError):
        names = os.listdir(folder)
    for name in names:
        if not own and _OWN_FOLDER.fullmatch(name) and not _is_a_home(folder / name):
            yield from _policies_in(folder / name, own=True)
        if found := _FILE.fullmatch(name):
            path, stem, ours = folder / name, found["stem"].lower(), own or bool(found["own"])
            if difflib.get_close_matches(stem, _NAMES, n=1, cutoff=0.8):
                if ours or _has_rules(path, alone=True):
                    yield path
            elif ours and stem in ("", "config", "toml", "dshd") and _has_rules(path, alone=False):
                yield path


def _has_rules(path: Path, *, alone: bool) -> bool:
    """Whether the file has rules as dshd writes them; if `alone`, and no other program's keys."""
    content = b""
    try:
        content = read_bytes(path) or b""
        tables = tomllib.loads(content.decode("utf-8-sig"))
    except (BadFile, ValueError, RecursionError):
        return bool(_RULE.search(content.replace(b"\0", b"")))  # UTF-16 has a NUL to each letter
    if alone and not tables.keys() <= POLICY_KEYS:
        return False
    return tables.get("extends") in PRESETS or any(
        table.get(kind) in VERDICTS if key == "default" else isinstance(table.get(kind), list | str)
        for key, table in tables.items()
        if key in POLICY_KEYS and isinstance(table, dict)
        for kind in KINDS
    )


def _is_a_home(folder: Path) -> bool:
    """Whether it is some DSHD_HOME, whose policy is in its right place."""
    return os.path.exists(Home(folder, folder).database)


def _is_unused(path: Path, in_force: Iterable[Path]) -> bool:
    return os.path.isfile(path) and not any(map(path.samefile, filter(os.path.exists, in_force)))
