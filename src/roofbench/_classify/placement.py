"""Rows under roofs of their own: the rules of a single roof, with several precisions and levels."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from roofbench._classify.matching import Ceilings
from roofbench._readers.tables.headers import VECTOR_FP16
from roofbench._readers.tables.quantities import Quantities, Traffic, first_known
from roofbench._roofline.batch import summarize_arrays
from roofbench._roofline.point import Bound
from roofbench._roofline.summary import Summary

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from roofbench._readers.tables.quantities import Values


class Roof(NamedTuple):
    """Each has a value for every row, or one for all."""

    height: Values
    """NaN for a row that has no ceiling."""
    position: NDArray[np.intp]
    """Of the ceiling, among the model's."""


class Placed(NamedTuple):
    intensity: Values
    """At the level whose roof is lowest."""
    rate: Values
    peak: Values
    efficiency: Values
    distance: Values
    seconds: Values
    ideal_seconds: Values
    bound: NDArray[np.uint8]
    precision: NDArray[np.intp]
    level: NDArray[np.intp]

    def summary(self) -> Summary:
        # Under a roof of 1 and 1, these stand-ins have each row's bound and, exactly, its efficiency.
        stand_ins = np.array([0.5, 1, np.nan])[self.bound]
        return summarize_arrays(1, 1, stand_ins, stand_ins * self.efficiency, threads=1)


def compute_roof(ceilings: Ceilings, label: str | None) -> Roof:
    peaks = ceilings.model.peak_compute
    return Roof(
        np.array(peaks[label] if label else np.nan), np.array(list(peaks).index(label) if label else 0)
    )


def mixed_roof(found: Quantities, ceilings: Ceilings) -> Roof:
    """The rate at which all of a row's FLOPs go by while the precision that takes longest is at its peak."""
    known = {scope: compute_roof(ceilings, label) for scope, label in ceilings.parts.items() if label}
    heights = np.array([roof.height / found.shares[scope] for scope, roof in known.items()])
    lowest = heights.argmin(axis=0)
    height = heights.min(axis=0)
    # Without FLOPs, any ceiling will do.
    height = np.where(np.isinf(height), np.array([roof.height for roof in known.values()])[lowest], height)
    return Roof(height, np.array([roof.position for roof in known.values()])[lowest])


def unassigned_share(found: Quantities) -> Values:
    """Of the FLOPs, what a total has beyond its parts by precision; negative if the parts are more."""
    work = first_known(found.flops, found.rate, np.zeros(1))
    assert work is not None
    return np.where(work > 0, 1 - np.sum(list(found.shares.values()), axis=0), 0)


def mostly_left_out(found: Quantities, ceilings: Ceilings, placed: Placed) -> NDArray[np.bool_]:
    """Rows whose bound would be a guess, since the model has no ceiling for most of their FLOPs."""
    share = np.maximum(unassigned_share(found), 0)
    for scope in (scope for scope, label in ceilings.parts.items() if not label):
        part = found.shares[scope]
        if scope == VECTOR_FP16 and (single := ceilings.model.peak_compute.get("fp32")):
            # Vector units are no slower in half precision; what would not bind in FP32 does not bind.
            part = np.where(part * placed.peak <= single, 0, part)
        share += part
    return share > 0.5


def _tightest(found: Quantities, ceilings: Ceilings) -> tuple[Traffic, Roof]:
    bandwidths = ceilings.model.peak_bandwidth
    heights = np.array([bandwidths[label] for label in ceilings.levels.values()])
    indices = np.array([list(bandwidths).index(label) for label in ceilings.levels.values()])
    levels = [found.levels[scope] for scope in ceilings.levels]
    if len(levels) == 1:
        return levels[0], Roof(heights[0], indices[0])
    unknown = np.full(max(len(one.intensity) for one in levels if one.intensity is not None), np.nan)
    intensity, moved, byte_rate = (
        np.array([unknown if values is None else values for values in figures])
        for figures in zip(*levels, strict=True)
    )
    # Without FLOPs every intensity is 0, and only the traffic tells the levels apart.
    traffic = np.where(np.isnan(moved), byte_rate, moved)
    demand = np.where((intensity == 0) & ~np.isnan(traffic), np.minimum(traffic, 1e300), 1 / intensity)
    demand = np.nan_to_num(demand / heights[:, None], nan=-1)
    # A tie goes to the slower level.
    lowest = len(levels) - 1 - demand[::-1].argmax(axis=0)
    chosen = (figures[lowest, np.arange(len(lowest))] for figures in (intensity, moved, byte_rate))
    return Traffic(*chosen), Roof(heights[lowest], indices[lowest])


def place(found: Quantities, ceilings: Ceilings, compute: Roof, is_broken: NDArray[np.bool_]) -> Placed:
    traffic, memory = _tightest(found, ceilings)
    unknown = np.full(len(is_broken), np.nan)
    intensity, moved, byte_rate, rate, seconds = (
        unknown if values is None else values for values in (*traffic, found.rate, found.seconds)
    )
    ridge = compute.height / memory.height
    peak = np.minimum(compute.height, intensity * memory.height)
    distance = ridge / intensity
    bound = (intensity >= ridge).view(np.uint8)
    is_invalid = is_broken | np.isnan(peak)
    if is_invalid.any():
        bound[is_invalid] = Bound.INVALID
        peak[is_invalid] = distance[is_invalid] = np.nan
    efficiency = rate / peak
    ideal = unknown if found.flops is None else found.flops / peak
    if (is_copy := peak == 0).any():
        efficiency = np.where(is_copy, byte_rate / memory.height, efficiency)
        ideal = np.where(is_copy, moved / memory.height, ideal)
    indices = (np.broadcast_to(roof.position, bound.shape) for roof in (compute, memory))
    return Placed(intensity, rate, peak, efficiency, distance, seconds, ideal, bound, *indices)
