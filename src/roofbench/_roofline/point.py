"""One sample under one roof. csrc/classify/scalar.c applies the same rules to arrays."""

import math
from dataclasses import dataclass
from enum import IntEnum
from typing import SupportsFloat

from roofbench._base.errors import InputError


class Bound(IntEnum):
    """What limits a sample. Arrays hold the number, and files the label."""

    MEMORY = 0
    COMPUTE = 1
    INVALID = 2

    @property
    def label(self) -> str:
        return self.name.lower()


@dataclass(frozen=True, kw_only=True)
class KernelRooflinePoint:
    """A sample's place on the roofline. A figure that does not exist is NaN."""

    arithmetic_intensity: float
    """FLOP per byte."""
    achieved_throughput: float
    """FLOP/s."""
    peak_throughput: float
    """The attainable FLOP/s at this intensity."""
    efficiency: float
    """Achieved over attainable. Above 1, the roof is wrong or the data came from a faster level."""
    distance_to_ridge: float
    """The ridge point over the intensity; above 1 when memory-bound."""
    bound: Bound


def classify_point(
    compute: float, bandwidth: float, intensity: SupportsFloat | None, achieved: SupportsFloat | None
) -> KernelRooflinePoint:
    intensity, achieved = _number(intensity, "the intensity"), _number(achieved, "the achieved rate")
    bound, peak, efficiency, distance = Bound.INVALID, math.nan, math.nan, math.nan
    if intensity >= 0 and not achieved < 0:
        ridge = compute / bandwidth
        bound = Bound.MEMORY if intensity < ridge else Bound.COMPUTE
        peak = min(compute, abs(intensity) * bandwidth)
        efficiency = abs(achieved) / peak if peak > 0 else math.nan
        distance = ridge / intensity if intensity > 0 else math.inf
    return KernelRooflinePoint(
        arithmetic_intensity=intensity,
        achieved_throughput=achieved,
        peak_throughput=peak,
        efficiency=efficiency,
        distance_to_ridge=distance,
        bound=bound,
    )


def _number(value: SupportsFloat | None, name: str) -> float:
    try:
        return math.nan if value is None else float(value)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"{name} must be one number (classify_batch takes arrays): {error}") from error
