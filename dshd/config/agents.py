"""Other agents that can do a turn's work: those in `agents.toml`, and `[agents.NAME]`."""

from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator

from dshd.config.access import setting
from dshd.config.models import Model, NoModel, resolve_model
from dshd.config.profiles import HOSTED, Profile
from dshd.config.project import Text, ToolName, ToolVersion, Variable
from dshd.config.secrets import SECRET_NAME
from dshd.config.toml import Table, matching, nearest, read_toml
from dshd.wire.errors import UsageError

OWN_AGENT = "dshd"
AGENT_FOLDER = "/opt/agent"  # where `tools` and `install` put an agent, in its image

_RELAYED = ("chat", "messages", "responses")


def _check_env(env: dict[str, str]) -> dict[str, str]:
    for name, value in env.items():
        if SECRET_NAME.search(name) and "${DSHD_API_KEY}" not in value:
            raise ValueError(
                f'No secret may enter the sandbox. Set {name} to "${{DSHD_API_KEY}}", a stand-in '
                "for which dshd puts the model's key into each request"
            )
    return env


def _check_dialects(given: object) -> object:
    words = {str(name): name for name in given} if isinstance(given, list) else given
    if not (isinstance(words, dict) and words and words.keys() <= set(_RELAYED)):
        raise ValueError(f"List some of {', '.join(_RELAYED)}")
    return words


AgentName = Annotated[
    str,
    matching(
        rf"(?!{OWN_AGENT}\Z)[A-Za-z0-9][\w.-]*",
        f"Name an agent with letters, digits, - and _, and not {OWN_AGENT}",
    ),
]


class AgentConfig(Table):
    """A program that speaks the Agent Client Protocol on its standard streams."""

    command: Text = ""
    args: tuple[Text, ...] = ()
    tools: dict[ToolName, ToolVersion] = {}
    install: Text | None = None
    # The APIs that it can speak, each with its own word for it.
    dialects: Annotated[dict[str, Text], BeforeValidator(_check_dialects)] = {"chat": "chat"}
    model: str | None = None
    env: Annotated[dict[Variable, Text], AfterValidator(_check_env)] = {}
    files: dict[Text, str] = {}  # by their paths from the home folder
    mode: str | None = None
    meta: dict[str, Any] = {}

    def resolve_model(
        self,
        model: str | None,
        profiles: Mapping[str, Profile],
        flag: str | None,
        env: Mapping[str, str],
    ) -> Model:
        """As for dshd's own loop, among the models whose API this agent speaks.

        One that the user has named is never passed over, or their code would go somewhere else.
        """
        hosted = [name for name, own in HOSTED.items() if Profile(**own).dialect in self.dialects]
        flag = flag or self.model
        if not (flag or model or setting(env, "DSHD_MODEL") or setting(env, "DSHD_BASE_URL")):
            keyed = (name for name in hosted if setting(env, HOSTED[name]["api_key_env"]))
            flag, env = next(keyed, hosted[0]), {**env, "DSHD_API_KEY": ""}
        chosen = resolve_model(model, profiles, flag, env)
        if (route := chosen.route).dialect not in self.dialects:
            raise NoModel(
                f"{route.name} is served in the `{route.dialect}` dialect, and this agent speaks "
                f"only {' and '.join(f'`{name}`' for name in self.dialects)}.",
                f"Pass --model {hosted[0]}, or set `model` under [agents.NAME]. If the server "
                "speaks that dialect too, give it a profile with that `dialect`.",
            )
        return chosen


class _BuiltIn(Table):
    agents: dict[str, AgentConfig]


@cache
def built_in_agents() -> dict[str, AgentConfig]:
    return read_toml(Path(__file__).with_suffix(".toml"), _BuiltIn).agents


def find_agent(name: str | None, configured: Mapping[str, AgentConfig]) -> AgentConfig | None:
    """The agent that `--agent` names, with the user's table on top. None for dshd's own."""
    if name is None or name == OWN_AGENT:
        return None
    if name not in (names := [OWN_AGENT, *{**built_in_agents(), **configured}]):
        raise UsageError(
            f"There is no agent named {name!r}.",
            f"{nearest(name, names)} [agents.NAME] in your config adds one.",
        )
    base, own = (each.get(name, AgentConfig()) for each in (built_in_agents(), configured))
    changes = {key: getattr(own, key) for key in own.model_fields_set}
    changes |= {"env": base.env | own.env, "files": base.files | own.files}
    if not (agent := base.model_copy(update=changes)).command:
        raise UsageError(f"[agents.{name}] has no `command`.", "Name the program that speaks ACP.")
    return agent
