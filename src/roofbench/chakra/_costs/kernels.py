"""Finds the operator that launched each GPU kernel.

A kernel repeats the arguments of the operator that launched it, and those are more reliable than its control
parent, which may be absent, another kernel, or an unrelated operator.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from roofbench._operators.kinds import NO_WORK, VIEWS, names, stem
from roofbench._operators.operands import IOText, parse_call
from roofbench._operators.rules import MATRIX_FAMILIES, Operator, cost_of
from roofbench._operators.signatures import MATRIX_KERNEL, TF32_KERNEL, guess_operator
from roofbench.chakra._costs.records import Record

_IDLE = NO_WORK | VIEWS
_IDLE_OR_FILL = _IDLE | names("fill zero zeros zeros_like new_zeros")
_FILL_KERNEL = re.compile("fill|memset|elementwise", re.IGNORECASE)


@dataclass
class _Launches:
    """The kernels that one call of an operator launched."""

    kernels: list[Record]
    launcher: Record | None
    """A control parent that has the kernels' own arguments."""

    def takes(self, kernel: Record, launcher: Record | None, previous: Record | None) -> bool:
        """Tells whether a kernel with the same arguments belongs to this call, or to a loop's next."""
        if launcher and self.launcher:
            return launcher is self.launcher
        first = self.kernels[0]
        # Operators on long lists launch one kernel several times.
        is_on_list = kernel.inputs[2].startswith("['GenericList")
        may_repeat = is_on_list or (kernel.parent is not None and kernel.parent == first.parent)
        return previous is self.kernels[-1] and (kernel.name != first.name or may_repeat)


def kernel_operators(kernels: list[Record], host: list[Record]) -> Iterator[Operator]:
    """Yields the operators that a rule covers."""
    callers: dict[tuple[IOText, IOText], set[str]] = defaultdict(set)
    for record in host:
        callers[record.inputs, record.outputs].add(record.operator)
    by_id: dict[int | None, Record] = {record.id: record for record in host}
    for call in _calls([_under_its_launcher(kernel, by_id) for kernel in kernels], by_id):
        first = call.kernels[0]
        candidates = {call.launcher.operator} if call.launcher else callers[first.inputs, first.outputs]
        if operator := _operator(next(iter(candidates)) if len(candidates) == 1 else None, call.kernels):
            yield operator


def _under_its_launcher(kernel: Record, host: dict[int | None, Record]) -> Record:
    """Chakra's linker gives a kernel to the operator that started last, though that may be a
    finished child."""
    parent = host.get(kernel.parent)
    if parent is None or (parent.inputs, parent.outputs) != (kernel.inputs, kernel.outputs):
        return kernel
    idle = _IDLE if _FILL_KERNEL.search(kernel.name) else _IDLE_OR_FILL
    # A caller starts before its children, which also keeps a damaged trace from leading round in a circle.
    while stem(parent.operator) in idle and (caller := host.get(parent.parent)) and caller.id < parent.id:
        parent = caller
    return kernel._replace(parent=parent.id, inputs=parent.inputs, outputs=parent.outputs)


def _calls(kernels: list[Record], host: dict[int | None, Record]) -> list[_Launches]:
    calls: list[_Launches] = []
    latest: dict[tuple[IOText, IOText], _Launches] = {}
    for previous, kernel in zip([None, *kernels], kernels, strict=False):
        arguments, parent = (kernel.inputs, kernel.outputs), host.get(kernel.parent)
        launcher = parent if parent and (parent.inputs, parent.outputs) == arguments else None
        call = latest.get(arguments)
        if call is None or not call.takes(kernel, launcher, previous):
            call = latest[arguments] = _Launches([], None)
            calls.append(call)
        call.kernels.append(kernel)
        call.launcher = call.launcher or launcher
    return calls


def _operator(name: str | None, group: list[Record]) -> Operator | None:
    longest = max(group, key=lambda kernel: kernel.micros)
    kernel_names = [kernel.name for kernel in group]
    # A node that has an operator's name is that operator.
    name = longest.operator if longest.name.startswith("aten::") else name
    call = parse_call(name or "", longest.inputs, longest.outputs)
    if call and not name:
        call = call._replace(name=guess_operator(call, kernel_names) or "")
    cost = cost_of(call) if call else None
    if call is None or cost is None:
        return None
    if cost.family not in MATRIX_FAMILIES and MATRIX_KERNEL.search(longest.name):
        return None  # The converter attached the kernel to a neighbour, whose arguments do not describe it.
    if any(map(TF32_KERNEL.search, kernel_names)):
        cost = cost._replace(work=cost.work._replace(tf32=True))
    return Operator(call.name, cost, [kernel.position for kernel in group], longest.name)
