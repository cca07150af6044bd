"""Folders that a tree cannot hold, because git stores only files."""

from collections.abc import Iterable

from dshd.workspace.inventory import inventory
from dshd.workspace.portable.listing import is_litter
from dshd.workspace.portable.stamps import Folders
from dshd.workspace.projects import Project
from dshd.workspace.values import Scope


def empty_folders(project: Project, scope: Scope, tree: str) -> list[str]:
    """The innermost folders that have no file, or only ignored ones. A test may write to one.

    A folder is passed over if a new file in it would be kept out of the sandbox.
    """
    host = project.host
    in_tree = inventory(project.store, tree).paths.folders
    empty, level = [], [""]
    while level:
        probes = {f"{folder}/file": folder for folder in level if folder not in in_tree}
        withheld = {probes[path] for path in host.withheld(scope, probes)} if probes else set()
        listings = {f: _list(host.folders, f) for f in level if f not in withheld}
        files = {f"{f}/{name}": f for f in listings.keys() - in_tree for name in listings[f][1]}
        in_use = {files[path] for path in files.keys() - host.ignored(files)}
        level = []
        for folder in listings.keys() - in_use:
            if inner := listings[folder][0]:
                level += (f"{folder}/{name}".removeprefix("/") for name in inner)
            elif folder not in in_tree:
                empty.append(folder)
    return empty


def new_folders(project: Project, folders: Iterable[str]) -> list[str]:
    """Those of the agent's empty folders that the user neither has nor ignores, with a slash."""
    probes = {
        f"{folder}/file": folder for folder in folders if not project.host.disk.status(folder)
    }
    return [f"{probes[path]}/" for path in probes.keys() - project.host.ignored(probes)]


def _list(folders: Folders, path: str) -> tuple[list[str], frozenset[str]]:
    """The names of its folders, other than caches and `.git`, and the names of its files."""
    folder, _ = folders.read(path and f"{path}/")
    return [name for name in folder.folders if name != ".git" and not is_litter(name)], folder.files
