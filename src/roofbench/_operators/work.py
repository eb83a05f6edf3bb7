"""What a rule finds, and the count of bytes that most rules share."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from roofbench._operators.operands import Call, Tensor


class Work(NamedTuple):
    flops: int
    bytes: int
    element: str
    """The type that the arithmetic is in."""
    matrix: bool = False
    """Whether matrix units can do it."""
    tf32: bool | None = None
    """The operator's own `allow_tf32`, if it has one."""


Rule = Callable[[Call], Work | None]
"""Gives None for a call whose cost its arguments do not settle."""


def traffic(read: Iterable[Tensor], written: Iterable[Tensor]) -> int:
    """The least that main memory can see: each tensor once in each direction."""
    return sum(sum({t.place: t.bytes for t in tensors}.values()) for tensors in (read, written))


def vector_work(call: Call, operations: int, moved: int | None = None) -> Work:
    """Work for the vector units; on integers it has no FLOPs. By default every tensor is moved."""
    operands, results = call.operands, call.results
    # A scalar is passed as a tensor of doubles, which does not make the arithmetic double.
    largest = max(results + operands, key=lambda t: (t.is_float, t.elements))
    return Work(
        operations if largest.is_float else 0,
        traffic(operands, results) if moved is None else moved,
        largest.element,
    )


def for_each(names: str, rule: Rule) -> dict[str, Rule]:
    return dict.fromkeys(names.split(), rule)
