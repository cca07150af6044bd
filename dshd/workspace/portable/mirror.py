"""The agent's repository, made to say what the user's does.

The user's commits, and the daemon's description of their refs and index, are kept in the store. So
the repository can be made again whatever the agent has done to it.
"""

from __future__ import annotations

import json
import os
import shutil
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from .git import Git, GitFailure, create_repository, joined, split, write_whole
from .shelf import Repository
from .stamps import ask_refs

USERS_FILES = "refs/dshd/files"  # the tree from which the agent can get back uncommitted work
EXCLUDE = "info/exclude"

_ONLY_COMMIT = "The user's files, with their uncommitted work"
_IDENTITY = "[user]\nname = agent\nemail = agent@sandbox.invalid\n"
_INCLUDE = "[include]\npath = users-config\n"
_INDEX_FACTS = {"head", "staged", "intended", "unwatched", "settings"}
_IN_PROGRESS = ("rebase-merge", "rebase-apply", "sequencer", "MERGE_HEAD", "CHERRY_PICK_HEAD")
_MOST_SETTLED = 20
_CHECKSUM_BYTES = 20


class AgentsRepository:
    def __init__(self, root: str, store: Git) -> None:
        self._root, self._store = root, store
        self._git = Git.repository(root)
        self._folder = f"{root}/.git"
        self.history = Git.store(f"{store.folder}/history")
        self._file = f"{self.history.folder}/mirror.json"
        self.facts: dict[str, Any] = {}
        with suppress(FileNotFoundError, ValueError), open(self._file, "rb") as file:
            self.facts = json.load(file)

    def take_over(self, *, keep_history: bool) -> None:
        """Drop what is out of date in a container that was filled ahead of time."""
        if not (keep_history and self.facts.get("branch")):
            shutil.rmtree(self._folder, ignore_errors=True)
        if not keep_history:
            shutil.rmtree(self.history.folder, ignore_errors=True)
            self.facts = {}

    def inspect(self) -> Repository:
        """The repository as it is now, against what it was last given."""
        facts = self.facts
        branches = (tip for ref, tip in facts.get("refs", {}).items() if "/heads/" in ref)
        return Repository(
            self._root,
            self._store,
            top=facts.get("head") or "HEAD",
            branch=facts.get("branch") or "HEAD",
            users=facts.get("tips", []),
            known=[*branches, *facts.get("settled", [])],
        )

    def update(
        self, base: str, news: dict[str, Any], *, has_held_work: bool, has_new_files: bool
    ) -> None:
        """Follow the user's repository. With held work, only if there is `news` of it."""
        # To git, a file of another size has changed, even if only in its line ends.
        is_stale = has_new_files or self._index_stamp() != self.facts.get("index")
        is_stale |= any(self.facts.get(name) != news[name] for name in _INDEX_FACTS & news.keys())
        given, self.facts = self.facts.get("refs", {}), self.facts | news
        try:
            is_new = self._prepare()
            os.makedirs(os.path.dirname(f"{self._folder}/{USERS_FILES}"), exist_ok=True)
            write_whole(f"{self._folder}/{USERS_FILES}", f"{base}\n")
            if self.facts["branch"] is None:
                self._commit(base)
            elif is_new or news or not has_held_work:
                if is_new or news:
                    self._configure()
                self._set_refs(given)
                if is_new or is_stale:
                    self._set_index()
        finally:
            write_whole(self._file, json.dumps(self.facts))

    def share(self, name: str) -> None:
        """Copy a file of the store to the agent's repository."""
        shutil.copy2(f"{self._store.folder}/{name}", f"{self._folder}/{name}")

    def _prepare(self) -> bool:
        """Make the repository, or adopt one that the agent made. False if that was done before."""
        if os.path.exists(f"{self._folder}/users-config"):
            return False
        if not os.path.exists(f"{self._folder}/HEAD"):
            create_repository(self._folder, durable=False)
        with suppress(FileNotFoundError):
            os.unlink(f"{self._folder}/info/attributes")  # the project's own attributes hold here
        with open(f"{self._folder}/config", "a") as config:
            config.write(_IDENTITY + _INCLUDE)
        stores = (f"{git.folder}/objects\n" for git in (self._store, self.history))
        write_whole(f"{self._folder}/objects/info/alternates", "".join(stores))
        with suppress(FileNotFoundError):
            self.share(EXCLUDE)
        write_whole(f"{self._folder}/users-config", "")
        self.facts["settled"] = []
        return True

    def _commit(self, base: str) -> None:
        """With no history to mirror, the user's files are the top commit."""
        head = self._git.call("rev-parse", "HEAD", "HEAD^{tree}")
        commit, tree = head.stdout.decode().split() if head.returncode == 0 else (None, None)
        if tree != base:
            parent = ("-p", commit) if commit else ()
            commit = self._git.line(
                "commit-tree", "--no-gpg-sign", *parent, "-m", _ONLY_COMMIT, base
            )
            self._git.run("update-ref", "HEAD", commit)
        self.facts["head"] = commit
        self._read_tree(base)

    def _configure(self) -> None:
        lines = []
        for key, value in [*self.facts["config"], *self.facts["settings"]]:
            section, *middle, name = key.split(".")
            header = f"{section} {_quoted('.'.join(middle))}" if middle else section
            lines.append(f"[{header}]\n{name} = {_quoted(value)}\n")
        write_whole(f"{self._folder}/users-config", "".join(lines))
        shallow = set(self.facts["shallow"])
        with suppress(FileNotFoundError):
            with open(f"{self._folder}/shallow") as file:  # the agent's branches may end at these
                shallow |= set(file.read().split()).difference(self.facts["commits"])
            os.unlink(f"{self._folder}/shallow")
        if shallow:
            write_whole(f"{self._folder}/shallow", "".join(f"{commit}\n" for commit in shallow))

    def _set_refs(self, given: dict[str, str]) -> None:
        """Put HEAD and the user's refs in place. `given` has those that were there at first."""
        facts, listed = self.facts, []
        with suppress(GitFailure):  # there are none yet
            listed = os.fsdecode(ask_refs(self._root, "show-ref", "--head")).split("\n")[:-1]
        present = {line[41:]: line[:40] for line in listed}
        wanted, head = dict(facts["refs"]), present.pop("HEAD", None)
        merging = wanted.pop("MERGE_HEAD", None)
        if head and head != facts["head"]:  # all that it has is among the files
            facts["settled"] = [*facts["settled"], head][-_MOST_SETTLED:]
        branches = [ref for ref in (*wanted, facts["branch"]) if ref.startswith("refs/heads/")]
        removed = []
        for ref, tip in present.items():
            if tip != wanted.get(ref) and (tip == given.get(ref) or _clashes(ref, branches)):
                removed.append(ref)
                if tip not in (given.get(ref), head):  # the agent left commits there
                    wanted[f"refs/heads/agent-{tip[:7]}"] = tip
        self._update_refs(f"delete {ref}" for ref in removed if ref not in wanted)
        self._update_refs(f"update {r} {tip}" for r, tip in wanted.items() if present.get(r) != tip)
        for ref, target in facts["symbolic"].items():
            os.makedirs(os.path.dirname(f"{self._folder}/{ref}"), exist_ok=True)
            write_whole(f"{self._folder}/{ref}", f"ref: {target}\n")
        position = facts["head"] if facts["branch"] == "HEAD" else f"ref: {facts['branch']}"
        write_whole(f"{self._folder}/HEAD", f"{position}\n")
        for path in (f"{self._folder}/{name}" for name in _IN_PROGRESS):
            with suppress(FileNotFoundError):
                shutil.rmtree(path) if os.path.isdir(path) else os.unlink(path)
        if merging:
            write_whole(f"{self._folder}/MERGE_HEAD", f"{merging}\n")

    def _update_refs(self, commands: Iterable[str]) -> None:
        if feed := joined(commands, "\n"):
            self._git.run("update-ref", "--no-deref", "--stdin", feed=feed)

    def _set_index(self) -> None:
        facts, git = self.facts, self._git
        self._read_tree(facts["head"] or "--empty")
        if facts["staged"]:
            git.run("update-index", "-z", "--index-info", feed=joined(facts["staged"]))
        if intended := [p for p in facts["intended"] if os.path.lexists(f"{self._root}/{p}")]:
            paths = ("--pathspec-from-file=-", "--pathspec-file-nul")
            git.using(GIT_LITERAL_PATHSPECS="1").call("add", "-fN", *paths, feed=joined(intended))
        if facts["unwatched"]:  # or git would take these for changed, and a checkout rewrite them
            merged = {line[2:] for line in split(git.run("ls-files", "-zt")) if line[0] == "H"}
            feed = joined(merged.intersection(facts["unwatched"]))
            git.run("update-index", "--skip-worktree", "-z", "--stdin", feed=feed)
        facts["index"] = self._index_stamp()

    def _read_tree(self, tree: str) -> None:
        with suppress(FileNotFoundError):
            self.share("index")  # it knows the files' times, so git need not read them all again
        with suppress(FileNotFoundError):
            os.unlink(f"{self._folder}/index.lock")
        self._git.run("read-tree", "--reset", tree)

    def _index_stamp(self) -> str:
        """Its checksum, which is the same in each container of an image."""
        with suppress(OSError), open(f"{self._folder}/index", "rb") as index:
            index.seek(-_CHECKSUM_BYTES, os.SEEK_END)
            if any(checksum := index.read()):  # a setting makes git leave it out
                return checksum.hex()
        return os.urandom(_CHECKSUM_BYTES).hex()


def _clashes(ref: str, others: Iterable[str]) -> bool:
    """Whether git would refuse it beside one of them, as it does `fix` beside `fix/one`."""
    return any(f"{ref}/".startswith(f"{each}/") or each.startswith(f"{ref}/") for each in others)


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)
