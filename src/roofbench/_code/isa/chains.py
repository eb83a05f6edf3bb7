"""Finds the longest dependency chain that a block carries from one iteration to the next.

Latencies are round figures for recent large cores. They only label a block's bound, and never enter a timing.
"""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from itertools import count
from typing import NamedTuple

CHAIN_FLAG = "dependency_chain"
# A step uses these numbers for a stack of registers, such as the x87 unit's, counting from its top.
STACKED = range(1000, 1008)

LOAD_LATENCY = 4
# Instructions, loads, stores and floating-point operations that a core starts in a cycle.
_WIDTH, _LOAD_PORTS, _STORE_PORTS, _FLOAT_PORTS = 4, 2, 1, 2
_ITERATIONS = 6


class Chain(NamedTuple):
    cycles: float  # per iteration; 0 if only induction variables are carried
    dominates: bool  # the chain takes longer than issuing the block's instructions does


class Address(NamedTuple):
    """A missing base or index is given as a register number that nothing writes."""

    base: int
    index_register: int
    scale: int
    displacement: int


class Step(NamedTuple):
    """An instruction, or a part of one. It names full registers, and the flags count as registers."""

    reads: set[int]
    writes: set[int]
    loads: list[Address]
    stores: list[Address]
    latency: int
    may_be_induction: bool = False
    constant_step: tuple[int, int] | None = None  # a register, and the constant that is added to it
    is_arithmetic: bool = False
    stack_increment: int = 0


def _is_induction(step: Step, changing: set[int]) -> bool:
    """An induction step adds a loop-invariant value to its own destination."""
    if not step.may_be_induction:
        return False
    if step.stores and step.loads:
        return step.reads & changing <= step.writes
    return not step.loads and step.reads & changing <= step.writes and len(step.reads & step.writes) == 1


class Machine:
    """Runs instructions on a core of unlimited width, noting when each value is ready."""

    def __init__(self) -> None:
        self.ready: defaultdict[Hashable, int] = defaultdict(int)
        # A register holds some unknown plus a constant, so a[i-1] is seen to be the last iteration's a[i].
        unknowns = count()
        self._values: defaultdict[int, tuple[int, int]] = defaultdict(lambda: (next(unknowns), 0))
        self._stack_top = 0

    def place(self, register: int) -> int:
        if register in STACKED:
            return STACKED[(self._stack_top + register - STACKED.start) % len(STACKED)]
        return register

    def address(self, memory: Address) -> Hashable:
        base, base_offset = self._values[memory.base]
        index, index_offset = self._values[memory.index_register]
        offset = memory.displacement + base_offset + index_offset * memory.scale
        return base, index, memory.scale, offset % 2**32

    def run(self, step: Step, is_free: bool) -> int:
        """Returns the cycle in which the step's result is ready. A free step has no latency."""
        start = max((self.ready[self.place(register)] for register in step.reads), default=0)
        for load in step.loads:
            inputs = load.base, load.index_register, self.address(load)
            start = max(start, *(self.ready[place] + (0 if is_free else LOAD_LATENCY) for place in inputs))
        end = start + (0 if is_free else step.latency)
        for store in step.stores:
            self.ready[self.address(store)] = end
        stepped, amount = step.constant_step or (None, 0)
        for register in step.writes:
            unknown, offset = self._values[register]
            if register == stepped:
                self._values[register] = unknown, offset + amount
            else:
                del self._values[register]
                self.ready[self.place(register)] = end
        self._stack_top += step.stack_increment
        if step.stack_increment < 0:
            self.ready[self.place(STACKED.start)] = end
        return end


def longest_chain(steps: Sequence[Step], instruction_count: int) -> Chain:
    changing = {register for step in steps for register in step.writes}
    plan = [(step, _is_induction(step, changing)) for step in steps]
    machine = Machine()
    ends = [[machine.run(*entry) for entry in plan] for _ in range(2 * _ITERATIONS)]
    growths = (late - early for early, late in zip(ends[_ITERATIONS - 1], ends[-1], strict=True))
    cycles = max(growths, default=0) / _ITERATIONS
    issue_cycles = max(
        instruction_count / _WIDTH,
        sum(len(step.loads) for step in steps) / _LOAD_PORTS,
        sum(len(step.stores) for step in steps) / _STORE_PORTS,
        sum(step.is_arithmetic for step in steps) / _FLOAT_PORTS,
    )
    return Chain(cycles, cycles > issue_cycles)
