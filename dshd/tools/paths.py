"""Paths as the model writes them, and as policy and the sandbox take them."""

from dshd.policy.files import normal_path
from dshd.sandbox import HOME


def absolute(path: str | None, cwd: str) -> str:
    """The one spelling of a path. A tool acts on exactly what policy has judged."""
    if path and (path == "~" or path.startswith("~/")):
        path = HOME + path[1:]
    return normal_path(path or "", cwd)


def relative(path: str, folder: str) -> str:
    """An absolute path as seen from `folder`, if it is inside."""
    return "." if path == folder else path.removeprefix(folder.rstrip("/") + "/")
