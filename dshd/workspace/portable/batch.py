"""Keeps a store's git running between questions, since starting it costs thirty times an answer."""

from __future__ import annotations

import os
import subprocess
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO

from .git import Git

_LIFE_SECONDS = 10  # git never lets go of what it has read

_lock = threading.Lock()
_running: list[_Batch] = []


class _Batch:
    def __init__(self, store: Git, args: tuple[str, ...]) -> None:
        self.folder, self.job = store.folder, (store.env, args)
        self.in_use, self.is_retired = True, False
        # None of these needs the index, and diff-tree would read all of it.
        unindexed = store.using(GIT_INDEX_FILE=os.path.join(store.folder, "no-index"))
        self.process: subprocess.Popen[bytes] = unindexed.start(*args)
        self._timer = threading.Timer(_LIFE_SECONDS, self.retire)
        self._timer.daemon = True
        with _lock:
            _running.append(self)
        self._timer.start()

    def give_back(self) -> None:
        with _lock:
            self.in_use = False
        if self.is_retired:
            self.retire()

    def retire(self) -> None:
        """End it now, or else when it is given back."""
        with _lock:
            self.is_retired = True
            if self.in_use or self not in _running:
                return
            _running.remove(self)
        self._timer.cancel()
        with suppress(BrokenPipeError), self.process:
            self.process.kill()


@contextmanager
def batch(store: Git, *args: str) -> Iterator[tuple[IO[bytes], IO[bytes]]]:
    """The input and output of a git that answers line by line. Read each answer to its end."""
    taken = _take_idle(store, args) or _Batch(store, args)
    assert taken.process.stdin
    assert taken.process.stdout
    try:
        yield taken.process.stdin, taken.process.stdout
    except BaseException:
        taken.retire()  # it may be in the middle of an answer
        raise
    finally:
        taken.give_back()


def end_batches(folder: str) -> None:
    """Call this when objects have left a store: a running git still sees the packs that it had."""
    with _lock:
        ending = [each for each in _running if each.folder == folder]
    for each in ending:
        each.retire()


def _take_idle(store: Git, args: tuple[str, ...]) -> _Batch | None:
    with _lock:
        for each in _running:
            is_idle = not (each.in_use or each.is_retired)
            if is_idle and each.job == (store.env, args):
                if each.process.poll() is None:
                    each.in_use = True
                    return each
                each.is_retired = True
    return None
