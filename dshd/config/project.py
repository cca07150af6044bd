"""A project's `.dshd/config.toml`."""

from pathlib import Path

from dshd.config.paths import Home
from dshd.config.toml import Table, parse_toml
from dshd.config.trust import CONFIG_FILE, read_project_file
from dshd.wire.errors import DshdError


class ProjectConfig(Table):
    """It can never set the model, a key, or anything that runs on the host."""

    image: str | None = None
    include: tuple[str, ...] = ()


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
