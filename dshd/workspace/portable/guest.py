"""The sandbox's end of a transfer. It has a store of its own, apart from the agent's `.git`.

A request is a line of JSON, followed by the packs whose sizes it gives. The answer is a line of
JSON, followed by a pack.
"""

from __future__ import annotations

import json
import os
import shutil
import sys
from contextlib import suppress
from typing import IO, Any

from .git import Git, GitFailure, create_repository, joined, write_whole
from .index import Index, TooLarge
from .listing import Listing

_TOP_COMMIT = "The user's files, with their uncommitted work"
_IDENTITY = "[user]\nname = agent\nemail = agent@sandbox.invalid\n"


class Guest:
    def __init__(self, request: dict[str, Any], source: IO[bytes], sink: IO[bytes]) -> None:
        self._request = request
        self._source = source
        self._sink = sink
        self._root: str = request["root"]
        self._store = Git.store(request["store"])
        self._index = Index(self._store, self._root, request["limits"], keep_unread=True)
        self._target = os.path.join(self._store.folder, "target")

    def load(self) -> None:
        """Change the files that differ between `holding` and `tree`, and no others."""
        holding, tree = self._request["holding"], self._request["tree"]
        if self._request["anew"]:
            create_repository(self._store.folder, durable=False)
            self._index.delete()
        self._receive(self._store, self._request["size"])
        self._index.forget_tree()
        if self._request["anew"] and holding:
            self._index.git.run("read-tree", holding)
        if os.path.exists(self._target):  # the daemon may have died during the last load
            with open(self._target) as file:
                holding = self._check_out(holding, file.read())
        write_whole(self._target, tree)
        self._check_out(holding, tree)
        with suppress(GitFailure, OSError):  # the agent may do as it likes with its repository
            self._commit(self._request["base"])
        self._answer({})

    def snapshot(self) -> None:
        holding = self._request["holding"]
        self._store.run("cat-file", "-e", holding)
        if not os.path.exists(os.path.join(self._store.folder, "index")):
            raise GitFailure("the index is missing")
        with suppress(FileNotFoundError):
            os.unlink(self._target)
        listing = Listing(self._index.git, self._store, self._request["include"])
        wanted = listing.tracked | listing.untracked | listing.included
        try:
            tree = self._index.snapshot(wanted, listing.included)
        except TooLarge as excess:
            self._answer({"excess": str(excess)})
            return
        left_out = {**dict.fromkeys(listing.unreadable, "unreadable"), **self._index.left_out}
        self._answer({"tree": tree, "left_out": dict(list(left_out.items())[:200])})
        if tree != holding:
            wants = joined([tree, f"^{holding}"], "\n")
            flags = ("--revs", "--stdout", "--window=0")
            self._store.run("pack-objects", *flags, feed=wants, into=self._sink)

    def _check_out(self, holding: str | None, tree: str) -> str:
        if holding != tree:
            self._index.git.run("read-tree", "--reset", "-u", *filter(None, [holding, tree]))
        return tree

    def _commit(self, base: str | None) -> None:
        """Make `base` the top commit, so that `git checkout .` goes back no further."""
        if base is None:
            return
        git = Git.repository(self._root)
        if not os.path.lexists(os.path.join(self._root, ".git")):
            self._create_repository(git)
        head = git.call("rev-parse", "HEAD", "HEAD^{tree}")
        commit, tree = head.stdout.decode().split() if head.returncode == 0 else (None, None)
        if tree != base:
            parent = ("-p", commit) if commit else ()
            made = git.line("commit-tree", "--no-gpg-sign", *parent, "-m", _TOP_COMMIT, base)
            git.run("update-ref", "HEAD", made)
        git.run("read-tree", "--reset", base)

    def _create_repository(self, git: Git) -> None:
        folder = os.path.join(self._root, ".git")
        create_repository(folder, durable=False)
        with open(os.path.join(folder, "config"), "a") as config:
            config.write(_IDENTITY)
        write_whole(f"{folder}/objects/info/alternates", f"{self._store.folder}/objects\n")
        # The store's index knows the files' times, so git need not read them all again.
        shutil.copy2(os.path.join(self._store.folder, "index"), os.path.join(folder, "index"))
        if history := self._request["history"]:
            self._receive(git, history["size"], folder)
            write_whole(f"{folder}/shallow", "".join(f"{id_}\n" for id_ in history["shallow"]))
            write_whole(f"{folder}/HEAD", f"ref: {history['branch']}\n")
            git.run("update-ref", "HEAD", history["head"])

    def _receive(self, git: Git, size: int, repository: str | None = None) -> None:
        name = f"objects/pack/pack-{os.urandom(20).hex()}.pack"
        path = os.path.join(repository or git.folder, name)
        with open(path, "wb") as pack:
            while size and (data := self._source.read(min(size, 1 << 20))):
                size -= pack.write(data)
        git.run("index-pack", path)

    def _answer(self, fields: dict[str, object]) -> None:
        self._sink.write(json.dumps(fields).encode() + b"\n")
        self._sink.flush()


def main() -> None:
    request = json.loads(sys.stdin.buffer.readline())
    guest = Guest(request, sys.stdin.buffer, sys.stdout.buffer)
    try:
        guest.load() if request["op"] == "load" else guest.snapshot()
    except (GitFailure, OSError) as failure:
        sys.exit(str(failure))
