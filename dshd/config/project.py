"""A project's `.dshd/config.toml`."""

from pathlib import Path
from typing import Annotated

from pydantic import PositiveFloat

from dshd.config.paths import Home
from dshd.config.toml import Table, matching, parse_toml
from dshd.config.trust import CONFIG_FILE, POLICY_FILE, POLICY_KEYS, read_project_file
from dshd.wire.errors import DshdError

NODE_MANAGERS = ("npm", "pnpm", "yarn", "bun")

Text = Annotated[str, matching(r"[^\0]*", "Remove the NUL character")]
Variable = Annotated[
    str,
    matching(r"[A-Za-z_][A-Za-z0-9_]*", "Name a variable with letters, digits and _ only"),
    matching(
        r"(?i)(?!https?_proxy$).*",
        "The sandbox reaches no proxy but dshd's, so set this in the terminal that you run dshd in",
    ),
]
Package = Annotated[
    str, matching(r"[A-Za-z0-9][\w.+:=~@-]*", "Give each package's name as a string of its own")
]

# The languages are node, python, java, go, rust, ruby and php. Any other name is that of a package
# of conda-forge, as maven, gradle, bun and uv are, or is npm, pnpm, yarn or corepack.
ToolName = Annotated[
    str,
    matching(r"[a-z0-9][a-z0-9._+-]*", 'Name a tool in lower case, as in "node"'),
    matching(r"(?!nodejs$|openjdk$|golang$).*", "Call it node, java or go"),
]
_NUMBERS = r"\d+(\.\d+)*"
_BOUND = rf"(>=?|<=?|!=){_NUMBERS}"
# "24" and "3.14" mean the newest release that begins so. A range is ">=20,<23" or "20|22".
_RANGE = rf"({_NUMBERS}|{_BOUND}(,{_BOUND})*)"
ToolVersion = Annotated[
    str,
    matching(
        rf"latest|{_RANGE}(\|{_RANGE})*", 'Give a version such as "24", ">=3.10,<3.13" or "latest"'
    ),
]


class Service(Table):
    run: Text
    ready: Text | None = None  # a command that succeeds once the service can be used
    timeout: PositiveFloat = 60  # seconds to become ready


class ProjectConfig(Table):
    """A project's settings. They can never set the model, a key, or what runs on the host."""

    ELSEWHERE = dict.fromkeys((*POLICY_KEYS, "policy"), POLICY_FILE)

    image: str | None = None
    tools: dict[ToolName, ToolVersion] = {}
    packages: tuple[Package, ...] = ()
    setup: Text | None = None
    build: Text | None = None
    test: Text | None = None
    tests: tuple[str, ...] = ()  # gitignore patterns
    report: Text | None = None  # a glob of the JUnit XML files that `test` writes
    checks: tuple[Text, ...] = ()
    test_timeout: PositiveFloat = 1800
    env: dict[Variable, Text] = {}
    services: dict[str, Service] = {}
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
