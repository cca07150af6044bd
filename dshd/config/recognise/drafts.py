"""The text of the files that `dshd init` writes."""

import json
import shlex
from collections.abc import Iterable, Mapping, Sequence

from dshd.config.recognise.proposal import Proposal


def draft_config(
    proposals: Sequence[Proposal],
    subfolder: str,
    env: Mapping[str, str],
    include: Sequence[str] = (),
) -> str:
    def command(parts: Iterable[str | None]) -> str:
        line = " && ".join(filter(None, parts))
        return f"cd {shlex.quote('./' + subfolder)} && {line}" if line and subfolder else line

    image = next((each.image for each in proposals if each.image), None)
    packages = [package for each in proposals for package in each.packages]
    setup = command(step for each in proposals for step in each.setup)
    build = command(each.build for each in proposals)
    test = command(each.test for each in proposals)
    lines = [
        "# How dshd sets this project up and tests it. After an edit, run `dshd trust`.",
        "# Further keys, such as build, tests, env, services and include: see docs/projects.md.",
        *_entry("What the sandbox starts from.", "image", image),
        *_entry("System packages, installed as root.", "packages", packages),
        *_entry("Runs once, and again when a manifest or lock file changes.", "setup", setup),
        *_entry("Runs before each test run.", "build", build),
        *_entry("Decides the verdict.", "test", test),
        *_entry("Ignored, but part of the package.", "include", list(include)),
    ]
    if not test:
        lines += [
            "",
            "# With no test command, every verdict is `untested`.",
            '# test = "make test"',
        ]
    if variables := {**{k: v for each in proposals for k, v in each.env.items()}, **env}:
        lines += ["", "[env]", *(f"{name} = {_value(text)}" for name, text in variables.items())]
    return "\n".join(lines) + "\n"


def draft_policy(hosts: Iterable[str]) -> str:
    return (
        "# This project's own rules. After an edit, run `dshd trust`.\n\n"
        "[allow]\n# Where packages come from. The agent can reach these hosts too.\n"
        f"net = {_value(list(hosts))}\n"
    )


def _entry(comment: str, key: str, value: str | list[str] | None) -> list[str]:
    return ["", f"# {comment}", f"{key} = {_value(value)}"] if value else []


def _value(value: str | list[str]) -> str:
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
