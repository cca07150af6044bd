"""Decisions."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from dshd.policy.actions import Action
from dshd.policy.decision import Decision, Grant


@dataclass(frozen=True)
class Policy:
    """The rules in force."""

    hash: str
    files: tuple[Path, ...]  # absolute; all that is or could come to be in force, absent or not
    warnings: tuple[str, ...]
    local_ports: tuple[int, ...]  # of the allowed `localhost:PORT` rules

    def decide(self, actions: Iterable[Action], grants: Iterable[Grant] = ()) -> Decision:
        """Judge a call. This never raises."""
        raise NotImplementedError

    def decide_landing(self, path: str, grants: Iterable[Grant] = ()) -> Decision:
        """Judge a change to a project-relative path, whatever made it.

        Under an `ask` default this asks too: pass the grants of writes approved at the call.
        """
        raise NotImplementedError

    def hides(self, path: str) -> bool:
        """Whether a project-relative file must stay out of the sandbox."""
        raise NotImplementedError

    def names_host(self, host: str, port: int, grants: Iterable[Grant] = ()) -> bool:
        """Whether the connection is allowed by a rule or grant that names this exact host."""
        raise NotImplementedError
