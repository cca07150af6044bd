"""The user's own `config.toml`, and a project's."""

from pathlib import Path

from pydantic import BaseModel, ByteSize, ConfigDict, PositiveFloat, PositiveInt

from dshd.config.limits import Limits
from dshd.config.models import Profile
from dshd.config.paths import Home
from dshd.config.toml import parse_toml, read_toml
from dshd.config.trust import CONFIG_FILE, read_project_file
from dshd.wire.errors import DshdError


class Table(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)


class BudgetConfig(Table):
    max_steps: PositiveInt = 200
    max_tokens: PositiveInt | None = None
    max_cost: PositiveFloat | None = None
    max_seconds: PositiveFloat | None = None


class TreeLimits(Table):
    max_files: PositiveInt = 500_000
    max_size: ByteSize = ByteSize(5 * 10**9)
    max_file_size: ByteSize = ByteSize(100 * 10**6)


class UserConfig(Table):
    model: str | None = None
    image: str | None = None
    plugins: tuple[str, ...] = ()
    notify: str | None = None
    approval_timeout: PositiveFloat = 24 * 3600
    profiles: dict[str, Profile] = {}
    budget: BudgetConfig = BudgetConfig()
    sandbox: Limits = Limits()
    workspace: TreeLimits = TreeLimits()


class ProjectConfig(Table):
    """It can never set the model, a key, or anything that runs on the host."""

    image: str | None = None
    include: tuple[str, ...] = ()


def load_user_config(home: Home) -> UserConfig:
    return read_toml(home.config_file, UserConfig)


def load_project_config(home: Home, root: Path, *, trust: bool = False) -> ProjectConfig:
    file = read_project_file(home, root, CONFIG_FILE)
    if file is None:
        return ProjectConfig()
    if not (file.trusted or trust):
        raise DshdError(
            f"{file.path} is new or has changed, and is not trusted.",
            "Read it, then run `dshd trust`. In CI, pass --trust.",
        )
    return parse_toml(file.content, ProjectConfig, file.path)
