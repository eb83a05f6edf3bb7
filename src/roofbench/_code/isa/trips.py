"""Finds the start value that makes a loop's own branch end it after a chosen number of iterations."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

CONSTANT = -1
# A value as a sum: the factor of each register's value at the top of the iteration, and a CONSTANT.
Linear = Mapping[int, int]
_WORD_MASK = 2**64 - 1
_ITERATIONS_COMPARED = 4


class LoopExit(NamedTuple):
    """What decides a loop's closing branch."""

    branch_bytes: int
    condition: int  # in the instruction set's own encoding
    compared: Linear | None  # the difference that the branch tests; None if it depends on data
    continues_at_zero: bool
    updates: Mapping[int, Linear | None]  # the registers that an iteration writes
    comparison_bytes: int  # of the block's last instruction, if that only compares registers


class OwnBranch(NamedTuple):
    """See rb_own_branch in csrc/blocks/protocol.h, whose field order this has."""

    branch_bytes: int
    condition: int
    trip_register: int
    moves_data: bool
    trip_base: int
    trip_step: int

    def start_value(self, trips: int) -> int:
        return (self.trip_base + trips * self.trip_step) & _WORD_MASK


def _value(linear: Linear | None, values: Mapping[int, int]) -> int | None:
    if linear is None or not linear.keys() <= values.keys():
        return None
    return sum(factor * values[register] for register, factor in linear.items())


def _progression(loop: LoopExit, values: dict[int, int]) -> tuple[int, int] | None:
    """Returns the compared difference in the first iteration and its step, if it grows evenly."""
    differences = []
    for _ in range(_ITERATIONS_COMPARED):
        if (difference := _value(loop.compared, values)) is None:
            return None
        differences.append(difference)
        updated = {register: _value(update, values) for register, update in loop.updates.items()}
        values = {register: value for register, value in (values | updated).items() if value is not None}
    steps = {later - earlier for earlier, later in pairwise(differences)}
    return (differences[0], steps.pop()) if len(steps) == 1 and 0 not in steps else None


def own_branch(loop: LoopExit, registers: Sequence[int], candidates: Iterable[int]) -> OwnBranch | None:
    """Solves for the first of the `candidates` that shifts the comparison and leaves its step alone."""
    values = {CONSTANT: 1, **dict(enumerate(registers))}
    if not (progression := _progression(loop, values)):
        return None
    first, step = progression
    for register in candidates:
        shifted = _progression(loop, values | {register: values[register] + 1})
        if shifted and shifted[1] == step and (sign := shifted[0] - first) in (1, -1):
            last = step if loop.continues_at_zero else 0
            base = values[register] + sign * (last - first + step)
            moves_data = register in loop.updates
            return OwnBranch(
                loop.branch_bytes,
                loop.condition,
                register,
                moves_data,
                base & _WORD_MASK,
                -sign * step & _WORD_MASK,
            )
    return None
