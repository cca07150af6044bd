"""Finds the policy files in force."""

from collections.abc import Sequence
from pathlib import Path

from dshd.config.paths import Home
from dshd.policy.engine import Policy

PRESETS = ("sandboxed", "guarded", "read-only", "ci")
DEFAULT_PRESET = "sandboxed"


def load_policy(
    home: Home,
    root: Path,
    choice: str = DEFAULT_PRESET,
    *,
    allow_net: Sequence[str] = (),
    trust: bool = False,
) -> Policy:
    """The policy for the project at `root`, or a DshdError.

    `choice` is one of `PRESETS` or a file. A relative one is taken from `root`, so a client
    makes it absolute first.
    """
    raise NotImplementedError
