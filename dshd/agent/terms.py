"""The terms that a turn runs under: a client's flags and environment, config files and policy."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import anyio

from dshd.agent.extensions.notify import Notify
from dshd.agent.extensions.plugins import Plugin, load_plugin
from dshd.config.models import Model, resolve_model
from dshd.config.paths import Home
from dshd.config.project import ProjectConfig, load_project_config
from dshd.config.settings import UserConfig, load_user_config
from dshd.llm import DIALECTS, Dialect
from dshd.policy import DEFAULT_PRESET, load_policy
from dshd.policy.live import LivePolicy
from dshd.tools.base import Tool
from dshd.tools.builtin import SANDBOX_TOOLS
from dshd.tools.finish import Finish
from dshd.wire.options import Options
from dshd.workspace import Scope


@dataclass(frozen=True)
class Terms:
    options: Options
    env: Mapping[str, str] = field(repr=False)
    config: UserConfig
    project: ProjectConfig
    rules: LivePolicy
    plugins: Mapping[str, Plugin]
    _models: dict[str | None, Model] = field(default_factory=dict, repr=False)

    @classmethod
    async def read(
        cls,
        home: Home,
        root: Path,
        options: Options,
        env: Mapping[str, str],
        project: ProjectConfig | None = None,
    ) -> "Terms":
        """`project` stands in for the project's own config."""

        def read_files() -> Terms:
            for_host = {**env, "PATH": _path_outside(root, env)}
            config = load_user_config(home)
            own = project or load_project_config(home, root, trust=options.trust)
            choice = options.policy or DEFAULT_PRESET
            load = partial(
                load_policy, home, root, choice, allow_net=options.allow_net, trust=options.trust
            )
            plugins = _load_plugins(config)
            if config.notify:
                plugins["notify"] = Notify(config.notify, root, for_host)
            return cls(options, for_host, config, own, LivePolicy(load), plugins)

        return await anyio.to_thread.run_sync(read_files)

    def model(self, choice: str | None = None) -> Model:
        flag = choice or self.options.model
        if flag not in self._models:  # each step asks
            config = self.config
            self._models[flag] = resolve_model(config.model, config.profiles, flag, self.env)
        return self._models[flag]

    @property
    def image(self) -> str | None:
        from_env = self.env.get("DSHD_IMAGE")
        return self.options.image or from_env or self.project.image or self.config.image

    @property
    def patience(self) -> float | None:
        """How long an ask stays open. None when nobody is there."""
        return self.config.approval_timeout if self.options.ask == "wait" else None

    @property
    def scope(self) -> Scope:
        return Scope(self.rules.policy.hides, self.project.include, self.config.workspace)


def _path_outside(project: Path, env: Mapping[str, str]) -> str:
    """So that no command on the host can find a program that the model wrote."""
    folders = filter(os.path.isabs, os.get_exec_path(env))
    return os.pathsep.join(f for f in folders if not Path(f).resolve().is_relative_to(project))


async def configured_plugins(home: Home) -> dict[str, Plugin]:
    return await anyio.to_thread.run_sync(lambda: _load_plugins(load_user_config(home)))


def _load_plugins(config: UserConfig) -> dict[str, Plugin]:
    return {name: load_plugin(name) for name in config.plugins}


def tools_of(plugins: Mapping[str, Plugin]) -> list[Tool[Any]]:
    return [*SANDBOX_TOOLS, Finish(), *(tool for p in plugins.values() for tool in p.tools)]


def dialects_of(plugins: Mapping[str, Plugin]) -> dict[str, Dialect]:
    added = {name: each for plugin in plugins.values() for name, each in plugin.dialects.items()}
    return added | dict(DIALECTS)
