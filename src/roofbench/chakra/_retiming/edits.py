"""Builds the header, durations and attributes of a retimed trace, as arguments for `rewrite`."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from roofbench._base.errors import InputError
from roofbench.chakra._costs import declared, retimed
from roofbench.chakra._costs.nodes import Mask, NodeCosts
from roofbench.chakra._encode import Attributes
from roofbench.chakra._kinds import KIND_NUMBERS, PORTABLE_KINDS
from roofbench.chakra._retiming.times import Reals
from roofbench.chakra._trace import Trace


def timing_edits(
    trace: Trace, costs: NodeCosts, mark: retimed.RetimeMarker, micros: Reals, operations: Reals, sizes: Reals
) -> dict[str, Any]:
    attributes = _simulator_counts(costs, operations, sizes) | _true_counts(trace, costs, operations, sizes)
    if costs.operators and not costs.mark:
        attributes |= retimed.operator_attributes(costs.operators, len(trace))
    # The simulator applies its roofline to the accelerator's nodes alone.
    if (moved := costs.is_cpu & (costs.is_covered | costs.is_uncovered)).any():
        attributes["is_cpu_op"] = ("bool", _only(moved, np.zeros(len(trace), bool)))
    if costs.counts.element_bytes:
        attributes |= _other_sizes(trace, costs.is_compute, sizes, costs.counts.element_bytes)
    return {
        "header": _header(trace, mark),
        "duration_micros": _only(costs.is_compute, _whole(micros, "duration_micros")),
        "attributes": attributes,
    }


def _header(trace: Trace, mark: retimed.RetimeMarker) -> Any:
    header = trace.header
    for attribute in header.attr:
        if (attribute.name, attribute.string_val) == ("schema", declared.STG_SCHEMA):
            attribute.name = retimed.ORIGINAL_SCHEMA  # Its sizes must not be converted twice.
    mark.write(header)
    return header


def _simulator_counts(costs: NodeCosts, operations: Reals, sizes: Reals) -> Attributes:
    """An attribute that is already right on every node is left alone, which halves the work of `rewrite`."""
    attributes: Attributes = {}
    for name, values in (("num_ops", operations), ("tensor_size", sizes)):
        kind, (stored, kinds) = PORTABLE_KINDS[name], costs.stored[name]
        if (differs := costs.is_compute & ((kinds != KIND_NUMBERS[kind]) | (stored.data != values))).any():
            attributes[name] = (kind, _only(differs, _whole(values, name)))
    return attributes


def _true_counts(trace: Trace, costs: NodeCosts, operations: Reals, sizes: Reals) -> Attributes:
    attributes: Attributes = {}
    counts = costs.counts
    pairs = (counts.flops, operations), (counts.bytes, sizes)
    for name, (true, written) in zip(retimed.TRUE_COUNTS.values(), pairs, strict=True):
        differs = true != written
        if costs.mark:
            differs |= ~trace.column(name).mask
        if (differs := differs & costs.is_compute).any():
            attributes[name] = ("int64", _only(differs, _whole(true, name)))
    if (is_typed := costs.is_covered & (counts.precisions != declared.NO_PRECISION)).any():
        names = np.array([precision.value for precision in declared.PRECISIONS], object)
        attributes[retimed.TRUE_PRECISION] = ("string", _only(is_typed, names[counts.precisions]))
    return attributes


def _other_sizes(trace: Trace, is_compute: Mask, sizes: Reals, element_bytes: int) -> Attributes:
    """Converts to bytes the sizes of communication and remote memory, which count elements too."""
    columns = trace.columns(["comm_size", "tensor_size"])
    sent, stored = (declared.numbers(column, name, 0) * element_bytes for name, column in columns.items())
    stored[is_compute] = sizes[is_compute]
    has_sent, has_stored = (~np.ma.getmaskarray(column) for column in columns.values())
    return {
        "comm_size": ("int64", _only(has_sent, _whole(sent, "comm_size"))),
        "tensor_size": ("uint64", _only(is_compute | has_stored, _whole(stored, "tensor_size"))),
    }


def _whole(values: Reals, name: str) -> NDArray[np.int64]:
    if len(values) and not values.max() < 2.0**63:
        raise InputError(f"a node's {name} would be {values.max():.3g}, which is more than 63 bits can hold")
    return values.astype(np.int64)


def _only(where: Mask, values: NDArray[Any]) -> NDArray[Any]:
    """Masks the other nodes, which `rewrite` then leaves alone."""
    return values if where.all() else np.ma.MaskedArray(values, ~where)
