"""Completes a /command, and an @path from any part of its name."""

import heapq
import os
import re
import subprocess
import time
from collections.abc import Iterator
from itertools import islice

from prompt_toolkit.completion import CompleteEvent, Completer, Completion
from prompt_toolkit.document import Document

from dshd.cli.chat.slash import COMMANDS, usage

COMPLETABLE = re.compile(r"\A/[a-z]*\Z|(?<!\S)@\S*\Z")

_OFFERED = 50
_FRESH_SECONDS = 10
_MOST_WALKED = 50_000


class ChatCompleter(Completer):
    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._paths: list[str] = []
        self._good_until = 0.0

    def get_completions(self, document: Document, event: CompleteEvent) -> Iterator[Completion]:
        if not (found := COMPLETABLE.search(document.text_before_cursor)):
            return
        word = found[0]
        if word.startswith("/"):
            for name in COMMANDS:
                if name.startswith(word[1:]):
                    yield Completion(f"/{name}", -len(word), display_meta=usage(name)[1])
        else:
            for path in self._matching(word[1:].lower()):
                mention = f'@"{path}" ' if " " in path else f"@{path} "
                yield Completion(mention, -len(word), display=path)

    def _matching(self, part: str) -> list[str]:
        if time.monotonic() > self._good_until:
            self._paths = [path for path in _files_in(self._folder) if path.isprintable()]
            self._good_until = time.monotonic() + _FRESH_SECONDS

        def rank(path: str) -> tuple[bool, int, str]:
            leads = any(name.lower().startswith(part) for name in (path, os.path.basename(path)))
            return not leads, path.count("/"), path

        return heapq.nsmallest(_OFFERED, (p for p in self._paths if part in p.lower()), rank)


def _files_in(folder: str) -> list[str]:
    git = ["git", "-c", "core.fsmonitor=", "ls-files", "-zco", "--exclude-standard"]
    listed = subprocess.run(git, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True)
    if listed.returncode:
        return list(islice(_walk(folder), _MOST_WALKED))
    return os.fsdecode(listed.stdout).split("\0")[:-1]


def _walk(folder: str) -> Iterator[str]:
    for top, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith((".", "__", "node_modules"))]
        yield from (os.path.relpath(os.path.join(top, name), folder) for name in names)
