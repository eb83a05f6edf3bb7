"""The machine code of counters. It keeps every register and flag that is in use, and the stack's red zone."""

import struct
from typing import NamedTuple

from roofbench._code.x86.counting.liveness import (
    ADDITION_FLAGS,
    INCREMENT_FLAGS,
    are_flags_free,
    free_register,
)
from roofbench._code.x86.counting.routine import Routine
from roofbench._code.x86.registers import RAX, RCX, RDX

_FIRST_DISPLACEMENT = -(2**31)  # RB_COUNTER_DISPLACEMENT
_ADD_TO, _STORE, _LOAD, _INCREMENT = 0x01, 0x89, 0x8B, 0xFF
_PUSH, _POP, _NO_INDEX = 0x50, 0x58, 4
_RED_ZONE_BYTES = 128
_BELOW_RED_ZONE, _BACK_ABOVE = bytes.fromhex("488d642480"), bytes.fromhex("488da42480000000")


class Part(NamedTuple):
    code: bytes
    stack_shift: int = 0  # while it runs
    follows_update: bool = False  # The counter has its new value by then.


Added = list[Part]


def _on_counter(opcode: int, register: int, counter: int, *, is_wide: bool = True) -> bytes:
    prefix = 0x40 | is_wide << 3 | register >> 3 << 2
    operand = (register & 7) << 3 | 4
    return struct.pack("<5Bi", 0x65, prefix, opcode, operand, 0x25, _FIRST_DISPLACEMENT + 8 * counter)


def _sum(target: int, addend: int | None, constant: int, *, is_wide: bool = True) -> bytes:
    """`lea target, [target + addend + constant]`."""
    index = _NO_INDEX if addend is None else addend
    prefix = 0x40 | is_wide << 3 | target >> 3 << 2 | index >> 3 << 1 | target >> 3
    return bytes([prefix, 0x8D, 0x44 | (target & 7) << 3, (index & 7) << 3 | target & 7, constant])


def _saving(registers: list[int], code: bytes) -> Added:
    """The registers are among the first eight."""
    shifts = list(enumerate(registers))
    return [
        Part(_BELOW_RED_ZONE),
        *(Part(bytes([_PUSH + one]), _RED_ZONE_BYTES + 8 * below) for below, one in shifts),
        Part(code, _RED_ZONE_BYTES + 8 * len(registers)),
        *(Part(bytes([_POP + one]), _RED_ZONE_BYTES + 8 * below + 8, True) for below, one in shifts[::-1]),
        Part(_BACK_ABOVE, _RED_ZONE_BYTES, follows_update=True),
    ]


def increment(counter: int) -> Added:
    return [Part(_on_counter(_INCREMENT, 0, counter))]


def addition(routine: Routine, index: int, counter: int, register: int | None = None) -> Added:
    """Adds a register, or else 1, to a counter before the instruction at `index`."""
    if are_flags_free(routine, index, INCREMENT_FLAGS if register is None else ADDITION_FLAGS):
        return increment(counter) if register is None else [Part(_on_counter(_ADD_TO, register, counter))]
    free = free_register(routine, index, other_than=register)
    scratch = free if free is not None else RCX if register == RAX else RAX
    code = _on_counter(_LOAD, scratch, counter) + _sum(scratch, register, register is None)
    code += _on_counter(_STORE, scratch, counter)
    return _saving([scratch], code) if free is None else [Part(code)]


def store_32(counter: int, register: int) -> Added:
    return [Part(_on_counter(_STORE, register, counter, is_wide=False))]


def distance_32(counter: int, register: int, *, is_rising: bool) -> Added:
    """Adds to the next counter how far a 32-bit register has moved from the stored value."""
    distance, total = [one for one in (RAX, RCX, RDX) if one != register][:2]
    invert = bytes([0xF7, 0xD0 | distance])
    # The complement of n is -n - 1, which subtracts without touching the flags.
    code = _on_counter(_LOAD, distance, counter, is_wide=False) + invert
    code += _sum(distance, register, is_rising, is_wide=False) + (b"" if is_rising else invert)
    code += _on_counter(_LOAD, total, counter + 1) + _sum(total, distance, 0)
    return _saving([distance, total], code + _on_counter(_STORE, total, counter + 1))
