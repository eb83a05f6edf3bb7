"""Turns whatever `plot` is given into placed tables and bare coordinates, and gathers them in one cloud."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import msgspec
import numpy as np

from roofbench._base.errors import InputError
from roofbench._base.status import Status
from roofbench._blocks.placement import at_one_clock
from roofbench._blocks.results import BlockTiming
from roofbench._calls.results import CallTiming
from roofbench._classify.api import TableResult, classify_items, read_only_levels
from roofbench._classify.streams import Choices
from roofbench._programs.results import Profile, hottest, own_roofs
from roofbench._programs.roofs import per_thread
from roofbench._readers.tables import frames
from roofbench._report.picture.cloud import About, Cloud
from roofbench._report.picture.comparison import add_comparison, is_comparison
from roofbench._report.picture.tables import add_table
from roofbench._roofline.batch import BatchResult
from roofbench._roofline.ceilings import find_level, only_precision
from roofbench._roofline.labels import MemoryLevel
from roofbench._roofline.model import RooflineModel
from roofbench._roofline.point import Bound

_LEAST_DRAWN_SHARE = 0.005  # of a profile

Entries = list[tuple[str | None, Any]]
"""Results, tables and pairs of arrays, each after the key under which it came."""


class Gathered(NamedTuple):
    cloud: Cloud
    models: Sequence[RooflineModel]
    """The models to draw."""
    precisions: list[str]
    levels: list[str]
    read_only_levels: list[str]
    """The ceilings under which the points were placed."""
    users_tables: list[tuple[str | None, TableResult | Profile]]


def _has_coordinates(item: object) -> bool:
    """A pandas frame of our results has these attributes too, but it holds more and can be placed."""
    has_both = hasattr(item, "arithmetic_intensity") and hasattr(item, "achieved_throughput")
    return has_both and not (frames.recognise(item) and (hasattr(item, "hex") or hasattr(item, "iterations")))


def _is_result(item: object) -> bool:
    return (
        isinstance(item, TableResult | BlockTiming | Profile)
        or _has_coordinates(item)
        or frames.recognise(item)
    )


def _entries(item: Any, key: str | None = None) -> Iterator[tuple[str | None, Any]]:
    if isinstance(item, BatchResult):
        raise InputError("a BatchResult does not keep its samples: plot the tuple (intensities, achieved)")
    is_pair = isinstance(item, tuple) and len(item) == 2
    if isinstance(item, Mapping):
        for name, value in item.items():
            yield from _entries(value, str(name))
    elif _is_result(item) or (is_pair and not any(_is_result(one) or isinstance(one, tuple) for one in item)):
        yield key, item
    elif isinstance(item, list | tuple):
        for value in item:
            yield from _entries(value, key)
    else:
        raise InputError(
            f"cannot plot points of type {type(item).__name__}: give timed blocks or calls, a profile, "
            "a frame, a tuple (intensities, achieved), or for a file what classify_table returns"
        )


def _placed(
    given: Entries, models: Sequence[RooflineModel], precision: str | None, level: str | None
) -> Entries:
    """Classifies timings and frames under the first model. A call stays unplaced if its roof is unknown."""
    places_calls = len(models) == 1 and bool(precision or only_precision(models[0]))
    choices = Choices(precision, level, not_for_blocks=True)
    keys = Counter(key for key, _ in given)
    result: Entries = []
    timings: dict[tuple[str | None, type], list[object]] = defaultdict(list)
    for key, item in given:
        if isinstance(item, CallTiming) and item.arithmetic_intensity is None:
            raise InputError(f"to plot {key or item.name}, time it with flops= and bytes=")
        if isinstance(item, BlockTiming) or (isinstance(item, CallTiming) and places_calls):
            # The key of a single timing is its name, and the key of several is their series.
            if key and keys[key] == 1:
                key, item = None, msgspec.structs.replace(item, name=key)
            timings[key, type(item)].append(item)
        elif isinstance(item, Profile):
            if item.model:  # Otherwise nothing was counted.
                result.append((key, classify_items([hottest(item, _LEAST_DRAWN_SHARE)], models[0], choices)))
        elif frames.recognise(item) and not _has_coordinates(item) and not is_comparison(item):
            result.append((key, classify_items([item], models[0], choices)))
        else:
            result.append((key, item))
    for (key, _), items in timings.items():
        result.append((key, classify_items(items, models[0], choices)))
    return result


def _one_threads(given: Entries, model: RooflineModel) -> Iterator[RooflineModel]:
    for _, item in given:
        if isinstance(item, Profile):
            yield from (per_thread(model, threads) for threads in own_roofs(item))


def gather(
    points: object, models: Sequence[RooflineModel], precision: str | None, level: str | None
) -> Gathered:
    given, cloud = list(_entries(points)), Cloud()
    placed = _placed(given, models, precision, level)
    tables = [item for _, item in placed if isinstance(item, TableResult)]
    # Timed blocks lie under roofs that are scaled to one clock rate, so those are the ones to draw.
    # Likewise a profile lies under one thread's.
    used = {table.model for table in tables}
    if len(models) == len(used) == 1 and used <= {at_one_clock(models[0]), *_one_threads(given, models[0])}:
        models = [tables[0].model]
    drawn = models[0] if len(models) == 1 else None
    for key, item in placed:
        if isinstance(item, TableResult):
            add_table(cloud, item, key, drawn)
        elif is_comparison(item):
            add_comparison(cloud, item, models[0])
        elif isinstance(item, tuple) and not _has_coordinates(item):
            _add_pair(cloud, item[0], item[1], key)
        elif np.ndim(item.arithmetic_intensity):
            _add_pair(cloud, item.arithmetic_intensity, item.achieved_throughput, key)
        else:
            _add_point(cloud, item, key)
    precisions = [label for table in tables for label in table.precisions]
    levels = [label for table in tables for label in table.levels]
    if any(is_comparison(item) and item["unit"].str.starts_with("cycles").any() for _, item in placed):
        levels += filter(None, [find_level(models[0], MemoryLevel.L1)])
    read_only = [label for table in tables for label in read_only_levels(table)]
    users_tables = [one for one in given if isinstance(one[1], TableResult | Profile)]
    return Gathered(cloud, models, precisions, levels, read_only, users_tables)


def _add_pair(cloud: Cloud, intensities: Any, achieved: Any, key: str | None) -> None:
    about = About(name=key) if np.size(intensities) == np.size(achieved) == 1 else About(series=key)
    cloud.add(intensities, achieved, lambda _: about)


def _add_point(cloud: Cloud, point: Any, key: str | None) -> None:
    """A `KernelRooflinePoint`, or any object with its first two fields."""
    names = "name", "bound", "peak_throughput", "efficiency", "status", "achieved_bandwidth"
    name, bound, attainable, efficiency, status, byte_rate = (getattr(point, name, None) for name in names)
    cloud.noisy += status == Status.NOISY
    about = About(
        name=key or name,
        bound=bound.label if isinstance(bound, Bound) else None,
        attainable=attainable,
        efficiency=efficiency,
        more=(("Status", "noisy" if status == Status.NOISY else ""),),
    )
    cloud.add(
        point.arithmetic_intensity, point.achieved_throughput, lambda _: about, np.array([byte_rate], float)
    )
