"""Reduces a command line to its effects.

`scanner` and `words` cut the line up, `grammar` finds how the pieces nest, and `analysis` walks
them. Whatever a step cannot be sure of becomes an `Unknown` effect, never a guess.
"""

from dshd.policy.shell.analysis import analyse
from dshd.policy.shell.limits import TooBig, is_small

__all__ = ["TooBig", "analyse", "is_small"]
