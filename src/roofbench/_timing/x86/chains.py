"""Finds the longest dependency chain that a block carries from one iteration to the next.

Latencies are round figures for recent large cores. They decide what to call a timing, and never enter one.
"""

import re
from collections import defaultdict
from collections.abc import Hashable
from functools import cache
from itertools import count
from typing import Any, NamedTuple

import iced_x86 as iced
from iced_x86 import Mnemonic, OpAccess, OpKind, Register, RflagsBits

from roofbench._timing.x86.instruction import READS, WRITES, mnemonic_names
from roofbench._timing.x86.work import is_arithmetic, transfers

CHAIN_FLAG = "dependency_chain"

_LATENCIES = {
    r"V?MOV([AU]P[SD]|S[SD]|DQ[AU]\d*)?|MOVZX|FXCH|FLD|FSTP?": 0,
    r"V?SQRT\w+|FSQRT": 16,
    r"(V|FI?|I)?DIV\w*": 13,
    r"V?DPP[SD]": 11,
    r"V?H(ADD|SUB)P[SD]": 6,
    r"VFN?M\w+|V?(MUL|RCP|RSQRT|CVT|ROUND|AES|PMUL|PMADD|PCLMUL|PDP)\w+|FI?MULP?": 4,
    r"V?(ADD|SUB|ADDSUB)[PS][SDH]|FI?(ADD|SUB)\w*|I?MUL|CRC32|PDEP|PEXT|VPERM\w+|V(EXTRACT|INSERT)[FI]\w+": 3,
    r"V?(MIN|MAX)[PS][SDH]": 2,
}
_LOAD_LATENCY = 4
_STEP = re.compile(r"ADD|SUB|INC|DEC|LEA|V?P(ADD|SUB)[BWDQ]")
_SIGNS = {Mnemonic.ADD: 1, Mnemonic.INC: 1, Mnemonic.SUB: -1, Mnemonic.DEC: -1}
_IMMEDIATES = {OpKind.IMMEDIATE8TO32, OpKind.IMMEDIATE8TO64, OpKind.IMMEDIATE32, OpKind.IMMEDIATE32TO64}
# Instructions, loads, stores and floating-point operations that a core starts in a cycle.
_WIDTH, _LOAD_PORTS, _STORE_PORTS, _FLOAT_PORTS = 4, 2, 1, 2
_ITERATIONS = 6
_CARRY, _OTHER_FLAGS = -1, -2
_X87_REGISTERS = 8
_info_factory = iced.InstructionInfoFactory()


class Chain(NamedTuple):
    cycles: float  # per iteration; 0 if only induction variables are carried
    dominates: bool  # it takes longer than starting the block's instructions does


class _Step(NamedTuple):
    """One instruction. Registers are full ones, with two more for the flags."""

    reads: set[int]
    writes: set[int]
    loads: list[iced.UsedMemory]
    stores: list[iced.UsedMemory]
    latency: int
    may_be_induction: bool
    constant_step: tuple[int, int] | None  # a register, and the constant that is added to it
    x87_increment: int


@cache
def _latency(mnemonic: int) -> int:
    name = mnemonic_names()[mnemonic]
    return next((cycles for pattern, cycles in _LATENCIES.items() if re.fullmatch(pattern, name)), 1)


@cache
def _full(register: Any) -> int:
    full: int = iced.RegisterExt.full_register(register)
    return full


def _flags(bits: int) -> set[int]:
    groups = {_CARRY: RflagsBits.CF, _OTHER_FLAGS: RflagsBits.ZF | RflagsBits.SF | RflagsBits.OF}
    return {place for place, group in groups.items() if bits & group}


def _constant_step(instruction: iced.Instruction) -> tuple[int, int] | None:
    mnemonic, register = instruction.mnemonic, _full(instruction.op0_register)
    if mnemonic == Mnemonic.LEA and instruction.memory_base == register and not instruction.memory_index:
        amount = instruction.memory_displacement
    elif mnemonic in _SIGNS and instruction.op_count == 1:
        amount = _SIGNS[mnemonic]
    elif mnemonic in _SIGNS and instruction.op1_kind in _IMMEDIATES:
        amount = _SIGNS[mnemonic] * instruction.immediate(1)
    else:
        return None
    return (register, amount) if register else None


