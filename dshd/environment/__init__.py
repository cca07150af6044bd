"""A project's environment: its image, its services, and sandboxes kept ready."""

from dshd.environment.environment import Environment
from dshd.environment.errors import SetupFailed

__all__ = ["Environment", "SetupFailed"]
