"""Reduces a command line to its effects."""

from dshd.policy.effects import Effect, Unknown
from dshd.policy.shell.limits import TooBig, is_small

__all__ = ["TooBig", "analyse", "is_small"]


def analyse(line: str, cwd: str) -> list[Effect]:
    return [Unknown("run", line, "The line was not analysed.")]
