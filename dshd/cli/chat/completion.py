"""What the message's box offers to complete: /commands, their arguments, and @paths."""

import heapq
import os
import re
import subprocess
import time
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice

from prompt_toolkit.completion import CompleteEvent, Completer, Completion
from prompt_toolkit.document import Document

from dshd.cli.chat.conversation import Conversation
from dshd.cli.chat.slash import MENU
from dshd.cli.user_git import git_command
from dshd.presentation.sessions import age
from dshd.presentation.text import one_line, visible
from dshd.slash.models import about, ready_models
from dshd.wire.errors import DshdError

COMPLETABLE = re.compile(r"\A/[\w.:-]*\Z|\A/(resume|model) +(\S*)\Z|(?<!\S)@\S*\Z")

_OFFERED = 50
_FRESH_SECONDS = 10
_MOST_WALKED = 50_000
_SUMMARY, _TITLE = 80, 48  # characters


class ChatCompleter(Completer):
    def __init__(self, chat: Conversation) -> None:
        self._chat = chat
        self._paths: list[str] = []
        self._good_until = 0.0

    def get_completions(self, document: Document, event: CompleteEvent) -> Iterator[Completion]:
        if not (found := COMPLETABLE.search(document.text_before_cursor)):
            return
        word = found[0]
        if found[1]:
            for value, summary in self._arguments(found[1]).items():
                if found[2].lower() in f"{value} {summary}".lower():
                    yield _completion(value, found[2], summary)
        elif word.startswith("/"):
            for entry in chain(MENU.own_entries(), MENU.skill_entries(self._chat)):
                if any(name.startswith(word[1:]) for name in (entry.name, *entry.name.split(":"))):
                    yield _completion(f"/{entry.name}", word, entry.does)
        else:
            for path in self._matching(word[1:].lower()):
                mention = f'@"{path}" ' if " " in path else f"@{path} "
                yield Completion(mention, -len(word), display=path)

    def _arguments(self, command: str) -> dict[str, str]:
        with suppress(DshdError):  # the command itself will say what is wrong
            if command == "model":
                return {name: about(route) for name, route in ready_models(self._chat).items()}
            sessions = self._chat.other_sessions()
            return {
                info.id: f"{one_line(info.title, _TITLE)} · {info.state} · {age(info.updated)}"
                for info in sessions
            }
        return {}

    def _matching(self, part: str) -> list[str]:
        if time.monotonic() > self._good_until:
            self._paths = [path for path in _files_in(self._chat.client.cwd) if path.isprintable()]
            self._good_until = time.monotonic() + _FRESH_SECONDS

        def rank(path: str) -> tuple[bool, int, str]:
            leads = any(name.lower().startswith(part) for name in (path, os.path.basename(path)))
            return not leads, path.count("/"), path

        return heapq.nsmallest(_OFFERED, (p for p in self._paths if part in p.lower()), rank)


def _completion(text: str, typed: str, summary: str) -> Completion:
    shown = visible(one_line(" ".join(summary.split()), _SUMMARY))
    return Completion(text, -len(typed), display_meta=shown)


def _files_in(folder: str) -> list[str]:
    git = git_command("-c", "core.fsmonitor=", "ls-files", "-zco", "--exclude-standard")
    listed = subprocess.run(git, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True)
    if listed.returncode:
        return list(islice(_walk(folder), _MOST_WALKED))
    return os.fsdecode(listed.stdout).split("\0")[:-1]


def _walk(folder: str) -> Iterator[str]:
    for top, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith((".", "__", "node_modules"))]
        yield from (os.path.relpath(os.path.join(top, name), folder) for name in names)
