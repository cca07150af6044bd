"""What all of a daemon's sessions share."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from anyio.abc import TaskGroup

from dshd.approvals.asks import Approvals
from dshd.config.paths import Home
from dshd.environment.spares import Spares
from dshd.llm import ModelClient
from dshd.log.store import Store
from dshd.sandbox import Engine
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
    _engines: dict[frozenset[tuple[str, str]], Engine] = field(default_factory=dict)

    def engine(self, env: Mapping[str, str]) -> Engine:
        """The engine that a client's environment names."""
        key = frozenset(item for item in env.items() if item[0].startswith("DOCKER_"))
        if key not in self._engines:
            self._engines[key] = Engine(env, self.home)
        return self._engines[key]
