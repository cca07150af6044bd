"""`dshd commit`: the user's own `git commit`, on an index that has only a session's changes."""

import os
import shutil
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import click

from dshd.cli.terminal import at_terminal, say, say_lines
from dshd.cli.user_git import Git
from dshd.client.connection import Connection, session_path
from dshd.presentation.files import committed_heading, marked, path_lines
from dshd.wire.errors import Conflict, DshdError, NotFound, builds_on_uncommitted


def commit_landed(
    connection: Connection,
    session: str,
    paths: Sequence[str] = (),
    message: str | None = None,
    *,
    trust: bool = False,
    verify: bool = True,
    whole: bool = False,
) -> None:
    """Commit what a session has landed. With no `message`, a terminal gets the model's to edit."""
    body = {"paths": paths, "whole": whole}
    plan = connection.call("POST", session_path(session, "/commit-plan"), body)
    for kept in plan["kept"]:
        say_lines([(f"Not committed. {kept['why']}", "yellow"), *path_lines(kept["paths"])])
    if not (plan["changes"] or plan["filtered"]):
        raise _nothing_to_commit(session)
    if plan["programs"] and not trust:
        _confirm_programs(plan["programs"], session)
    flags = [] if verify else ["--no-verify"]
    flags += ["--edit"] if message is None and at_terminal() else []
    git = Git(plan["root"])
    with tempfile.TemporaryDirectory(prefix="dshd-") as scratch:
        text = Path(scratch, "message")
        text.write_bytes(os.fsencode(message or plan["message"]) + b"\n")
        _check_filtered(git, plan, Path(scratch, "version"))
        alone = _with_own_index(git, plan, Path(scratch, "index"))
        tree = alone.ask("write-tree")
        if tree == plan["tree"] and not plan["changes"]:
            raise _nothing_to_commit(session)
        if git.head() != plan["head"]:
            raise Conflict("Another commit was made just now.", "Run `dshd commit` again.")
        last_message = _message_time(git)
        is_made = alone.hand_over("commit", "--quiet", f"--file={text}", *flags)
        if (commit := git.head()) != plan["head"] and not is_made:  # as when cut short afterwards
            is_made = git.ask("rev-parse", "HEAD^{tree}") == alone.ask("write-tree")
    if not is_made:
        cure = "If you mend the session's files by hand, add --whole."
        if _message_time(git) == last_message:  # it never got past the pre-commit hook
            path = session_path(session, "/commit-refused")
            if changed := connection.call("POST", path, {"snapshot": plan["snapshot"]}):
                say("The hook changed these files:", "yellow")
                say_lines(path_lines([each["path"] for each in changed]))
                cure = "That commit will have the hook's changes."
        raise DshdError(
            "Git made no commit, and what you have staged is as it was.",
            f"To try again, run `dshd commit -s {session}`. {cure}",
        )
    made = {"parent": plan["head"], "commit": commit}
    _report(git, plan, tree, connection.call("POST", session_path(session, "/committed"), made))


def _nothing_to_commit(session: str) -> NotFound:
    return NotFound(
        f"There is nothing to commit for session {session}.",
        "What it landed is committed already, or is no longer in your files.",
    )


def _check_filtered(git: Git, plan: dict[str, Any], version: Path) -> None:
    """Only the user's filter can tell if they had edited a file before the session did."""

    def filtered(path: str, blob: str) -> str:
        if not blob:
            return ""
        git.save(version, f"--git-dir={plan['store']}", "cat-file", "blob", blob)
        return git.ask("hash-object", f"--path={path}", "--", str(version))

    def is_mixed(path: str, bases: Sequence[str]) -> bool:
        committed = git.ask("rev-parse", "-q", "--verify", f"{plan['tree']}:{path}")
        return bool(bases) and not any(committed in (b, filtered(path, b)) for b in bases)

    if mixed := [file["path"] for file in plan["filtered"] if is_mixed(**file)]:
        raise builds_on_uncommitted(", ".join(mixed))


def _confirm_programs(programs: Sequence[str], session: str) -> None:
    cause = "A session has changed files that `git commit` would run on your machine, or obey"
    if at_terminal():
        say_lines([(f"{cause}:", "yellow"), *path_lines(programs)], err=True)
        if click.confirm("Have you read them, and may they run?", err=True):
            return
    raise Conflict(
        f"{cause}: {', '.join(programs)}.",
        f"Read them, and then add --trust. `dshd apply -s {session} --branch NAME` runs nothing.",
    )


def _message_time(git: Git) -> int | None:
    file = git.own_file("COMMIT_EDITMSG")
    return file.stat().st_mtime_ns if file.exists() else None


def _with_own_index(git: Git, plan: dict[str, Any], index: Path) -> Git:
    # From a copy, git keeps what it knows of each file's time, and of a sparse checkout.
    with suppress(FileNotFoundError):
        shutil.copy2(git.own_file("index"), index)
    alone = Git(plan["root"], GIT_INDEX_FILE=str(index))
    alone.ask("read-tree", "--reset", "-i", plan["tree"])
    if filtered := b"".join(os.fsencode(file["path"]) + b"\0" for file in plan["filtered"]):
        alone.ask("update-index", "--add", "--remove", "-z", "--stdin", feed=filtered)
    return alone


def _report(git: Git, plan: dict[str, Any], tree: str, committed: dict[str, Any]) -> None:
    changes, commit = committed["changes"], committed["commit"]
    heading = committed_heading(len(changes), committed["branch"], commit, committed["subject"])
    say_lines([heading, *path_lines([marked(each["status"], each["path"]) for each in changes])])
    if by_hooks := git.ask("diff-tree", "-r", "-z", "--name-only", tree, commit).split("\0")[:-1]:
        say("A hook changed what was committed. `git show` has the result for:", "yellow")
        say_lines(path_lines(by_hooks))
    if edited := [path for path in plan["edited"] if path not in by_hooks]:
        say("Other edits to these are still uncommitted:", "dim")
        say_lines(path_lines(edited))
