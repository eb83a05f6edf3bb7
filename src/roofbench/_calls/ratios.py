"""Pure functions that turn the times of two functions, taken in turns, into a ratio with an interval."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from roofbench._base.intervals import half_interval, half_interval_of

LEAST_TURNS = 6
_LEVEL = 0.99
_TRIMMED_SHARE = 0.2
# Noise comes in phases, so neighbouring turns are alike. The means of long stretches are nearly independent.
_STRETCHES, _LEAST_IN_A_STRETCH = 16, 4


class Turn(NamedTuple):
    old: float  # seconds for a call
    new: float
    is_clean: bool
    was_preempted: bool


class Ratio(NamedTuple):
    value: float
    uncertainty: float
    is_uneven: bool = False


def _typical(logs: NDArray[np.float64]) -> tuple[float, float]:
    """The trimmed mean. Its interval is Tukey and McLaughlin's, or that of the stretches if that is wider."""
    cut, ordered = int(_TRIMMED_SHARE * len(logs)), np.sort(logs)
    kept = ordered[cut : len(logs) - cut]
    clipped, kept_share = logs.clip(kept[0], kept[-1]), len(kept) / len(logs)
    width = half_interval(float(clipped.std(ddof=1)) / math.sqrt(kept_share), len(kept), _LEVEL)
    if len(logs) >= _STRETCHES * _LEAST_IN_A_STRETCH:
        means = [float(stretch.mean()) for stretch in np.array_split(clipped, _STRETCHES)]
        width = max(width, half_interval_of(means, _LEVEL) / kept_share)
    return float(kept.mean()), width


def _total(times: NDArray[np.float64]) -> tuple[float, float]:
    """The log ratio of the sums, which counts the slow calls that trimming drops."""
    sums = [stretch.sum(axis=0) for stretch in np.array_split(times, min(_STRETCHES, len(times)))]
    logs = [math.log(new / old) for old, new in sums]
    return float(np.mean(logs)), half_interval_of(logs, _LEVEL)


def ratio_of(turns: Sequence[Turn], tolerance: float) -> Ratio:
    undisturbed = [turn for turn in turns if not turn.was_preempted]
    times = np.array([turn[:2] for turn in (undisturbed if 2 * len(undisturbed) >= len(turns) else turns)])
    logs = np.log(times[:, 1] / times[:, 0])
    if len(logs) < LEAST_TURNS // 2:
        return Ratio(math.exp(np.median(logs)), math.inf)
    (centre, width), (total, total_width) = _typical(logs), _total(times)
    is_uneven = abs(total - centre) > total_width + tolerance
    if is_uneven:
        centre, width = total, total_width
    return Ratio(math.exp(centre), math.exp(centre) * math.expm1(min(width, 50)), is_uneven)
