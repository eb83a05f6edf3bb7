"""Makes points of timed blocks, places them under one core's L1 roof, and refines their bound."""

import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

import numpy as np

from roofbench._base.errors import InputError, UnsupportedHostError
from roofbench._base.status import Status
from roofbench._blocks.rows import COUNT_COLUMNS, PRECISIONS, Row
from roofbench._code.isa.chains import CHAIN_FLAG, Chain
from roofbench._code.isa.native import PACKAGE, decoded
from roofbench._code.isa.work import UNCOUNTED_FLAG, Work
from roofbench._roofline.ceilings import find_level, find_precision, universal_ceiling
from roofbench._roofline.labels import FlopKind, MemoryLevel, fma_label, read_label, vector_label
from roofbench._roofline.model import RooflineModel, require_flops
from roofbench._roofline.placement import lacks_a_roof, place
from roofbench._roofline.point import Bound, Points

FOREIGN_FLAG, NO_CEILING_FLAG = "foreign_roof", "ceiling_missing"
# These are shares of the roof. Code without FMA can stop at a half, so "far below" begins under that.
_FAR_BELOW, _AT_ROOF = 0.4, 0.9
# A chain explains a timing if it is this share of it. Cores differ twofold in an addition's latency.
_LEAST_CHAIN_SHARE = 0.45


def clock_hertz(model: RooflineModel) -> float | None:
    hertz = model.metadata.get("clock_hertz")
    is_usable = isinstance(hertz, int | float) and not isinstance(hertz, bool) and 0 < hertz < math.inf
    return float(hertz or 0) if is_usable else None


def at_one_clock(model: RooflineModel) -> RooflineModel:
    """Scales the core's own ceilings to `clock_hertz`, since each was measured at a clock rate of its own."""
    details, hertz = model.metadata.get("ceilings"), clock_hertz(model)
    if hertz is None or not isinstance(details, Mapping):
        return model

    def scaled(label: str, rate: float) -> float:
        match details.get(label):
            case {"clock_hertz": float(own_hertz)} if own_hertz > 0:
                return rate * hertz / own_hertz
        return rate

    return replace(
        model,
        peak_compute={label: scaled(label, peak) for label, peak in model.peak_compute.items()},
        peak_bandwidth={
            level: scaled(level, rate) if level == MemoryLevel.L1 else rate
            for level, rate in model.peak_bandwidth.items()
        },
        peak_read_bandwidth={
            level: scaled(read_label(level), rate) if level == MemoryLevel.L1 else rate
            for level, rate in model.peak_read_bandwidth.items()
        },
        metadata={key: value for key, value in model.metadata.items() if key != "ceilings"},
    )


