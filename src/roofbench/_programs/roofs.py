"""Chooses each row's memory level and roofs, and places it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np

from roofbench._code.isa.work import FLOPS_BY_PRECISION
from roofbench._host.ceilings.cache import host_model
from roofbench._host.processor import cpu_name
from roofbench._host.topology import Topology, choose_cpus, read_topology
from roofbench._native import core
from roofbench._roofline.ceilings import find_level, find_precision, universal_ceiling
from roofbench._roofline.labels import CACHE_LEVEL, FlopKind, MemoryLevel
from roofbench._roofline.model import RooflineModel
from roofbench._roofline.placement import Placed, lacks_a_roof, place
from roofbench._roofline.point import Bound, Points

if TYPE_CHECKING:
    from roofbench._programs.footprints import Footprint

Row = dict[str, Any]

# A host's roofs vary by this much from one phase to another, so only more shows a faster level.
_CLEARLY_ABOVE_ROOF = 1.3
_ABOVE_ROOF = 1.05
# Measuring the host for one more number of threads is worth this share of the program's time.
_WORTH_A_MODEL = 0.05


def per_thread(model: RooflineModel, threads: int) -> RooflineModel:
    """One thread's part of the roofs, while `threads` run. Shared levels are divided among those."""
    measured = model.metadata.get("threads")
    total = measured if isinstance(measured, int) and measured > 0 else threads
    if total == 1:
        return model
    caches = sorted(level for level in model.peak_bandwidth if CACHE_LEVEL.fullmatch(level))
    private = caches[: max(len(caches) - 1, 1)]

    def divided(rates: Mapping[str, float]) -> dict[str, float]:
        return {
            level: rate / (total if level in private else min(threads, total))
            for level, rate in rates.items()
        }

    return replace(
        model,
        target=f"{model.target}, for each thread",
        peak_compute={label: peak / total for label, peak in model.peak_compute.items()},
        peak_bandwidth=divided(model.peak_bandwidth),
        peak_read_bandwidth=divided(model.peak_read_bandwidth),
        metadata={**model.metadata, "threads": 1},
    )


def nearest_level(model: RooflineModel, level: str) -> str:
    """A level that the model lacks is bounded by the next faster one, or failing that by the fastest."""
    if label := find_level(model, level):
        return label
    faster = [one for one in model.peak_bandwidth if CACHE_LEVEL.fullmatch(one) and one < level]
    return max(faster) if faster else max(model.peak_bandwidth, key=model.peak_bandwidth.__getitem__)


@cache
def _topology(threads: int) -> Topology:
    return read_topology(choose_cpus(min(threads, len(choose_cpus(None)))))


def holding_level(footprint: "Footprint", threads: int) -> str:
    """The first of this host's levels with room for the data of the threads that share it."""
    own = footprint.of_one_thread or footprint.total / threads
    for level, caches in _topology(threads).caches.items():
        if min(own * len(caches[0].threads), max(footprint.total, own)) <= caches[0].size:
            return f"l{level}"
    return MemoryLevel.DRAM.value


def is_this_host(cpu: str) -> bool:
    return core.HAS_TIMING and cpu == cpu_name(*choose_cpus(None))


def choose_models(rows: Sequence[Row], given: RooflineModel | None) -> dict[int, RooflineModel]:
    """Returns one thread's roofs for each number of threads, that with the most time first."""
    seconds: dict[int, float] = {}
    for row in rows:
        seconds[row["threads"]] = seconds.get(row["threads"], 0) + row["seconds"]
    counts = sorted(seconds, key=seconds.__getitem__, reverse=True)
    if given:
        return {count: per_thread(given, count) for count in counts}
    most, worth = len(choose_cpus(None)), _WORTH_A_MODEL * sum(seconds.values())
    wanted = {min(count, most) for count in counts if count in (1, counts[0]) or seconds[count] >= worth}
    hosts = {count: host_model(count, refresh=False, is_hurried=True) for count in sorted(wanted)}
    nearest = {count: min(hosts, key=lambda other: abs(other - count)) for count in counts}
    return {count: per_thread(hosts[nearest[count]], count) for count in counts}


def _place(rows: Sequence[Row], model: RooflineModel, level: str) -> Placed:
    def column(name: str) -> np.ndarray:
        return np.array([row[name] for row in rows], float)

    flops, moved, shares = column("flops"), column("bytes"), dict[str, Any]()
    for name in FLOPS_BY_PRECISION:
        precision = name.removesuffix("_flops")
        label = universal_ceiling(model) or find_precision(model, precision) or precision
        shares[label] = shares.get(label, 0) + column(name) / np.maximum(flops, 1)
    points = Points.from_counts(flops, shares, level, moved, column("seconds"))._replace(
        loaded_shares={level: column("bytes_loaded") / np.maximum(moved, 1)},
        kinds={kind: np.array([row.get("flop_kind") == kind for row in rows]) for kind in FlopKind},
    )
    is_guess = lacks_a_roof(points, model, placed := place(points, model))
    return place(points, model, is_guess) if is_guess.any() else placed


def place_rows(rows: Sequence[Row], model: RooflineModel) -> None:
    """Adds the columns of classified samples. A row far above its level's roof moves to a faster level."""
    levels = sorted(model.peak_bandwidth, key=model.peak_bandwidth.__getitem__)
    levels = [level for level in levels if level == model.main_memory or CACHE_LEVEL.fullmatch(level)]
    for row in rows:
        row["bound_level"] = nearest_level(model, row["bound_level"]) if row["bound_level"] else levels[-1]
    for level, faster in zip(levels, [*levels[1:], None], strict=True):
        if not (own := [row for row in rows if row["bound_level"] == level]):
            continue
        placed = _place(own, model, level)
        figures = placed.figures() | {"ideal_seconds": placed.ideal_seconds}
        for index, row in enumerate(own):
            bound, efficiency = Bound(placed.bound[index]), placed.efficiency[index]
            if faster and bound is Bound.MEMORY and efficiency > _CLEARLY_ABOVE_ROOF:
                row["bound_level"] = faster
                row["flags"]["level_raised"] = True
            elif bound is not Bound.INVALID:
                row |= {name: float(values[index]) for name, values in figures.items()}
                row["bound"], row["bound_precision"] = (
                    bound.label,
                    str(placed.precisions[placed.precision[index]]),
                )
                row["seconds_to_gain"] = max(row["seconds"] - row["ideal_seconds"], 0)
                row["flags"]["above_roof"] = efficiency > _ABOVE_ROOF
            else:
                row["flags"]["ceiling_missing"] = bool(row["flops"])
