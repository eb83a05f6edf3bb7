"""The result of a cost rule, and the helpers that most rules share."""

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
"""A rule returns None if the call's arguments do not determine its cost."""


def traffic(read: Iterable[Tensor], written: Iterable[Tensor]) -> int:
    """Returns the fewest bytes that main memory can move: each tensor once in each direction."""
    return sum(sum({t.place: t.bytes for t in tensors}.values()) for tensors in (read, written))


def vector_work(call: Call, operations: int, moved: int | None = None) -> Work:
    """Describes work on the vector units. Integer work has no FLOPs. By default every tensor is moved."""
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
