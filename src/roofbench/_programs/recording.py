"""What one run's samples add up to. Its size depends on the code that ran, and not on for how long."""

import random
from collections import Counter, defaultdict
from typing import NamedTuple

from roofbench._code.isa.running import running_code
from roofbench._programs.catalog import Function, tolerating_damage
from roofbench._programs.spaces import Mapping, Place
from roofbench._programs.tracer import REGISTERS, Totals

_KEPT_REGISTERS, _KEPT_STACKS, _MOST_THREADS = 128, 1500, 256
_ADDRESS_BITS = 48  # Arm signs return addresses in the bits above.


class Registers(NamedTuple):
    space: int
    thread: int
    values: bytes


class Stack(NamedTuple):
    place: Place
    mappings: list[Mapping]
    registers_and_stack: bytes

    def return_address(self) -> int | None:
        function, address, _ = self.place
        data, code, rule = self.registers_and_stack, running_code(), None
        with tolerating_damage():
            frame = function.extent.frame
            rule = frame and function.file.module.unwind.return_rule(frame, address)
        if not rule or rule.register not in code.sampled_registers:
            return None
        registers = REGISTERS.unpack_from(data)
        value: int = registers[code.sampled_registers[rule.register]]
        if rule.offset is not None:
            at = REGISTERS.size + value + rule.offset - registers[code.stack_pointer]
            if not REGISTERS.size <= at <= len(data) - 8:
                return None
            value = int.from_bytes(data[at : at + 8], "little")
        return value % (1 << _ADDRESS_BITS)


class Spot:
    """The samples at one instruction."""

    __slots__ = ("busy_threads", "counted_seconds", "registers", "samples", "seconds", "threads")

    def __init__(self) -> None:
        self.samples = 0
        self.seconds = self.counted_seconds = 0.0
        self.busy_threads = 0.0
        """Summed over the samples."""
        self.threads = Counter[int]()
        self.registers: list[Registers] = []


class Recording:
    def __init__(self) -> None:
        self.spots: defaultdict[Function, defaultdict[int, Spot]] = defaultdict(lambda: defaultdict(Spot))
        self.elsewhere: defaultdict[str, float] = defaultdict(float)
        """The seconds in code that is in no function, by what to call it."""
        self.stacks: list[Stack] = []
        self.totals = Totals(0, 0, 0, 0, 0, 0)
        self.counters: list[int] = []
        self.refusals: dict[Function, str] = {}
        """Why a function that has a copy went uncounted, at least for a time."""
        self.warnings: dict[str, None] = {}
        self.seconds = 0.0
        """Of all the samples in functions so far."""
        self.ordered_at: dict[Function, float] = {}
        """Those seconds when a function's copy was first ordered."""
        self.spaces = 0
        self.shares_counters = self.uses_gs = self.was_interrupted = False
        self._stacks_seen = 0
        self._random = random.Random(0)

    def add(
        self, place: Place, registers: Registers, seconds: float, busy_threads: float, *, is_counted: bool
    ) -> None:
        spot = self.spots[place.function][place.address]
        self.seconds += seconds
        spot.samples += 1
        spot.seconds += seconds
        spot.counted_seconds += seconds * is_counted
        spot.busy_threads += busy_threads
        spot.threads[registers.thread % _MOST_THREADS] += 1
        if spot.samples <= _KEPT_REGISTERS:
            spot.registers.append(registers)
        elif (index := self._random.randrange(spot.samples)) < _KEPT_REGISTERS:
            spot.registers[index] = registers

    def add_stack(self, stack: Stack) -> None:
        self._stacks_seen += 1
        if self._stacks_seen <= _KEPT_STACKS:
            self.stacks.append(stack)
        elif (index := self._random.randrange(self._stacks_seen)) < _KEPT_STACKS:
            self.stacks[index] = stack

    def seconds_by_address(self, function: Function) -> dict[int, float]:
        return {address: spot.seconds for address, spot in self.spots[function].items()}
