"""Reads the counts that nodes declare in `num_ops` and `tensor_size`."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from roofbench._base.errors import InputError
from roofbench._base.wording import counted
from roofbench._roofline.ceilings import MissingCeilingError, choose_precision
from roofbench._roofline.labels import Precision, named_precision
from roofbench._roofline.model import RooflineModel
from roofbench.chakra._columns import Column
from roofbench.chakra._costs.retimed import ORIGINAL_SCHEMA, TRUE_COUNTS, TRUE_PRECISION
from roofbench.chakra._trace import Trace

PRECISIONS = tuple(Precision)
NO_PRECISION = -1

STG_SCHEMA = "symbolic_tensor_network"
_ELEMENT_BYTES = {
    "fp64": 8,
    "fp64_matrix": 8,
    "fp32": 4,
    "tf32": 4,
    "fp16": 2,
    "bf16": 2,
    "fp8": 1,
    "fp6": 1,
    "fp4": 1,
    "int8": 1,
}


@dataclass
class Counts:
    """The arrays have an entry for each node. A node without counts has zero for both."""

    flops: NDArray[np.float64]
    bytes: NDArray[np.float64]
    precisions: NDArray[np.int8]
    """Indices into PRECISIONS, or NO_PRECISION for the user's choice."""
    element_bytes: int | None = None
    """Set if the trace's sizes are in elements."""
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def declared_counts(
    trace: Trace, columns: dict[str, Column], model: RooflineModel, precision: str | None, is_retimed: bool
) -> Counts:
    header = {attribute.name: attribute.string_val for attribute in trace.header.attr}
    flops, sizes = (numbers(columns[name], name) for name in TRUE_COUNTS)
    counts = Counts(flops, sizes, np.full(len(trace), NO_PRECISION, np.int8))
    if is_retimed:
        _restore(trace, counts)
    usable = (flops >= 0) & (sizes >= 0) & np.isfinite(flops + sizes)
    if not usable.all():
        if (flops < 0).any() or (sizes < 0).any():
            counts.warnings.append("some nodes have a negative num_ops or tensor_size, which is ignored")
        flops[~usable] = sizes[~usable] = 0
    if header.get("schema") == STG_SCHEMA:
        _convert_stg(trace, counts, model, precision)
    if STG_SCHEMA in (header.get("schema"), header.get(ORIGINAL_SCHEMA)):
        counts.warnings.append(
            "Symbolic Tensor Graph gives only the size of a node's output, so traffic is understated, "
            "and with it the time of memory-bound nodes"
        )
        counts.warnings += _stg_attention_warning(trace)
    return counts


def numbers(column: Column, name: str, absent: float = np.nan) -> NDArray[np.float64]:
    if column.dtype == object:
        raise InputError(f"the attribute {name} holds text or lists, where numbers belong")
    values: NDArray[np.float64] = column.data.astype(np.float64)
    values[column.mask] = absent
    return values


def default_ceiling(model: RooflineModel, precision: str | None) -> str:
    """The model's label for nodes that have no element type."""
    try:
        return choose_precision(model, precision)
    except MissingCeilingError as error:
        if precision is not None:
            raise
        raise MissingCeilingError(f"the nodes name no element type, so {error}") from None


def _restore(trace: Trace, counts: Counts) -> None:
    kept = trace.columns([*TRUE_COUNTS.values(), TRUE_PRECISION])
    for values, name in zip((counts.flops, counts.bytes), TRUE_COUNTS.values(), strict=True):
        np.copyto(values, numbers(kept[name], name), where=~kept[name].mask)
    if kept[TRUE_PRECISION].dtype == object:
        for index, precision in enumerate(PRECISIONS):
            counts.precisions[_equals(kept[TRUE_PRECISION], precision.value)] = index


def _convert_stg(trace: Trace, counts: Counts, model: RooflineModel, precision: str | None) -> None:
    """Symbolic Tensor Graph counts elements, and in its products (op_type M) a multiply-add as one."""
    label = default_ceiling(model, precision)
    named = label if isinstance(label, Precision) else named_precision(label)
    if named is None:
        named = Precision.FP32
        counts.warnings.append(
            f"the ceiling {label!r} names no element type, so an element is taken as 4 bytes"
        )
    kinds = trace.column("op_type")
    is_product = kinds.mask | _equals(kinds, "M")
    counts.flops[is_product] *= 2
    counts.element_bytes = _ELEMENT_BYTES[named]
    counts.bytes *= counts.element_bytes
    # Its attention nodes have the op_type CUSTOM, and may use the matrix units.
    vector = Precision.FP64 if counts.element_bytes == 8 else Precision.FP32
    counts.precisions[~is_product & ~_equals(kinds, "CUSTOM")] = PRECISIONS.index(vector)
    counts.notes.append(
        f"Symbolic Tensor Graph counts elements and multiply-adds: converted at "
        f"{counted(counts.element_bytes, 'byte')} an element ({named}) and 2 FLOPs a multiply-add."
    )


def _stg_attention_warning(trace: Trace) -> list[str]:
    names = trace.column("name", nodes=_equals(trace.column("op_type"), "CUSTOM")).data
    count = sum("attn_kernel" in name for name in names)
    return [
        f"Symbolic Tensor Graph's FLOPs for attention grow with the sequence and not with its square, so "
        f"those of {counted(count, 'node')} named attn_kernel can be hundreds of times too low"
    ] * bool(count)


def _equals(column: Column, text: str) -> NDArray[np.bool_]:
    return np.asarray((column.data.astype(object, copy=False) == text) & ~column.mask)
