"""Puts timed blocks under one core's L1 roofline."""

import math
from collections.abc import Mapping
from dataclasses import asdict

from roofbench._base.errors import InputError
from roofbench._base.status import Status
from roofbench._blocks.rows import Row
from roofbench._code.isa.chains import CHAIN_FLAG, Chain
from roofbench._code.isa.native import decoded
from roofbench._code.isa.work import UNCOUNTED_FLAG, Work
from roofbench._host.processor import cpu_name
from roofbench._roofline.labels import MemoryLevel, Precision
from roofbench._roofline.model import RooflineModel
from roofbench._roofline.point import classify_point

INTEGER_ONLY, DEPENDENCY, NEITHER = "integer_only", "dependency", "neither"
FOREIGN_FLAG = "foreign_roof"
# Shares of the roof. Code without FMA can stop at a half, so "far" begins below that.
_FAR_BELOW, _AT_ROOF = 0.4, 0.9
# A chain explains a timing if it is this share of it. Cores differ twofold in an addition's latency.
_LEAST_CHAIN_SHARE = 0.45
_PRECISIONS = (Precision.FP64, Precision.FP32, Precision.FP16, Precision.BF16)

COLUMNS: dict[str, type] = {
    "flops": int,
    **{f"{precision}_flops": int for precision in _PRECISIONS},
    "bytes": int,
    "bytes_loaded": int,
    "bytes_stored": int,
    "seconds": float,
    "flops_per_cycle": float,
    "bytes_per_cycle": float,
    "arithmetic_intensity": float,
    "achieved_throughput": float,
    "peak_throughput": float,
    "efficiency": float,
    "distance_to_ridge": float,
    "bound": str,
}


class CoreRoof:
    """The ceilings of one core, with the clock rate at which they hold."""

    def __init__(self, model: RooflineModel) -> None:
        hertz, threads = model.metadata.get("clock_hertz"), model.metadata.get("threads", 1)
        if threads != 1:
            raise InputError(f"a block runs on one core, but this model is for {threads} threads: use host-1")
        if MemoryLevel.L1 not in model.peak_bandwidth:
            raise InputError(f"a block's data is in L1, and {model.target} has no l1 ceiling: use host-1")
        if isinstance(hertz, bool) or not isinstance(hertz, int | float) or not 0 < hertz < math.inf:
            raise InputError(
                f"{model.target} needs the core's clock rate, as `clock_hertz` in its metadata, "
                "to turn cycles into seconds"
            )
        self.target = model.target
        self.hertz = float(hertz)
        self._cpu = model.metadata.get("cpu") or cpu_name()

        def at_this_clock(label: str, rate: float) -> float:
            """A measured model's ceilings each peaked at a clock rate of their own."""
            ceilings = model.metadata.get("ceilings")
            match ceilings.get(label) if isinstance(ceilings, Mapping) else None:
                case {"clock_hertz": float(own_hertz)} if own_hertz > 0:
                    return rate * self.hertz / own_hertz
            return rate

        self.bandwidth = at_this_clock(MemoryLevel.L1, model.peak_bandwidth[MemoryLevel.L1])
        self.compute = {
            each: at_this_clock(each, model.peak_compute[each])
            for each in _PRECISIONS
            if each in model.peak_compute
        }

    def signature(self) -> str:
        return repr((self.hertz, self.bandwidth, self.compute))

    def is_foreign(self, row: Row) -> bool:
        """Whether it was timed on another kind of processor. A model that names none is for this one."""
        return row["cycles"] is not None and row.get("cpu", self._cpu) != self._cpu

    def place(self, row: Row) -> Row:
        """The row with the columns that apply to it."""
        if row["status"] in (Status.INVALID, Status.REJECTED):
            return row
        code = decoded(bytes.fromhex(row["hex"]))
        work, chain = code.work, code.chain
        row = row | _counts(work)
        found = [CHAIN_FLAG] * chain.dominates + [UNCOUNTED_FLAG] * (work.flops is None)
        found += [FOREIGN_FLAG] * self.is_foreign(row)
        row["flags"] = " ".join(dict.fromkeys([*(row["flags"] or "").split(), *found])) or None
        if work.flops is None:
            return row
        if not work.flops:
            row["bound"] = INTEGER_ONLY
        if row["cycles"]:
            row["seconds"] = row["cycles"] / self.hertz
            row["flops_per_cycle"] = row["flops"] / row["cycles"]
            if row["bytes"] is not None:
                row["bytes_per_cycle"] = row["bytes"] / row["cycles"]
                row |= self._point(row, work.flops, chain)
        return row

    def _point(self, row: Row, counts: dict[Precision, int], chain: Chain) -> Row:
        flops, traffic, seconds = row["flops"], row["bytes"], row["seconds"]
        if not flops:
            return {"efficiency": traffic / seconds / self.bandwidth} if traffic else {}
        intensity = flops / traffic if traffic else math.inf
        if not counts.keys() <= self.compute.keys():
            return {"arithmetic_intensity": intensity, "achieved_throughput": flops / seconds}
        # The precisions take turns on the same units.
        compute = flops / sum(count / self.compute[precision] for precision, count in counts.items())
        point = classify_point(compute, self.bandwidth, intensity, flops / seconds)
        is_chained = chain.dominates and chain.cycles >= _LEAST_CHAIN_SHARE * row["cycles"]
        if is_chained and point.efficiency < _AT_ROOF:
            bound = DEPENDENCY
        else:
            bound = NEITHER if point.efficiency < _FAR_BELOW else point.bound.label
        return asdict(point) | {"bound": bound}


def _counts(work: Work) -> Row:
    loaded, stored = work.bytes_loaded, work.bytes_stored
    return {
        "flops": work.total_flops,
        **{f"{each}_flops": None if work.flops is None else work.flops.get(each, 0) for each in _PRECISIONS},
        "bytes": None if loaded is None or stored is None else loaded + stored,
        "bytes_loaded": loaded,
        "bytes_stored": stored,
    }
