"""The one schema of points. Blocks, calls, table rows, kernel launches and trace nodes all take this form."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from roofbench._base.frozen import FrozenDict
from roofbench._roofline.labels import FlopKind

Values = np.ndarray[tuple[Any, ...], np.dtype[np.float64]]
"""A figure for each point, in SI units. It is NaN where it is not known."""


class Bound(IntEnum):
    """What limits a sample. Arrays hold the number, and files the label."""

    MEMORY = 0
    COMPUTE = 1
    INVALID = 2

    @property
    def label(self) -> str:
        """The name in lower case, as tables have it."""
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


class Traffic(NamedTuple):
    """What points move at one memory level."""

    intensity: Values | None
    bytes: Values | None
    bandwidth: Values | None


class Points(NamedTuple):
    """Points in columns. A source may know only rates, so a figure that none of its points has is None."""

    flops: Values | None
    rate: Values | None
    seconds: Values | None
    shares: Mapping[str, Values | float]
    """Each precision's part of the FLOPs, by the label of its ceiling."""
    levels: Mapping[str, Traffic]
    """By the label of the level's ceiling."""
    loaded_shares: Mapping[str, Values] = FrozenDict()
    """The part of a level's bytes that is loaded rather than stored."""
    kinds: Mapping[FlopKind, NDArray[np.bool_]] = FrozenDict()
    """Marks the points whose FLOPs are known to be of each kind."""

    @classmethod
    def from_counts(
        cls,
        flops: Values,
        shares: Mapping[str, Values | float],
        level: str,
        moved: Values,
        seconds: Values | None,
    ) -> Points:
        with np.errstate(all="ignore"):
            rate, byte_rate = (None, None) if seconds is None else (flops / seconds, moved / seconds)
            return cls(flops, rate, seconds, shares, {level: Traffic(flops / moved, moved, byte_rate)})
