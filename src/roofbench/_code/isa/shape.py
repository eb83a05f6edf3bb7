"""How much data one iteration of a loop gets through."""

from collections.abc import Iterable
from typing import NamedTuple


class Shape(NamedTuple):
    vector_bits: int  # 0 for scalar code
    elements: float | None  # None if no address moves by a constant
    stride_bytes: int | None


def shape_of(vector_bits: int, strides: Iterable[tuple[int, int]]) -> Shape:
    """Takes each access's step and the size of its elements. The slowest array counts the iterations' work,
    since a faster one is skipped through, as a matrix is down a column."""
    moving = [(abs(step) / size, abs(step)) for step, size in strides if step and size]
    elements, stride = min(moving, default=(None, None))
    return Shape(vector_bits, elements, stride)
