"""95% confidence intervals for a pass rate, and for the difference of two on the same tasks.

A task is one observation, however often it was run: its runs tend to go the same way. A few made-up
observations keep an interval honest on a small suite, where all tasks may well agree.
"""

import math
from collections.abc import Sequence
from statistics import NormalDist, fmean

from dshd.wire.base import Wire

_Z = NormalDist().inv_cdf(0.975)


class Estimate(Wire):
    value: float
    low: float
    high: float


def pass_rate(tasks: Sequence[float]) -> Estimate | None:
    """From each task's share of passes. With one run each, it is Agresti and Coull's interval."""
    return _estimate(tasks, {0: 2, 1: 2})


def difference(tasks: Sequence[float]) -> Estimate | None:
    """From each task's difference in that share. With one run each, it is Bonett and Price's."""
    return _estimate(tasks, {-1: 1, 1: 1})


def _estimate(observed: Sequence[float], made_up: dict[float, float]) -> Estimate | None:
    """`made_up` has a weight for each value. The least and the greatest are the bounds."""
    if not observed:
        return None
    values, weights = [*observed, *made_up], [*[1.0] * len(observed), *made_up.values()]
    centre = fmean(values, weights)
    variance = fmean([(value - centre) ** 2 for value in values], weights)
    margin = _Z * math.sqrt(variance / sum(weights))
    low, high = max(min(made_up), centre - margin), min(max(made_up), centre + margin)
    return Estimate(value=fmean(observed), low=low, high=high)
