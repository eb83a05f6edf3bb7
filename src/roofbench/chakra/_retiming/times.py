"""Each node's time on a model, and the sizes from which ASTRA-sim's roofline arrives at that time."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from roofbench._base.errors import InputError
from roofbench._roofline.ceilings import nearest_precision
from roofbench._roofline.labels import Precision, standard_label
from roofbench._roofline.model import RooflineModel
from roofbench._roofline.placement import ideal_times
from roofbench.chakra._costs.declared import NO_PRECISION, PRECISIONS, default_ceiling
from roofbench.chakra._costs.nodes import Mask, NodeCosts

Reals = NDArray[np.float64]

_ABOVE_ROOF = 1.05
_HALF_NANOSECOND = 0.5e-9


@dataclass
class Machine:
    """A model, with the precision for nodes that name none."""

    model: RooflineModel
    precision: str | None
    warnings: list[str] = field(default_factory=list)

    @property
    def bandwidth(self) -> float:
        return self.model.peak_bandwidth[self.model.main_memory]

    def labels(self, costs: NodeCosts) -> dict[int, str]:
        """The ceiling for each precision that has FLOPs."""
        codes = costs.counts.precisions[costs.counts.flops > 0]
        span = range(int(codes.min()), int(codes.max()) + 1) if len(codes) else ()
        return {code: self._label(code) for code in span if (codes == code).any()}

    def ideal_times(self, costs: NodeCosts) -> "Times":
        """Each node's time at the roof."""
        counts, labels = costs.counts, self.labels(costs)
        members: dict[str, Mask | None] = dict.fromkeys(labels.values())
        for label in members if len(members) > 1 else ():
            members[label] = np.isin(counts.precisions, [code for code in labels if labels[code] == label])
        return Times(*ideal_times(counts.flops, counts.bytes, members, self.model))

    def _label(self, code: int) -> str:
        if code == NO_PRECISION:
            return default_ceiling(self.model, self.precision)
        label, warning = nearest_precision(self.model, PRECISIONS[code])
        self.warnings += [warning] if warning else []
        return label


class SourceMachine(Machine):
    """The machine of the recording, which may lack the precision that was chosen for the target."""

    def _label(self, code: int) -> str:
        wanted = standard_label(self.precision or "", Precision)
        if code == NO_PRECISION and isinstance(wanted, Precision):
            code = PRECISIONS.index(wanted)
        return super()._label(code)


class Times(NamedTuple):
    """For each node. Those that are not covered take no time."""

    seconds: Reals
    is_compute_bound: Mask


def busiest_ceiling(costs: NodeCosts, target: Machine) -> str | None:
    """The ceiling under which most of the FLOPs lie."""
    flops: dict[str, float] = {}
    for code, label in target.labels(costs).items():
        flops[label] = flops.get(label, 0) + costs.counts.flops.sum(where=costs.counts.precisions == code)
    return max(flops, key=flops.__getitem__, default=None)


def node_times(costs: NodeCosts, target: Machine, source: Machine | None) -> Times:
    times = target.ideal_times(costs)
    if source is None or not costs.is_covered.any():
        return times
    ideal = source.ideal_times(costs).seconds
    is_measured = (ideal > 0) & (costs.micros > 0) & costs.is_timed
    if not is_measured.any():
        raise InputError("no node has a measured duration, so there is no efficiency to keep")
    times.seconds[is_measured] *= costs.micros[is_measured] / 1e6 / ideal[is_measured]
    # Durations are truncated, so a node is above the roof only if it would be with one more microsecond.
    if (is_measured & (ideal > _ABOVE_ROOF * (costs.micros + 1) / 1e6)).any():
        source.warnings.append(
            f"some nodes ran faster than the roof of {source.model.target}, and stay as far above the new "
            "one. Caches and Winograd convolutions do that, and so does the wrong model"
        )
    return times


def simulator_sizes(
    costs: NodeCosts, seconds: Reals, is_compute_bound: Mask, peak: float, bandwidth: float
) -> tuple[Reals, Reals]:
    """`num_ops` and `tensor_size`, for a simulator that has one peak and assumes full efficiency.

    The count that bounds a node is scaled to its time. The other stays true, unless it would take longer.
    Neither is zero, which the simulator divides by.
    """
    counts = costs.counts
    operations, sizes = (np.rint(each, out=each) for each in (seconds * peak, seconds * bandwidth))
    np.putmask(operations, ~is_compute_bound & (operations > counts.flops), counts.flops)
    np.putmask(sizes, is_compute_bound & (sizes > counts.bytes), counts.bytes)
    # The simulator truncates to nanoseconds, which must not cost a recorded duration its last one.
    is_recorded = ~costs.is_covered & (seconds > 0)
    sizes[is_recorded] = np.ceil((seconds[is_recorded] + _HALF_NANOSECOND) * bandwidth)
    return np.maximum(operations, 1, out=operations), np.maximum(sizes, 1, out=sizes)
