"""Estimates a ceiling from the work that each thread did in each slice of time."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

SLICE = np.dtype([(name, float) for name in ("start", "end", "work", "stall", "hertz", "clean")])
"""The layout of `rb_slice`."""

Slices = NDArray[np.void]
"""A row for each thread, and a column for each slice."""

# A ceiling is the mean of this many best slices, so that no outlier can set it.
BEST_SLICES = 4
# A thread counts as running if it ran for this share of a slice. A virtual machine's timer tick takes 10%.
_RUNNING_SHARE = 0.75
# One reading of the clock is good to 1%, so all slices that come this close to the best are pooled.
_SAME_CLOCK = 0.995


@dataclass(frozen=True)
class Estimate:
    rate: float
    """FLOP/s or bytes/s of the whole team; 0 if no thread ran during any slice."""
    hertz: float
    """The cores' mean clock rate in the best slices."""
    clean_per_cycle: float
    """The team's work in a cycle of its clean slices, whatever their clock rate; 0 if there are too few."""
    spread: float
    """The share by which the median slice falls short of `rate`."""
    clean_share: float
    unshared: bool
    """Whether every thread had its core to itself, while all the others ran, in enough slices."""

    def scaled(self, factor: float) -> "Estimate":
        return replace(self, rate=factor * self.rate, clean_per_cycle=factor * self.clean_per_cycle)


def estimate(
    slices: Slices, slice_seconds: float, groups: Sequence[Sequence[int]], paired: Sequence[bool]
) -> Estimate:
    """Threads of one group compete, so only their work in the same slice adds up. Groups do not compete, so
    each may peak at another time. All threads must be running then, since two virtual CPUs can be one core.
    """
    all_running, clean = _usable(slices, slice_seconds, paired)
    if all_running.sum() >= BEST_SLICES:
        parts = [slices[list(group)][:, all_running] for group in groups]
    else:
        parts = [slices]
    rate, clocks = 0.0, []
    for part in parts:
        rates = _rates(part, slice_seconds)
        best = np.sort(rates)[-BEST_SLICES:]
        rate += float(best.mean())
        near_best = part["hertz"][:, rates >= _SAME_CLOCK * best[0]]
        clocks += [_clock(row[row > 0]) for row in near_best if row.any()]
    return Estimate(
        rate=rate,
        hertz=float(np.mean(clocks)) if clocks else 0.0,
        clean_per_cycle=_clean_per_cycle(slices, clean, slice_seconds, groups),
        spread=max(1 - float(np.median(_rates(slices, slice_seconds))) / rate, 0.0) if rate else 0.0,
        clean_share=float(clean.mean()),
        unshared=bool(clean.sum(axis=1).min() >= BEST_SLICES),
    )


def best_slices(
    slices: Slices, slice_seconds: float, groups: Sequence[Sequence[int]], paired: Sequence[bool]
) -> Slices:
    """The few slices that give `estimate` the same rate, and hold each thread's best clean ones.

    Groups do not compete, so each picks its own, and a column of the result can mix different moments.
    """
    all_running, clean = _usable(slices, slice_seconds, paired)
    slices, clean = slices[:, all_running], clean[:, all_running]
    orders, count = [], 0
    for group in map(list, groups):
        order = np.argsort(-_rates(slices[group], slice_seconds))
        ranked = clean[group][:, order]
        is_needed = np.asarray((ranked & (ranked.cumsum(axis=1) <= BEST_SLICES)).any(axis=0))
        is_needed[:BEST_SLICES] = True
        orders.append(np.concatenate([order[is_needed], order[~is_needed]]))
        count = max(count, int(is_needed.sum()))
    kept = np.empty((len(slices), count), SLICE)
    for group, order in zip(map(list, groups), orders, strict=True):
        kept[group] = slices[group][:, order[:count]]
    return kept


def _usable(
    slices: Slices, slice_seconds: float, paired: Sequence[bool]
) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """The slices in which all threads ran, and for each thread those of them that were clean."""
    running = slices["end"] - slices["start"] - slices["stall"] >= _RUNNING_SHARE * slice_seconds
    all_running = np.asarray(running.all(axis=0))
    # The probes cannot tell our threads from others', but a core that ours fill has no room for others.
    return all_running, ((slices["clean"] > 0) | np.array(paired)[:, None]) & all_running


def _clean_per_cycle(
    slices: Slices, clean: NDArray[np.bool_], slice_seconds: float, groups: Sequence[Sequence[int]]
) -> float:
    """Takes the upper quartile, since the highest figures come from clock readings that were too low."""
    total = 0.0
    for group in map(list, groups):
        part = slices[group]
        part = part[:, (clean[group] & (part["hertz"] > 0)).all(axis=0)]
        if part.shape[1] < BEST_SLICES:
            return 0.0
        per_cycle = np.sort(_rates(part, slice_seconds) / part["hertz"].mean(axis=0))
        total += float(per_cycle[(len(per_cycle) - 1) * 3 // 4])
    return total


def _clock(readings: NDArray[np.float64]) -> float:
    """Favours high readings: they come from a slice's ends, and the clock peaked within the best slices."""
    return float(np.quantile(readings, np.linspace(0.5, 0.9, 9)).mean())


def _rates(slices: Slices, slice_seconds: float) -> NDArray[np.float64]:
    """Returns the threads' joint rate in each slice, from the first one's start to the last one's end."""
    worked = slices["work"] > 0
    start = slices["start"].min(axis=0, where=worked, initial=np.inf)
    end = slices["end"].max(axis=0, where=worked, initial=-np.inf)
    # A thread that ran only for a slice's last moment may have met empty memory queues, and run too fast.
    return np.asarray(slices["work"].sum(axis=0) / np.maximum(end - start, _RUNNING_SHARE * slice_seconds))
