"""Writes a project's first config and policy, for `dshd init`."""

import os
from pathlib import Path

import click

from dshd.cli.terminal import at_terminal, say
from dshd.client.connection import Connection
from dshd.config import trust
from dshd.config.paths import Home
from dshd.config.recognise import Proposal, recognise
from dshd.config.recognise.drafts import draft_config, draft_policy
from dshd.config.recognise.indexes import Indexes, find_indexes
from dshd.config.recognise.shipped import ignored_but_shipped
from dshd.wire.errors import Conflict, DshdError


def set_up_project(*, no_indexes: bool) -> None:
    connection = Connection()
    root, here = Path(connection.project()), Path.cwd().resolve()
    config = root / trust.CONFIG_FILE
    if os.path.lexists(config):
        raise Conflict(f"{config} is already there.", "Edit it, or delete it and try again.")
    proposals = recognise(root, here)
    kinds = " and ".join(_describe(each) for each in proposals if each.language)
    say(f"Found {kinds}." if kinds else "Found no Python, Node, Go, Rust or Java project here.")

    indexes = Indexes() if no_indexes else _offer_indexes(proposals)
    proposals.insert(0, Proposal(setup=indexes.setup, notes=indexes.notes))
    text = draft_config(proposals, indexes.env, ignored_but_shipped(root))
    _write(connection.home, config, text)
    _allow(connection.home, root / trust.POLICY_FILE, indexes)
    for note in dict.fromkeys(note for each in proposals for note in each.notes):
        say(note, "yellow")
    testable = any(each.test for each in proposals)
    say("Check it with `dshd test`." if testable else "Set `test` there, then run `dshd trust`.")


def _describe(proposal: Proposal) -> str:
    where = f" in {proposal.folder}/" if proposal.folder.parts else ""
    return f"{proposal.language} ({proposal.tool}){where}"


def _offer_indexes(proposals: list[Proposal]) -> Indexes:
    tools = [each.tool for each in proposals if each.setup and each.tool]
    indexes = find_indexes(tools)
    if tools and not indexes.hosts:
        say("No package index could be found out. `setup` will ask for each host that it needs.")
    elif indexes.hosts and at_terminal():
        say(f"This machine gets packages from {', '.join(indexes.hosts)}.", err=True)
        if not click.confirm("Let the sandbox reach them?", default=True, err=True):
            return Indexes()
    return indexes


def _allow(home: Home, policy: Path, indexes: Indexes) -> None:
    if indexes.hosts and os.path.lexists(policy):
        hosts = ", ".join(f'"{host}"' for host in indexes.hosts)
        say(
            f"{policy} was left as it is. `setup` needs these in its [allow] net: {hosts}", "yellow"
        )
    elif indexes.hosts:
        _write(home, policy, draft_policy(indexes.hosts))
    for name in indexes.private:
        say(
            f"An index needs a password, which does not belong in the project. Export {name} "
            f"with it, and give its `hosts` under [secrets.{name}] in {home.config_file}.",
            "yellow",
        )


def _write(home: Home, path: Path, text: str) -> None:
    if path.parent.is_symlink():
        raise Conflict(f"{path.parent} is a symlink.", "Make it a folder of the project's own.")
    content = text.encode(errors="replace")
    try:
        path.parent.mkdir(exist_ok=True)
        with path.open("xb") as file:
            file.write(content)
    except OSError as error:
        raise DshdError(
            f"{path} cannot be written ({error.strerror}).",
            f"Make {path.parent} a folder that you can write to.",
        ) from error
    trust.accept(home, path, content)
    say(f"Wrote and trusted {path}:")
    for line in text.splitlines():
        say(f"  │ {line}", "dim")
