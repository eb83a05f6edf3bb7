"""Gives each node its cost, from its own counts or else from the rule for its operator."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from roofbench._operators.operands import unknown_types
from roofbench._operators.precisions import precision_of
from roofbench._operators.rules import Operator, unknown_types_warning
from roofbench._roofline.labels import Precision
from roofbench._roofline.model import RooflineModel, require_flops
from roofbench.chakra._columns import Column, columns_and_kinds
from roofbench.chakra._costs.declared import PRECISIONS, Counts, declared_counts, numbers
from roofbench.chakra._costs.kernels import kernel_operators
from roofbench.chakra._costs.nesting import host_operators
from roofbench.chakra._costs.records import read_records
from roofbench.chakra._costs.retimed import RetimeMarker, stored_operators
from roofbench.chakra._kinds import NodeType
from roofbench.chakra._trace import Trace, records_of

Mask = NDArray[np.bool_]


@dataclass
class NodeCosts:
    """Arrays have an entry for each node. A compute node is covered, uncovered, or host overhead."""

    counts: Counts
    """An operator's counts are shared among its nodes by their durations."""
    stored: dict[str, tuple[Column, NDArray[np.uint8]]]
    """`num_ops` and `tensor_size` as the file has them, with their kinds."""
    ids: NDArray[np.uint64]
    types: NDArray[np.int64]
    micros: NDArray[np.float64]
    is_compute: Mask
    is_communication: Mask
    is_cpu: Mask
    is_declared: Mask
    is_covered: Mask
    is_uncovered: Mask
    operators: list[Operator]
    """The operators that a rule covers. Nodes that declare their counts are not among them."""
    mark: RetimeMarker | None
    """The header's marker, if the trace has been retimed before."""
    is_timed: bool = True
    """False if the durations measure only the launches of the work."""

    @property
    def is_overhead(self) -> Mask:
        return self.is_compute & ~self.is_covered & ~self.is_uncovered


def node_costs(trace: Trace, model: RooflineModel, precision: str | None) -> NodeCosts:
    """`precision` applies to nodes without an element type. "tf32" also allows TF32 for float32 products."""
    require_flops(model, "a trace")
    names = ["id", "type", "duration_micros", "is_cpu_op", "num_ops", "tensor_size"]
    stored = columns_and_kinds(records_of(trace), names)
    columns = {name: column for name, (column, _kinds) in stored.items()}
    mark = RetimeMarker.of(trace)
    counts = declared_counts(trace, columns, model, precision, is_retimed=mark is not None)
    types = columns["type"].data
    is_compute = types == NodeType.COMP_NODE
    flags = columns["is_cpu_op"]
    is_cpu = flags.filled(False) if flags.dtype == bool else numbers(flags, "is_cpu_op", 0) != 0
    on_device = is_compute & ~is_cpu
    # A model describes one processor: the accelerator, if the trace has one.
    has_kernels = bool(on_device.any())
    is_work = on_device if has_kernels else is_compute
    is_declared = is_work & ((counts.flops > 0) | (counts.bytes > 0))
    if not has_kernels:
        # `fix` gives metadata nodes the smallest counts that the simulator takes. They stand for no work.
        is_declared &= (counts.flops != 1) | (counts.bytes != 1) | ~is_cpu
    costs = NodeCosts(
        counts,
        stored={name: stored[name] for name in ("num_ops", "tensor_size")},
        ids=columns["id"].data,
        types=types,
        micros=columns["duration_micros"].data.astype(np.float64),
        is_compute=is_compute,
        is_communication=(types >= NodeType.COMM_SEND_NODE) & (types <= NodeType.COMM_COLL_NODE),
        is_cpu=is_cpu,
        is_declared=is_declared,
        is_covered=is_declared.copy(),
        is_uncovered=is_work & ~is_declared,
        operators=[],
        mark=mark,
    )

    if mark:
        _restore(trace, costs, mark)
    elif costs.is_uncovered.any():
        if has_kernels:
            _derive_from_kernels(trace, costs)
        else:
            _derive_from_operators(trace, costs)
        _assign_operator_costs(costs, allow_tf32=str(precision).strip().lower() == Precision.TF32)
        texts = set(trace.column("inputs.types", nodes=costs.is_uncovered).data.tolist())
        counts.warnings += unknown_types_warning(name for text in texts for name in unknown_types(text))
    if not costs.is_covered.all():
        counts.flops[~costs.is_covered] = counts.bytes[~costs.is_covered] = 0
    return costs


def _restore(trace: Trace, costs: NodeCosts, mark: RetimeMarker) -> None:
    exact = mark.exact_micros(costs.micros, *(column for column, _kinds in costs.stored.values()))
    is_work = costs.is_covered | costs.is_uncovered
    costs.operators = stored_operators(trace, is_work, costs.counts.flops, costs.counts.bytes, exact)
    nodes = [node for operator in costs.operators for node in operator.nodes]
    costs.is_covered[nodes], costs.is_declared[nodes], costs.is_uncovered[nodes] = True, False, False
    np.copyto(costs.micros, exact, where=costs.is_covered)


def _derive_from_kernels(trace: Trace, costs: NodeCosts) -> None:
    positions = np.flatnonzero(costs.is_uncovered)
    positions = positions[trace.column("inputs.types", nodes=positions).data != ""]
    if len(positions):
        host = read_records(trace, np.flatnonzero(costs.is_compute & costs.is_cpu))
        costs.operators = list(kernel_operators(read_records(trace, positions), host))


def _derive_from_operators(trace: Trace, costs: NodeCosts) -> None:
    costs.operators, uncovered, on_device = host_operators(
        read_records(trace, np.flatnonzero(costs.is_uncovered))
    )
    costs.is_uncovered[:] = False
    costs.is_uncovered[uncovered] = True
    if on_device and costs.micros.any():
        costs.is_timed = False
        costs.counts.warnings.append(
            "the trace has no kernels, so its durations are those of launches and give no efficiency"
        )


def _assign_operator_costs(costs: NodeCosts, allow_tf32: bool) -> None:
    counts = costs.counts
    # PyTorch's TF32 switch for convolutions is global, but only forward convolutions record it.
    cudnn_tf32 = any(o.cost.work.tf32 for o in costs.operators if o.cost.family == "convolution")
    for _name, (family, work), nodes, _kernel in costs.operators:
        may = allow_tf32 or (family == "convolution" and cudnn_tf32)
        precision = precision_of(work, may if work.tf32 is None else work.tf32)
        weights = [int(costs.micros[node]) for node in nodes]
        for node, flops, size in zip(
            nodes, _split(work.flops, weights), _split(work.bytes, weights), strict=True
        ):
            counts.flops[node], counts.bytes[node] = flops, size
            counts.precisions[node] = PRECISIONS.index(precision)
            costs.is_covered[node], costs.is_uncovered[node] = True, False


def _split(total: int, weights: list[int]) -> list[int]:
    """Splits `total` into whole parts by weight. The remainder goes to the heaviest."""
    whole = sum(weights) or 1
    parts = [total * weight // whole for weight in weights]
    parts[weights.index(max(weights))] += total - sum(parts)
    return parts
