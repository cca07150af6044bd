"""Reduces a command line to its effects.

`scanner` and `words` cut the line up, `grammar` finds how the pieces nest, `walk` follows them,
and `analysis` reads each command. Whatever a step cannot be sure of becomes an `Unknown` effect.
"""

from dshd.policy.shell.analysis import analyse
from dshd.policy.shell.limits import TooBig, is_small

__all__ = ["TooBig", "analyse", "is_small"]
