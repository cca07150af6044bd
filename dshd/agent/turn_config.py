"""What a turn runs under: a client's flags and environment, the config files and the policy."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import anyio

from dshd.agent.extensions.plugins import Plugin, load_plugins
from dshd.config.agents import AgentConfig, find_agent
from dshd.config.models import Model, variables_beside
from dshd.config.paths import Home
from dshd.config.project import ProjectConfig, load_project_config
from dshd.config.settings import UserConfig, load_user_config
from dshd.config.trust import is_trusted
from dshd.egress import Keyring
from dshd.llm import DIALECTS, Dialect
from dshd.policy import DEFAULT_PRESET, Policy, load_policy
from dshd.policy.live import LivePolicy
from dshd.tools.base import Tool
from dshd.tools.builtin import SANDBOX_TOOLS, FinishTurn
from dshd.wire.events.policy import Hiding
from dshd.wire.events.session import SessionStart
from dshd.wire.options import Options
from dshd.workspace import Scope


@dataclass(frozen=True)
class TurnConfig:
    options: Options
    env: Mapping[str, str] = field(repr=False)
    user: UserConfig
    project: ProjectConfig
    rules: LivePolicy
    plugins: Mapping[str, Plugin]
    keyring: Keyring
    _models: dict[str | None, Model] = field(default_factory=dict, init=False, repr=False)

    @classmethod
    async def read(
        cls,
        home: Home,
        start: SessionStart,
        options: Options,
        env: Mapping[str, str],
        hidden: Sequence[Hiding] = (),
    ) -> "TurnConfig":
        """`hidden` is what the session's earlier policies kept out, which stays out."""
        root, trust = Path(start.project), options.trust

        def load() -> Policy:
            choice, flags = options.policy or DEFAULT_PRESET, options.allow_net
            return load_policy(
                home, root, choice, allow_net=flags, trust=trust, subfolder=start.subfolder
            ).also_hiding(hidden)

        def read_files() -> TurnConfig:
            user, project = load_user_config(home), load_project_config(home, root, trust=trust)
            plugins = load_plugins(user.plugins)
            keyring = Keyring.read(user.secrets, env, trusted=trust or is_trusted(home, root))
            rules = LivePolicy(load)
            return cls(options, for_host(env, root), user, project, rules, plugins, keyring)

        return await anyio.to_thread.run_sync(read_files)

    def model(self, choice: str | None = None) -> Model:
        """The turn's own model, or the further one that `choice` names as `--model` would."""
        if choice not in self._models:  # each step asks
            user, flag, env = self.user, choice or self.options.model, self.env
            if choice:
                env = variables_beside(self.model().route, choice, user.profiles, env)
            self._models[choice] = user.model_for(self.options.agent, flag, env)
        return self._models[choice]

    def check(self) -> None:
        """Raise unless there is a model to do the work."""
        self.model()

    @property
    def agent(self) -> AgentConfig | None:
        """The other agent that does the work, if it is not dshd's own loop."""
        return find_agent(self.options.agent, self.user.agents)

    @property
    def image(self) -> str | None:
        from_env = self.env.get("DSHD_IMAGE")
        return self.options.image or from_env or self.project.image or self.user.image

    @property
    def test_command(self) -> str | None:
        return self.options.test or self.project.test

    @property
    def approval_timeout(self) -> float | None:
        """How long an ask stays open. None when nobody is there."""
        return self.user.approval_timeout if self.options.ask == "wait" else None

    @property
    def scope(self) -> Scope:
        """Which files the sandbox may get. It follows edits to the policy."""
        rules = self.rules
        return Scope(
            lambda path: rules.policy.hides(path),
            self.project.include,
            self.user.workspace,
            lambda: rules.policy.hiding_key,
        )


def for_host(env: Mapping[str, str], project: Path) -> dict[str, str]:
    """A client's environment, with a PATH that finds no program that the model wrote."""
    folders = filter(os.path.isabs, os.get_exec_path(env))
    outside = (folder for folder in folders if not Path(folder).resolve().is_relative_to(project))
    return {**env, "PATH": os.pathsep.join(outside)}


async def configured_plugins(home: Home) -> dict[str, Plugin]:
    return await anyio.to_thread.run_sync(lambda: load_plugins(load_user_config(home).plugins))


def tools_of(plugins: Mapping[str, Plugin]) -> list[Tool[Any]]:
    return [*SANDBOX_TOOLS, FinishTurn(), *(tool for p in plugins.values() for tool in p.tools)]


def dialects_of(plugins: Mapping[str, Plugin]) -> dict[str, Dialect]:
    added = {name: each for plugin in plugins.values() for name, each in plugin.dialects.items()}
    return added | dict(DIALECTS)
