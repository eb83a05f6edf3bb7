"""Confidence intervals of a mean."""

import math
from collections.abc import Sequence
from statistics import NormalDist, stdev


def _student(level: float, freedom: int) -> float:
    """The two-sided quantile: exact for one or two degrees of freedom, and else by Fisher's expansion."""
    if freedom == 1:
        return math.tan(math.pi * level / 2)
    if freedom == 2:
        return level * math.sqrt(2 / (1 - level**2))
    z = NormalDist().inv_cdf((1 + level) / 2)
    terms = (
        (z**3 + z) / 4,
        (5 * z**5 + 16 * z**3 + 3 * z) / 96,
        (3 * z**7 + 19 * z**5 + 17 * z**3 - 15 * z) / 384,
        (79 * z**9 + 776 * z**7 + 1482 * z**5 - 1920 * z**3 - 945 * z) / 92160,
    )
    return z + sum(term / freedom**power for power, term in enumerate(terms, 1))


def half_interval(deviation: float, count: int, level: float) -> float:
    """Of the mean of `count` independent values with that standard deviation."""
    return math.inf if count < 2 else _student(level, count - 1) * deviation / math.sqrt(count)


def half_interval_of(values: Sequence[float], level: float) -> float:
    return math.inf if len(values) < 2 else half_interval(stdev(values), len(values), level)
