"""The HTTP API, one module a subject."""

from dshd.daemon.routes import (
    changes,
    daemon,
    drive,
    forward,
    history,
    openapi,
    policy,
    shell,
    tools,
    upkeep,
    verify,
)

_SUBJECTS = (
    drive,
    verify,
    tools,
    history,
    forward,
    openapi,
    changes,
    policy,
    upkeep,
    shell,
    daemon,
)
ROUTERS = [subject.router for subject in _SUBJECTS]