class CoreRoof:
    """One core's ceilings, and their clock rate. `cpu` is the processor for a model that names none."""

    def __init__(self, model: RooflineModel, cpu: str | None = None) -> None:
        require_flops(model, "a block")
        level, hertz = find_level(model, MemoryLevel.L1), clock_hertz(model)
        if (threads := model.metadata.get("threads", 1)) != 1:
            raise InputError(f"a block runs on one core, but this model is for {threads} threads: use host-1")
        if level is None:
            raise InputError(f"a block's data is in L1, and {model.target} has no l1 ceiling: use host-1")
        if hertz is None:
            raise InputError(
                f"{model.target} needs the core's clock rate, as `clock_hertz` in its metadata, "
                "to turn cycles into seconds"
            )
        self.model, self.hertz, self.level = at_one_clock(model), hertz, level
        self._cpu = model.metadata.get("cpu") or cpu
        self._labels = {each: universal_ceiling(model) or find_precision(model, each) for each in PRECISIONS}
        self.compute = {each: self.model.peak_compute[label] for each, label in self._labels.items() if label}
        self.bandwidth = self.model.peak_bandwidth[level]
        self.lower_compute = {
            label: peak
            for each in self.compute
            for label in (fma_label(each), vector_label(each))
            if (peak := self.model.peak_compute.get(label))
        }
        self.read_bandwidth = self.model.peak_read_bandwidth.get(level)

    def signature(self) -> str:
        """A part of the run's digest in its journal."""
        named = {each: peak for each, peak in self.compute.items() if each in self.model.peak_compute}
        lower = (self.lower_compute, self.read_bandwidth) if self.lower_compute or self.read_bandwidth else ()
        return repr((self.hertz, self.bandwidth, named, *lower))

    def place(self, row: Row) -> Row:
        """The row with the roofline's columns that apply to it."""
        if row["status"] in (Status.INVALID, Status.REJECTED):
            return row
        work, chain = _analyse(row)
        flags = {
            CHAIN_FLAG: _measured_chain(row, chain.dominates or CHAIN_FLAG in (row["flags"] or "")),
            UNCOUNTED_FLAG: work.flops is None,
            NO_CEILING_FLAG: any(each not in self.compute for each in work.flops or ()),
        }
        if self._cpu:
            flags[FOREIGN_FLAG] = row["cycles"] is not None and row.get("cpu") not in (None, self._cpu)
        flags = dict.fromkeys((row["flags"] or "").split(), True) | flags
        row = row | _counts(work) | {"flags": " ".join(filter(flags.get, flags)) or None}
        if work.flops is None:
            return row
        if not work.flops:
            row["bound"] = "integer_only"
        if row["cycles"]:
            row["seconds"] = row["cycles"] / self.hertz
            row["flops_per_cycle"] = row["flops"] / row["cycles"]
            if row["bytes"] is not None:
                row["bytes_per_cycle"] = row["bytes"] / row["cycles"]
                row |= self._figures(row, work, chain)
        return row

    def _figures(self, row: Row, work: Work, chain: Chain) -> Row:
        counts = work.flops or {}
        shares: dict[str, float] = {}
        for precision, count in counts.items():
            label = self._labels[precision] or precision
            shares[label] = shares.get(label, 0) + count / row["flops"]
        flops, moved, seconds = np.array([[row["flops"]], [row["bytes"]], [row["seconds"]]], float)
        points = Points.from_counts(flops, shares, self.level, moved, seconds)._replace(
            loaded_shares={self.level: row["bytes_loaded"] / np.maximum(moved, 1)},
            kinds={work.flop_kind: np.ones(1, bool)} if work.flop_kind else {},
        )
        placed = place(points, self.model)
        figures: Row = {name: values.item() for name, values in placed.figures().items()}
        if not counts:
            return {"efficiency": figures["efficiency"]} if row["bytes"] else {}
        if lacks_a_roof(points, self.model, placed).item():
            return {name: figures[name] for name in ("arithmetic_intensity", "achieved_throughput")}
        is_chained = chain.dominates and chain.cycles >= _LEAST_CHAIN_SHARE * row["cycles"]
        if _measured_chain(row, is_chained) and figures["efficiency"] < _AT_ROOF:
            return figures | {"bound": "dependency"}
        is_far_below = figures["efficiency"] < _FAR_BELOW
        return figures | {"bound": "neither" if is_far_below else Bound(placed.bound.item()).label}


def _measured_chain(row: Row, estimate: bool) -> bool:
    """Whether a chain bounds the block: by experiment if it was explained, and otherwise by
    round latencies."""
    bottleneck = row.get("bottleneck") or "unknown"
    return estimate if bottleneck == "unknown" else bottleneck == "latency"


def is_native(row: Row) -> bool:
    """Whether a saved block is of this host's architecture, which its clock tells."""
    return not row.get("clock") or (row["clock"] == "cntvct") == (PACKAGE == "aarch64")


def _analyse(row: Row) -> tuple[Work, Chain]:
    """Saved counts win, since a saved block may be another architecture's or damaged by a spreadsheet."""
    work, chain = Work(None, None, None), Chain(0, False)
    with suppress(ValueError, UnsupportedHostError):
        if is_native(row):
            block = decoded(bytes.fromhex(row["hex"]))
            work, chain = block.work, block.chain
    if all(row.get(name) is not None for name in COUNT_COLUMNS):
        flops = {each: count for each in PRECISIONS if (count := row[f"{each}_flops"])}
        # The first release did not save the kind.
        kind = next((kind for kind in FlopKind if kind == row.get("flop_kind")), None)
        kind = kind or (work.flop_kind if work.flops == flops else None)
        work = Work(flops, row["bytes_loaded"], row["bytes_stored"], kind)
    return work, chain


def _counts(work: Work) -> Row:
    loaded, stored = work.bytes_loaded, work.bytes_stored
    return {
        "flops": work.total_flops,
        **{f"{each}_flops": None if work.flops is None else work.flops.get(each, 0) for each in PRECISIONS},
        "bytes": None if loaded is None or stored is None else loaded + stored,
        "bytes_loaded": loaded,
        "bytes_stored": stored,
        "flop_kind": work.flop_kind and work.flop_kind.value,
    }
