"""Collects the faults of one rank's trace, and the edits that would repair them."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from roofbench.chakra._builder import TraceBuilder
from roofbench.chakra._check.findings import Change, Fault, Severity
from roofbench.chakra._columns import Dependencies
from roofbench.chakra._encode import Attributes, encode_nodes, join_records, rewrite
from roofbench.chakra._kinds import PORTABLE_KINDS, NodeType
from roofbench.chakra._trace import Trace, records_of

Mask = NDArray[np.bool_]

# This takes a nanosecond or more on any device. A simulator built with assertions aborts if a first
# node does not.
_NANOSECONDS_OF_BYTES = 1 << 16


class RankChecker:
    def __init__(self, trace: Trace, file: Path, rank: int, *, roofline: bool) -> None:
        self.trace, self.file, self.rank, self.roofline = trace, file, rank, roofline
        columns = trace.columns(["id", "type"])
        self.ids: NDArray[np.uint64] = columns["id"].data
        self.types: NDArray[np.int32] = columns["type"].data.astype(np.int32)
        self.faults: list[Fault] = []
        self.changes: list[Change] = []
        self.new_dependencies: dict[str, Dependencies] = {}
        self.last_nodes: Mask | None = None
        """If set, the repair adds a node that waits for these."""
        self._edits: list[tuple[str, Mask, Any]] = []

    def of_type(self, *types: NodeType) -> Mask:
        chosen: Mask = np.logical_or.reduce([self.types == node_type.value for node_type in types])
        return chosen

    def report(
        self,
        code: str,
        nodes: NDArray[Any] | None,
        message: str,
        cure: str,
        *,
        warning: bool = False,
        repair: str = "",
        **details: Any,
    ) -> None:
        """Records a fault of `nodes`, which is a mask, positions, or None for the whole file.

        `details` fill the fields of `message`. `repair` describes the caller's edit, if it makes one.
        """
        ids = None if nodes is None else self.ids[nodes]
        severity = Severity.WARNING if warning else Severity.ERROR
        if len(fault := Fault(code, self.file, message, cure, ids, details, severity, fixable=bool(repair))):
            self.faults.append(fault)
            if repair:
                self.changes.append(Change(code, self.file, repair, len(fault)))

    def edit(self, nodes: Mask, **values: Any) -> None:
        """Plans to set fields or attributes of `nodes`, each to one value or to one for each node."""
        if nodes.any():
            self._edits += [(name, nodes, value) for name, value in values.items()]

    def make_instant(self, nodes: Mask) -> None:
        """Plans to make `nodes` compute nodes that take no time.

        A CPU node would cost a trace its statistics, and a GPU node would pass for a kernel in one that has
        none.
        """
        flags = self.trace.column("is_cpu_op", nodes=self.of_type(NodeType.COMP_NODE)).filled(False)
        on_cpu = bool(len(flags) and flags.astype(bool).all())
        self.edit(nodes, types=NodeType.COMP_NODE.value, duration_micros=0)
        self.edit(nodes, is_cpu_op=int(on_cpu), num_ops=1, tensor_size=1 if on_cpu else _NANOSECONDS_OF_BYTES)

    def repaired(self) -> Trace:
        """Makes all planned edits in one pass."""
        if not len(self.trace):
            filler = TraceBuilder()
            filler.compute("nothing", num_ops=1, tensor_size=_NANOSECONDS_OF_BYTES)
            return Trace.from_nodes(filler.build(), self.trace.header)
        columns: dict[str, Any] = {}
        for name, nodes, values in self._edits:
            if name not in columns:
                columns[name] = np.ma.MaskedArray(np.zeros(len(nodes), np.asarray(values).dtype), True)
            columns[name][nodes] = values
        names = [name for name in columns if name in PORTABLE_KINDS]
        attributes = {name: (PORTABLE_KINDS[name], columns.pop(name)) for name in names}
        fields = columns | self.new_dependencies
        trace = rewrite(self.trace, attributes=attributes, **fields) if fields or attributes else self.trace
        return trace if self.last_nodes is None else _with_last_node(trace, self.last_nodes)


def _with_last_node(trace: Trace, after: Mask) -> Trace:
    ids = trace.column("id").data
    counts: Attributes = {name: (PORTABLE_KINDS[name], 1) for name in ("is_cpu_op", "num_ops", "tensor_size")}
    waits = [0, np.count_nonzero(after)], ids[after]
    node = encode_nodes(
        unused_ids(ids, 1), names="end", types=NodeType.COMP_NODE.value, data_deps=waits, attributes=counts
    )
    data, offsets = records_of(trace)
    return join_records([data[offsets[0] :], node], trace.header)


def unused_ids(ids: NDArray[np.uint64], count: int) -> NDArray[np.uint64]:
    """New ids go above all others if there is room, since the simulator starts low ids first."""
    after = int(ids.max()) + 1
    if after + count < 2**64:
        return np.arange(count, dtype=np.uint64) + np.uint64(after)
    return np.setdiff1d(np.arange(len(ids) + count, dtype=np.uint64), ids)[:count]
