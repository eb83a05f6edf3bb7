"""How much data one iteration of a loop gets through."""

from collections.abc import Iterable
from typing import NamedTuple


class Shape(NamedTuple):
    vector_bits: int  # 0 for scalar code
    elements: float | None  # None if no address moves by a constant
    stride_bytes: int | None  # the shortest step, which rests on no guess at a type


def shape_of(vector_bits: int, strides: Iterable[tuple[int, int]]) -> Shape:
    """Takes each access's step and the size of its elements. The slowest array counts the iterations' work,
    since a faster one is skipped through, as a matrix is down a column."""
    moving = [(abs(step) / size, abs(step)) for step, size in strides if step and size]
    if not moving:
        return Shape(vector_bits, None, None)
    return Shape(vector_bits, min(elements for elements, _ in moving), min(step for _, step in moving))
