"""Turns whatever holds points into one cloud."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from roofbench._base.errors import InputError
from roofbench._base.status import Status
from roofbench._classify.api import TableResult
from roofbench._report.picture.cloud import About, Cloud, Sample
from roofbench._report.picture.tables import add_table
from roofbench._roofline.batch import BatchResult
from roofbench._roofline.model import RooflineModel
from roofbench._roofline.point import Bound

Points = list[tuple[str | None, Any]]
"""Single results, tables and pairs of arrays, each with the key under which it came."""


class Samples(NamedTuple):
    """Points from within roofbench that are ready to draw, and why others are not."""

    samples: list[Sample]
    left_out: Counter[str]
    noisy: int = 0


def _is_result(item: object) -> bool:
    return hasattr(item, "arithmetic_intensity") or isinstance(item, TableResult | tuple)


def _leaves(item: Any, key: str | None) -> Iterator[tuple[str | None, Any]]:
    if isinstance(item, BatchResult):
        raise InputError("a BatchResult does not keep its samples: plot the tuple (intensities, achieved)")
    if isinstance(item, Mapping):
        for name, value in item.items():
            yield from _leaves(value, str(name))
    elif isinstance(item, TableResult | Samples) or (
        isinstance(item, tuple) and len(item) == 2 and not any(map(_is_result, item))
    ):
        yield key, item
    elif isinstance(item, list | tuple):
        for value in item:
            yield from _leaves(value, key)
    elif hasattr(item, "arithmetic_intensity") and hasattr(item, "achieved_throughput"):
        yield key, item
    else:
        raise InputError(
            f"cannot plot points of type {type(item).__name__}: give results that have an arithmetic "
            "intensity, a tuple (intensities, achieved), or for a file or a frame what classify_table returns"
        )


def list_points(points: object) -> Points:
    return [] if points is None else list(_leaves(points, None))


def used_ceilings(points: Points) -> tuple[list[str], list[str]]:
    """The precisions and the levels under which the points were classified."""
    precisions: list[str] = []
    levels: list[str] = []
    for _, item in points:
        if isinstance(item, TableResult):
            precisions += item.precisions
            levels += item.levels
        elif isinstance(item, Samples):
            precisions += filter(None, {sample.about.precision for sample in item.samples})
    return precisions, levels


def gather(points: Points, drawn: RooflineModel | None) -> Cloud:
    """`drawn` is the picture's model, if it has only one."""
    cloud = Cloud()
    for key, item in points:
        if isinstance(item, TableResult):
            add_table(cloud, item, key, drawn)
        elif isinstance(item, Samples):
            _add_samples(cloud, item)
        elif isinstance(item, tuple):
            _add_pair(cloud, *item, key=key)
        else:
            _add_result(cloud, item, key)
    return cloud


def _add_samples(cloud: Cloud, ready: Samples) -> None:
    intensity, rate = np.array([sample[:2] for sample in ready.samples]).reshape(-1, 2).T
    cloud.add(intensity, rate, lambda index: ready.samples[index].about, byte_rates=rate)
    cloud.left_out += ready.left_out
    cloud.noisy += ready.noisy


def _add_pair(cloud: Cloud, intensities: Any, achieved: Any, *, key: str | None) -> None:
    about = About(name=key) if np.size(intensities) == np.size(achieved) == 1 else About(series=key)
    cloud.add(intensities, achieved, lambda _: about)


def _add_result(cloud: Cloud, result: Any, key: str | None) -> None:
    if np.ndim(result.arithmetic_intensity):
        _add_pair(cloud, result.arithmetic_intensity, result.achieved_throughput, key=key)
        return
    name, bound = key or getattr(result, "name", None), getattr(result, "bound", None)
    if result.arithmetic_intensity is None:
        raise InputError(f"to plot {name or 'a call'}, time it with flops= and bytes=")
    is_noisy = getattr(result, "status", None) == Status.NOISY
    cloud.noisy += is_noisy
    about = About(
        name=name,
        bound=bound.label if isinstance(bound, Bound) else None,
        attainable=getattr(result, "peak_throughput", None),
        efficiency=getattr(result, "efficiency", None),
        more=(("Status", Status.NOISY.value),) if is_noisy else (),
    )
    byte_rate = np.array([getattr(result, "achieved_bandwidth", None)], float)
    cloud.add(result.arithmetic_intensity, result.achieved_throughput, lambda _: about, byte_rate)
