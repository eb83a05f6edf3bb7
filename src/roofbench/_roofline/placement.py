"""Places points under a model's roofs. The rule itself is in csrc/classify/scalar.c."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from roofbench._native.core import place_points
from roofbench._roofline.ceilings import lower_ceiling
from roofbench._roofline.labels import VECTOR_FP16, FlopKind, Precision
from roofbench._roofline.model import RooflineModel
from roofbench._roofline.point import Bound, Points, Values
from roofbench._roofline.summary import Summary, summary_from_native

_POINTS_AT_ONCE = 1 << 14  # The intermediate arrays then stay in the cache.


class Placed(NamedTuple):
    """Each point's place. A figure that does not exist is NaN."""

    bound: NDArray[np.uint8]
    precision: NDArray[np.int32]
    """The compute ceiling that takes longest, as an index into `precisions`."""
    level: NDArray[np.int32]
    """The bandwidth ceiling that takes longest, as an index into `levels`."""
    arithmetic_intensity: Values
    """At that level."""
    peak_throughput: Values
    efficiency: Values
    distance_to_ridge: Values
    ideal_seconds: Values
    achieved_throughput: Values
    seconds: Values
    precisions: list[str]
    levels: list[str]
    summary: Summary | None

    def figures(self) -> dict[str, Values]:
        """The figures of `KernelRooflinePoint`, under the names that they have as columns."""
        names = "arithmetic_intensity achieved_throughput peak_throughput efficiency distance_to_ridge"
        return {name: getattr(self, name) for name in names.split()}


def place(
    points: Points,
    model: RooflineModel,
    is_invalid: NDArray[np.bool_] | None = None,
    *,
    summarize: bool = False,
) -> Placed:
    """FLOPs in a precision that the model lacks take no time; see `lacks_a_roof`."""
    shares, on_matrix_units = _under_lower_ceilings(points, model), points.kinds.get(FlopKind.MATRIX)
    precisions = [label for label in shares if label in model.peak_compute]
    precisions = precisions or list(model.peak_compute)[:1]
    levels = sorted(points.levels, key=lambda label: -model.peak_bandwidth[label])
    count = max(len(traffic.intensity) for traffic in points.levels.values() if traffic.intensity is not None)
    arrays, summary = place_points(
        count,
        points.flops,
        points.rate,
        [(model.peak_compute[label], shares.get(label)) for label in precisions],
        [
            (
                model.peak_bandwidth[label],
                *points.levels[label],
                model.peak_read_bandwidth.get(label, np.inf),
                points.loaded_shares.get(label),
            )
            for label in levels
        ],
        model.precisions_overlap,
        # A matrix unit works beside the vector units.
        None if on_matrix_units is None else on_matrix_units.view(np.uint8),
        None if is_invalid is None else is_invalid.view(np.uint8),
        summarize,
    )
    given = (np.full(count, np.nan) if values is None else values for values in (points.rate, points.seconds))
    return Placed._make([*arrays, *given, precisions, levels, summary and summary_from_native(*summary)])


def _under_lower_ceilings(points: Points, model: RooflineModel) -> Mapping[str, Values | float]:
    """Moves the FLOPs of each known kind to the tightest ceiling for that kind."""
    shares = dict(points.shares)
    for kind, members in points.kinds.items():
        for label, share in points.shares.items():
            if (lower := lower_ceiling(model, label, kind)) != label:
                shares[lower] = shares.get(lower, 0) + np.where(members, share, 0)
                shares[label] = shares[label] - np.where(members, share, 0)
    return shares


def ideal_times(
    flops: Values, moved: Values, members: Mapping[str, NDArray[np.bool_] | None], model: RooflineModel
) -> tuple[Values, NDArray[np.bool_]]:
    """Each point's time at the roof of main memory, and whether it is compute-bound.

    `members` marks the points under each compute ceiling; None stands for all.
    """
    seconds, is_compute_bound = np.empty(len(flops)), np.empty(len(flops), bool)
    for start in range(0, len(flops), _POINTS_AT_ONCE):
        part = slice(start, start + _POINTS_AT_ONCE)
        own = {label: 1.0 if mask is None else mask[part].astype(float) for label, mask in members.items()}
        placed = place(Points.from_counts(flops[part], own, model.main_memory, moved[part], None), model)
        # A point with neither FLOPs nor bytes has no place, and takes no time.
        np.fmax(placed.ideal_seconds, 0, out=seconds[part])
        is_compute_bound[part] = placed.bound == Bound.COMPUTE
    return seconds, is_compute_bound


def unassigned_share(points: Points) -> Values:
    """The part of the FLOPs that is in no precision; negative if the precisions exceed the total."""
    work = np.fmax.reduce([values for values in (points.flops, points.rate) if values is not None], initial=0)
    return np.where(work > 0, 1 - sum(points.shares.values()), 0)


def lacks_a_roof(points: Points, model: RooflineModel, placed: Placed) -> NDArray[np.bool_]:
    """The points whose bound would be a guess, since the model has no ceiling for most of their FLOPs."""
    missing = np.maximum(unassigned_share(points), 0)
    for label in points.shares.keys() - model.peak_compute.keys():
        share = points.shares[label]
        if label == VECTOR_FP16 and (single := model.peak_compute.get(Precision.FP32)):
            # Vector units are no slower in half precision, so what would not bind in FP32 does not bind.
            share = np.where(share * placed.peak_throughput <= single, 0, share)
        missing = missing + share
    return missing > 0.5
