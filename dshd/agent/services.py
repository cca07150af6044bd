"""What all of a daemon's sessions share."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import anyio
from anyio.abc import TaskGroup

from dshd.agent.room import Room
from dshd.approvals.asks import Approvals
from dshd.config.paths import Home
from dshd.environment.spares import Spares
from dshd.llm import ModelClient
from dshd.log.store import Store
from dshd.sandbox import Engine
from dshd.sandbox.contexts import docker_variables
from dshd.workspace import Projects


@dataclass(frozen=True)
class Services:
    home: Home
    store: Store
    approvals: Approvals
    projects: Projects
    models: ModelClient
    tasks: TaskGroup  # lives as long as the daemon
    spares: Spares = field(default_factory=Spares)
    room: Room = field(default_factory=Room)
    tidying: anyio.Lock = field(default_factory=anyio.Lock)
    abandoned: set[str] = field(default_factory=set)  # the containers of removed sessions
    _engines: dict[frozenset[tuple[str, str]], Engine] = field(default_factory=dict)

    @property
    def engines(self) -> list[Engine]:
        """Those that clients have named so far."""
        return list(self._engines.values())

    def engine(self, env: Mapping[str, str]) -> Engine:
        """The engine that a client's environment names."""
        key = frozenset(docker_variables(env).items())
        if key not in self._engines:
            self._engines[key] = Engine(env, self.home)
        return self._engines[key]
