"""Checks the nodes that do not communicate: compute, remote memory, and those that the simulator skips."""

import numpy as np
from numpy.typing import NDArray

from roofbench.chakra._check.attributes import read_numbers, require
from roofbench.chakra._check.checker import Mask, RankChecker
from roofbench.chakra._examples import NOMINAL_BYTES_PER_SECOND, NOMINAL_OPS_PER_SECOND
from roofbench.chakra._graph import Graph
from roofbench.chakra._kinds import NodeType

NO_STATISTICS = (
    "With CPU, remote-memory or metadata nodes, the simulator prints finish times but no statistics."
)


def check_memory(checker: RankChecker) -> None:
    accesses = checker.of_type(NodeType.MEM_LOAD_NODE, NodeType.MEM_STORE_NODE)
    require(
        checker, "load or store", accesses, {"tensor_size": read_numbers(checker, "tensor_size", accesses)}
    )


def check_compute(checker: RankChecker, on_cpu: Mask) -> tuple[NDArray[np.float64], Mask]:
    """Returns an estimate of every node's nanoseconds, and the compute nodes that the simulator skips."""
    computing = checker.of_type(NodeType.COMP_NODE)
    on_gpu = computing & ~on_cpu
    nanoseconds = np.maximum(checker.trace.column("duration_micros").data * 1e3, 1.0)
    operations, sizes = (
        read_numbers(checker, name, on_gpu, is_needed=checker.roofline) for name in ("num_ops", "tensor_size")
    )
    if not checker.roofline:
        return nanoseconds, np.zeros(len(on_gpu), bool)

    for name, numbers in (("num_ops", operations), ("tensor_size", sizes)):
        checker.report(
            "roofline-missing",
            on_gpu & ~numbers.present,
            f"this compute node lacks {name}, which roofline mode needs",
            "roofbench trace retime writes num_ops and tensor_size; or turn roofline-enabled off",
        )
    idle, empty = operations.usable & (operations.values == 0), sizes.usable & (sizes.values == 0)
    checker.report(
        "roofline-zero-ops",
        idle,
        "num_ops is 0, so roofline mode divides 0 by 0 and reports 2^63 ns",
        "write a num_ops of at least 1",
        repair="raised num_ops from 0 to 1",
    )
    checker.report(
        "roofline-zero-size",
        empty,
        "tensor_size is 0, so roofline mode skips the node",
        "write a tensor_size of at least 1",
        warning=True,
        repair="raised tensor_size from 0 to 1",
    )
    checker.edit(idle, num_ops=1)
    checker.edit(empty, tensor_size=1)
    on_host = computing & on_cpu
    unsized = np.flatnonzero(
        on_host & (read_numbers(checker, "num_ops", on_host, is_needed=False).values == 0)
    )
    checker.report(
        "roofline-cpu",
        unsized[:1],
        f"{len(unsized):,} CPU nodes, this the first, have no num_ops; today's simulator replays them, "
        "but the releases of 2024 apply the roofline",
        "for those releases, drop the CPU nodes with roofbench trace retime --cpu drop",
        warning=True,
    )
    seconds = np.maximum(operations.values / NOMINAL_OPS_PER_SECOND, sizes.values / NOMINAL_BYTES_PER_SECOND)
    return np.where(on_gpu, np.floor(seconds * 1e9), nanoseconds), empty


def run_notes(
    checker: RankChecker, on_cpu: Mask, graph: Graph, nanoseconds: NDArray[np.float64]
) -> list[str]:
    """What to expect of a run that finishes, and yet tells less than it seems to."""
    computing, notes = checker.of_type(NodeType.COMP_NODE), list[str]()
    silencing = checker.of_type(
        NodeType.MEM_LOAD_NODE, NodeType.MEM_STORE_NODE, NodeType.METADATA_NODE, NodeType.INVALID_NODE
    )
    if (silencing | (computing & on_cpu)).any():
        notes.append(NO_STATISTICS)
    is_replayed = computing.any() and not (checker.roofline and (computing & ~on_cpu).any())
    if is_replayed and not checker.trace.column("duration_micros", nodes=computing).data.any():
        notes.append(
            "The compute nodes have no durations, so the simulator replays each in 1 ns and its times mean "
            "nothing. `roofbench trace retime` writes durations."
        )
    roots = np.flatnonzero(computing & ~on_cpu & (np.diff(graph.offsets) == 0))
    if checker.roofline and len(roots) and not nanoseconds[roots[checker.ids[roots].argmin()]]:
        notes.append(
            "A rank's first compute node may take under 1 ns, on which a simulator built with assertions "
            "aborts. `roofbench trace retime` lengthens it."
        )
    return notes


def check_types(checker: RankChecker, empty: Mask) -> Mask:
    """Returns all nodes that the simulator skips. `empty` marks the compute nodes among them."""
    unknown = (checker.types < min(NodeType)) | (checker.types > max(NodeType))
    checker.report(
        "unknown-type",
        unknown,
        "its type is {type}, which the simulator does not know",
        "give it one of the schema's node types",
        type=checker.types[unknown],
    )
    metadata, invalid = checker.of_type(NodeType.METADATA_NODE), checker.of_type(NodeType.INVALID_NODE)
    placeholders = metadata | invalid
    if not len(placeholders):
        checker.report(
            "empty",
            None,
            "the trace has no nodes, on which the simulator aborts",
            "give the rank some work",
            repair="gave empty ranks a node that takes no time",
        )
    elif placeholders.all():
        placeholders[:] = False  # The rank cannot run at all, so do not also report it as stalled.
        checker.report(
            "nothing-to-run",
            np.arange(1),
            "the trace has only metadata or invalid nodes, on which the simulator aborts or never finishes",
            "add a compute, memory or communication node",
        )
    else:
        for nodes, name, message in (
            (metadata, "metadata", "the simulator's releases of 2024 never finish a metadata node"),
            (invalid, "invalid", "its type is INVALID_NODE or unset, so the simulator skips it"),
        ):
            checker.report(
                f"{name}-node",
                nodes,
                message,
                "make it a compute node that takes no time",
                warning=True,
                repair=f"made {name} nodes compute nodes that take no time",
            )
        checker.edit(placeholders, types=NodeType.COMP_NODE.value, duration_micros=0)
        checker.edit(placeholders, is_cpu_op=1, num_ops=1, tensor_size=1)
    return placeholders | empty
