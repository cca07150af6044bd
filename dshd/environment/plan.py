"""All that a project's environment is made from, and made with."""

import hashlib
import json
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field

from anyio.abc import TaskGroup

from dshd.config.project import ProjectConfig
from dshd.environment.images import PROJECT_LABEL
from dshd.log.session import SessionLog
from dshd.log.store import Store
from dshd.sandbox import Engine, Limits, Sandbox
from dshd.sandbox.images import Progress
from dshd.workspace import Workspace
from dshd.workspace.projects import Project


@dataclass(frozen=True)
class Plan:
    config: ProjectConfig
    base: str  # the image, with the project's `packages`
    limits: Limits
    hiding: str  # stands for the `read` rules
    setup_env: Mapping[str, str] = field(repr=False)

    engine: Engine
    project: Project
    workspace: Workspace
    log: SessionLog
    logs: Store
    tasks: TaskGroup  # lives as long as the daemon
    connect: Callable[[Sandbox], Awaitable[None]]  # to the network door
    progress: Progress

    @property
    def labels(self) -> dict[str, str]:
        return {PROJECT_LABEL: str(self.project.host.root)}


def digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:16]
