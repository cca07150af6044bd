"""The sandbox's end of a transfer. It has a store of its own, apart from the agent's `.git`.

A request is a line of JSON, followed by the packs whose sizes it gives. The answer is a line of
JSON, followed by a pack, all in pieces that each follow their size. An empty piece ends it, and is
all the answer that an empty line gets.
"""

from __future__ import annotations

import json
import os
import re
import sys
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from itertools import islice
from typing import IO, Any

from .batch import batch, end_batches
from .git import Git, GitFailure, create_repository, joined, split, write_whole
from .index import Index, TooLarge
from .listing import Lister, Listing, is_litter
from .mirror import EXCLUDE, AgentsRepository
from .objects import READING, look_up, packing
from .shelf import build_output, created_since, store_shelf, within_limits
from .stamps import first_line

SIZE_BYTES = 4
LARGEST_PIECE = 1 << 20

_MOST_NAMED = 200
_MOST_PATTERNS = 1000  # git tries each on every new file; beyond this, folders stand for files


@cache
def _watching(store: str, root: str) -> tuple[Index, Lister]:
    """These remember what they saw from one request to the next."""
    return Index(Git.store(store), root, in_sandbox=True), Lister(root, Git.store(store))


class Guest:
    def __init__(self, request: dict[str, Any], source: IO[bytes], sink: IO[bytes]) -> None:
        self._request = request
        self._source = source
        self._sink = sink
        self._root: str = request["root"]
        self._store = Git.store(request["store"])
        self._index, self._lister = _watching(self._store.folder, self._root)
        self._target = os.path.join(self._store.folder, "target")
        self._repository = AgentsRepository(self._root, self._store)
        # Files in the store, whose times mark moments by the disk's own clock.
        self._handed_over, self._surveyed, self._turn_ended = (
            os.path.join(self._store.folder, name) for name in ("handed-over", "surveyed", "ended")
        )

    def load(self) -> None:
        """Change the files that differ between `holding` and `tree`, and no others."""
        holding, tree = self._request["holding"], self._request["tree"]
        if self._request["anew"]:
            create_repository(self._store.folder, durable=False)
            self._index.delete()
            end_batches(self._store.folder)
        name = f"{self._store.folder}/objects/pack/pack-{os.urandom(20).hex()}"
        for suffix, size in self._request["sizes"].items():
            with open(f"{name}.part", "wb") as file:
                self._receive(file, size)
            os.rename(f"{name}.part", f"{name}.{suffix}")
        if renew := self._request["renew"]:
            self._renew(**renew)
        if unfinished := first_line(self._target):  # the daemon may have died during the last load
            self._index.check_out(holding, unfinished)
            holding = unfinished
        if unfinished or holding != tree:
            write_whole(self._target, tree)
        is_reindexed = self._index.check_out(holding, tree) or bool(renew and renew["index"])
        for folder in self._request["folders"]:
            with suppress(OSError):  # the tree may have a file in its place
                os.makedirs(os.path.join(self._root, folder))
        if base := self._request["base"]:
            self._follow_user(base, tree, is_reindexed)
        if renew or not os.path.exists(self._handed_over):
            _mark_now(self._handed_over)
        _mark_now(self._surveyed)
        self._answer(self._repository.facts.get("gaps", {}))

    def reset(self) -> None:
        self._index.reset(self._request["tree"])
        listing = Listing(self._index.git, self._store, ())
        made = listing.untracked
        if len(made) > _MOST_PATTERNS:
            made = set(split(self._index.git.run("ls-files", "-zo", "--directory")))
        patterns = (re.sub(r"[\\*?\[ ]", r"\\\g<0>", path) for path in {*made, *listing.ignored()})
        exclusions = "".join("/" + pattern.replace("\n", "?") + "\n" for pattern in patterns)
        write_whole(f"{self._store.folder}/{EXCLUDE}", exclusions)
        with suppress(OSError):
            self._repository.share(EXCLUDE)
        self._answer({})

    def snapshot(self) -> None:
        holding, held_shelf = self._request["holding"], self._request["shelf"]
        if not os.path.exists(os.path.join(self._store.folder, "index")):
            raise GitFailure("the index is missing")
        with suppress(FileNotFoundError):
            os.unlink(self._target)
        self._index.look_ahead()
        listing = self._lister.list(self._index.git, self._request["include"], lambda _: is_litter)
        wanted, repository = listing.paths, self._repository.inspect()
        made = dict(created_since(self._lister.folders, os.stat(self._handed_over).st_ctime_ns))
        ignored = {path: made[path] for path in made if path not in wanted and path[-1] != "/"}
        try:
            limits = self._request["limits"]
            tree = self._index.snapshot(wanted, listing.included, limits, holding=holding)
        except TooLarge as excess:
            self._answer({"excess": str(excess)})
            return
        kept = within_limits(ignored)
        try:
            lines = [*repository.shelved(tree), *repository.commits()]
            shelf = store_shelf(repository.objects, self._root, kept, lines)
        except GitFailure:  # such as for a file that is being written; the work must still be saved
            shelf = held_shelf
        unkept = (m[0] if (m := build_output(path)) else path for path in ignored.keys() - {*kept})
        left_out = {**dict.fromkeys(listing.unreadable, "unreadable"), **self._index.left_out}
        left_out.update(dict.fromkeys(sorted(unkept), "too-large"))
        sent = {shelf: held_shelf, tree: holding}
        new = {
            each: old for each, old in sent.items() if each and each not in (holding, held_shelf)
        }
        if new:
            with batch(self._store, *READING) as streams:
                if look_up(*streams, holding).kind != "tree":
                    raise GitFailure("the last snapshot is missing")
        named = dict(islice(left_out.items(), _MOST_NAMED))
        rolled_back = repository.rolled_back(self._request["base"], tree)[:_MOST_NAMED]
        found = {"left_out": named, "rolled_back": rolled_back, "empty": self._emptied(made)}
        left_on = repository.other_branch() if rolled_back else None
        self._answer({"tree": tree, "shelf": shelf, "left_on": left_on, **found})
        if new:
            self._send_pack(repository.objects, new)

    def survey(self) -> None:
        """Name the files made since the last survey, and the branches that were left behind."""
        since = os.stat(self._surveyed).st_ctime_ns
        _mark_now(self._surveyed)
        files = (path for path, _ in created_since(self._lister.folders, since) if path[-1] != "/")
        made = list(islice(files, _MOST_PATTERNS))
        ignored: list[str] = []
        if made:
            feed = joined(f"./{path}" for path in made)
            matched = self._index.git.call("check-ignore", "-z", "--stdin", feed=feed, timeout=60)
            ignored = [path[2:] for path in split(matched.stdout)]
        unmerged: list[str] = []
        with suppress(OSError):
            times = (os.stat(f"{self._root}/.git/{name}").st_ctime_ns for name in ("HEAD", "refs"))
            if max(times) >= since:
                unmerged += self._repository.inspect().unmerged()
        self._answer({"made": made, "ignored": ignored, "unmerged": unmerged})

    def _emptied(self, made: Iterable[str]) -> list[str]:
        """The folders among these paths that the turn made or emptied, once it is over."""
        if not self._request["final"]:
            return []
        since = os.stat(self._turn_ended).st_ctime_ns if os.path.exists(self._turn_ended) else 0
        _mark_now(self._turn_ended)
        folders = []
        for path in made:
            with suppress(OSError):
                if path[-1] == "/" and os.stat(f"{self._root}/{path}").st_ctime_ns >= since:
                    folders.append(path[:-1])
        return folders[:_MOST_NAMED]

    def _follow_user(self, base: str, tree: str, is_reindexed: bool) -> None:
        repository, news = self._repository, self._request["mirror"]
        if "branch" not in repository.facts | news:
            raise GitFailure("the user's history is missing")
        if news:
            create_repository(repository.history.folder, durable=False)
        if size := self._request["mirror_size"]:
            with repository.history.streaming("index-pack", "--stdin") as (pack, said):
                with pack:
                    self._receive(pack, size)
                said.read()
        with suppress(GitFailure, OSError):  # the agent may do as it likes with its repository
            repository.update(base, news, has_held_work=tree != base, has_new_files=is_reindexed)

    def _send_pack(self, git: Git, trees: dict[str, str | None]) -> None:
        command, wants = packing(self._store, trees)
        with git.streaming(*command, "--stdout") as (feed, pack):
            with feed:
                feed.write(wants)
            while data := pack.read(LARGEST_PIECE):
                _send(self._sink, data)

    def _renew(self, history: bool, index: bool) -> None:
        """Take over a container that was filled ahead of time."""
        if index:
            self._index.refresh()
        self._repository.take_over(keep_history=not history)

    def _receive(self, into: IO[bytes], size: int) -> None:
        while size:
            if not (data := self._source.read(min(size, LARGEST_PIECE))):
                raise GitFailure("the daemon hung up")
            size -= into.write(data)

    def _answer(self, fields: dict[str, object]) -> None:
        _send(self._sink, json.dumps(fields).encode() + b"\n")


def _mark_now(path: str) -> None:
    with open(path, "a") as mark:
        os.utime(mark.fileno())


def _send(sink: IO[bytes], data: bytes) -> None:
    for start in range(0, len(data) or 1, LARGEST_PIECE):
        piece = data[start : start + LARGEST_PIECE]
        sink.write(len(piece).to_bytes(SIZE_BYTES, "big") + piece)


def main() -> None:
    source, sink = sys.stdin.buffer, sys.stdout.buffer
    while line := source.readline():
        if line.strip():
            request = json.loads(line)
            guest = Guest(request, source, sink)
            try:
                getattr(guest, request["op"])()
            except (GitFailure, OSError) as failure:
                sys.exit(str(failure))
        _send(sink, b"")
        sink.flush()
