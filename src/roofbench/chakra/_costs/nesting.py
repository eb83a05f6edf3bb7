"""Counts nested operators once, in a trace that has no kernels.

`linear` calls `addmm`, and the trace lists both, mostly without saying which called which. The tensors tell:
an operator that overwrites another's result before anything has read it is part of that other operator.
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass

from roofbench._operators.kinds import NO_WORK, is_operator, names, stem
from roofbench._operators.operands import Call, Tensor, parse_call, tensors_in
from roofbench._operators.rules import MATRIX_FAMILIES, Cost, Operator, cost_of
from roofbench.chakra._costs.records import Record

_MAY_RETURN_INPUT = frozenset({"to", "contiguous", "flatten_dense_tensors"})
_IGNORE_FIRST_ARGUMENT = names("copy fill zero uniform normal bernoulli _foreach_copy _foreach_zero")
# An in-place operator reads its result, so the tensors do not reveal these calls.
_IN_PLACE_CALLEES = {"relu": "clamp_min", "relu6": "hardtanh", "hardtanh": "clamp", "clip": "clamp"}
# Products and convolutions that only pass the work on. The others of their families do it themselves.
_DISPATCHERS = names(
    """linear matmul conv1d conv2d conv3d conv_transpose1d conv_transpose2d conv_transpose3d convolution
    _convolution thnn_conv2d slow_conv3d scaled_dot_product_attention _scaled_dot_product_flash_attention
    _scaled_dot_product_flash_attention_backward _scaled_dot_product_efficient_attention
    _scaled_dot_product_efficient_attention_backward _scaled_dot_product_cudnn_attention
    _scaled_dot_product_cudnn_attention_backward"""
)
_PIECES = dict.fromkeys(["mv", "bmm", "baddbmm", "addbmm"], ("aten::addmm_", "aten::addmv_"))
_PIECES["_grouped_mm"] = ("aten::mm", "aten::bmm")
# After this many steps an unread result is taken as discarded, and its memory as reused.
_MOST_STEPS_INSIDE = 32


@dataclass
class _Step:
    """An operator that does work itself, or calls others that do."""

    record: Record
    call: Call
    cost: Cost | None
    number: int
    nodes: list[int]
    callers: frozenset[tuple[str, str]] = frozenset()
    is_counted: bool = True

    @property
    def overload(self) -> tuple[str, str]:
        return self.call.name, self.record.inputs[2]

    @property
    def is_product(self) -> bool:
        return self.cost is not None and self.cost.family in MATRIX_FAMILIES

    def absorb(self, inner: _Step) -> None:
        inner.is_counted = False
        self.nodes += inner.nodes


def host_operators(records: list[Record]) -> tuple[list[Operator], list[int], bool]:
    """Returns the covered operators, the positions of uncovered work, and whether it ran on an accelerator.

    `records` must be in the order in which the operators started.
    """
    uncovered = []
    threads: dict[int | None, list[_Step]] = defaultdict(list)
    for record in records:
        if not is_operator(record.name) or record.is_later_piece or stem(record.operator) in NO_WORK:
            continue
        call = parse_call(record.operator, record.inputs, record.outputs)
        if call is None:
            uncovered.append(record.position)
        elif not _is_view(call, cost := cost_of(call)):
            steps = threads[record.thread]
            steps.append(_Step(record, call, cost, len(steps), [record.position]))

    for steps in threads.values():
        _resolve(steps)
    steps = sorted(
        (s for steps in threads.values() for s in steps if s.is_counted), key=lambda s: s.record.id
    )
    on_device = [step for step in steps if _is_on_device(step.call)]
    # With an accelerator, work on the host's own tensors is only bookkeeping.
    steps = on_device or steps
    uncovered += [node for step in steps if step.cost is None for node in step.nodes]
    return (
        [Operator(step.call.name, step.cost, step.nodes) for step in steps if step.cost],
        uncovered,
        bool(on_device),
    )


def _resolve(steps: list[_Step]) -> None:
    """Leaves `is_counted` set on only one step of each nest of calls."""
    unread: dict[int | None, _Step] = {}
    last_product: _Step | None = None
    for previous, step in zip([None, *steps], steps, strict=False):
        for tensor in _read_by(step.call):
            unread.pop(tensor.storage, None)
        if previous and _calls_in_place(previous.call, step.call):
            previous.is_counted = False
        result = next(iter(step.call.results), None)
        if result is None or result.storage is None:
            continue
        if last_product and _is_slice_of(last_product.call, step.call):
            last_product.absorb(step)
            continue
        if step.is_product:
            last_product = step
        outer = unread.get(result.storage)
        if outer and _is_inside(step, outer):
            if _keeps_the_work(outer, step, is_last_product=outer is last_product):
                outer.absorb(step)
                continue
            outer.is_counted = False
            step.callers = outer.callers | {outer.overload}
        unread[result.storage] = step


def _is_inside(step: _Step, outer: _Step) -> bool:
    if step.number - outer.number > _MOST_STEPS_INSIDE or step.overload in {outer.overload, *outer.callers}:
        return False  # The second case is a loop that throws its results away.
    if outer.is_product and step.is_product:
        return stem(outer.call.name) in _DISPATCHERS
    return step.call.results[0].elements == outer.call.results[0].elements


def _keeps_the_work(outer: _Step, inner: _Step, is_last_product: bool) -> bool:
    """The innermost operator counts, unless it has no rule, or only clears or fills the other's result."""
    if outer.cost is None:
        return False
    if outer.is_product:
        return is_last_product or stem(outer.call.name) not in _DISPATCHERS
    return inner.cost is None or inner.cost.family == "copy" != outer.cost.family


def _is_slice_of(outer: Call, inner: Call) -> bool:
    """On a CPU, some products accumulate into their result piece by piece."""
    if inner.name not in _PIECES.get(stem(outer.name), ()):
        return False
    return {t.storage for t in inner.operands} <= {t.storage for t in outer.operands + outer.results}


def _calls_in_place(outer: Call, inner: Call) -> bool:
    """Without a fused kernel, an operator on a list calls the plain one for each tensor."""
    name = stem(outer.name)
    callee = name.removeprefix("_foreach_") if name.startswith("_foreach_") else _IN_PLACE_CALLEES.get(name)
    if stem(inner.name) != {"norm": "linalg_vector_norm"}.get(callee or "", callee):
        return False
    return [t.place for t in outer.operands[:1]] == [t.place for t in inner.operands[:1]]


def _read_by(call: Call) -> list[Tensor]:
    return list(tensors_in(call.inputs[1:])) if stem(call.name) in _IGNORE_FIRST_ARGUMENT else call.operands


def _is_view(call: Call, cost: Cost | None) -> bool:
    if cost is not None and stem(call.name) not in _MAY_RETURN_INPUT:
        return cost.work.bytes == 0
    operands, results = call.operands, call.results
    if not operands and not results:
        return True
    storages = {tensor.storage for tensor in operands} - {None}
    return bool(results) and not call.name.endswith("_") and all(t.storage in storages for t in results)


def _is_on_device(call: Call) -> bool:
    return any(tensor.device not in ("", "cpu") for tensor in tensors_in(call.inputs + call.outputs))
