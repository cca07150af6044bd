"""Runs of the project's `setup` command."""

from typing import Literal

from dshd.wire.events.base import Payload


class SetupStarted(Payload):
    """It runs on `tree`, for the project image or for one test run.

    `variables` are the names from `setup_env` that it gets. Their values are never logged.
    """

    type = "environment/setup"
    command: str
    tree: str
    purpose: Literal["image", "tests"]
    variables: tuple[str, ...] = ()


class SetupEnded(Payload):
    """The run that this cites has ended."""

    type = "environment/setup-end"
    exit_code: int
