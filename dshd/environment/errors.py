"""How a project's environment fails."""

from dshd.wire.errors import DshdError


class SetupFailed(DshdError):
    """`setup` or a service failed, so nothing is known about the project's own code."""
