"""A project's environment: its image, its services, and sandboxes kept ready."""

from dshd.environment.environment import Environment
from dshd.environment.errors import SetupFailed
from dshd.environment.plan import Plan

__all__ = ["Environment", "Plan", "SetupFailed"]