def _describe(instruction: iced.Instruction) -> _Step:
    info = _info_factory.info(instruction)
    memory = transfers(instruction, info)
    reads, writes = _flags(instruction.rflags_read), _flags(instruction.rflags_modified)
    for used in info.used_registers():
        register, access = used.register, used.access
        keeps_old_value = access == OpAccess.COND_WRITE or register < Register.EAX
        if access in READS or keeps_old_value:
            reads.add(_full(register))
        if access in WRITES:
            writes.add(_full(register))
    constant_step = _constant_step(instruction)
    if instruction.stack_pointer_increment:
        reads.discard(Register.RSP)
        constant_step = Register.RSP, instruction.stack_pointer_increment
    return _Step(
        reads,
        writes,
        [operand for operand in memory if operand.access in READS],
        [operand for operand in memory if operand.access in WRITES],
        _latency(instruction.mnemonic),
        instruction.is_string_instruction or bool(_STEP.fullmatch(mnemonic_names()[instruction.mnemonic])),
        constant_step,
        instruction.fpu_stack_increment_info().increment,
    )


def _is_induction(step: _Step, changing: set[int]) -> bool:
    """True if it adds something that never changes to its own destination."""
    if not step.may_be_induction:
        return False
    if step.stores and step.loads:
        return step.reads & changing <= step.writes
    return not step.loads and step.reads & changing <= step.writes and len(step.reads & step.writes) == 1


class _Machine:
    """Runs instructions on a core of unlimited width, noting when each value is ready."""

    def __init__(self) -> None:
        self.ready: defaultdict[Hashable, int] = defaultdict(int)
        # A register holds some unknown plus a constant, so a[i-1] is seen to be the last iteration's a[i].
        unknowns = count()
        self._values: defaultdict[int, tuple[int, int]] = defaultdict(lambda: (next(unknowns), 0))
        self._x87_top = 0

    def _place(self, register: int) -> Hashable:
        if Register.ST0 <= register <= Register.ST7:
            return "x87", (self._x87_top + register - Register.ST0) % _X87_REGISTERS
        return register

    def _address(self, memory: iced.UsedMemory) -> Hashable:
        base, base_offset = self._values[_full(memory.base)]
        index, index_offset = self._values[_full(memory.index)]
        offset = memory.displacement + base_offset + index_offset * memory.scale
        return base, index, memory.scale, offset % 2**32

    def run(self, step: _Step, is_free: bool) -> int:
        """Returns when its result is ready."""
        start = max((self.ready[self._place(register)] for register in step.reads), default=0)
        for load in step.loads:
            inputs = _full(load.base), _full(load.index), self._address(load)
            start = max(start, *(self.ready[place] + (0 if is_free else _LOAD_LATENCY) for place in inputs))
        end = start + (0 if is_free else step.latency)
        for store in step.stores:
            self.ready[self._address(store)] = end
        stepped, amount = step.constant_step or (None, 0)
        for register in step.writes:
            unknown, offset = self._values[register]
            if register == stepped:
                self._values[register] = unknown, offset + amount
            else:
                del self._values[register]
                self.ready[self._place(register)] = end
        self._x87_top += step.x87_increment
        if step.x87_increment < 0:
            self.ready[self._place(Register.ST0)] = end
        return end


def find_chain(code: bytes) -> Chain:
    instructions = list(iced.Decoder(64, code))
    steps = [_describe(instruction) for instruction in instructions]
    changing = {register for step in steps for register in step.writes}
    plan = [(step, _is_induction(step, changing)) for step in steps]
    machine = _Machine()
    ends = [[machine.run(*entry) for entry in plan] for _ in range(2 * _ITERATIONS)]
    growths = (late - early for early, late in zip(ends[_ITERATIONS - 1], ends[-1], strict=True))
    cycles = max(growths, default=0) / _ITERATIONS
    issue_cycles = max(
        len(steps) / _WIDTH,
        sum(len(step.loads) for step in steps) / _LOAD_PORTS,
        sum(len(step.stores) for step in steps) / _STORE_PORTS,
        sum(is_arithmetic(instruction.mnemonic) for instruction in instructions) / _FLOAT_PORTS,
    )
    return Chain(cycles, cycles > issue_cycles)
