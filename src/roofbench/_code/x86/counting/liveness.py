"""What added code may overwrite at a place in a function. In doubt, everything is in use."""

from collections.abc import Iterator
from itertools import islice

import iced_x86 as iced
from iced_x86 import FlowControl, Mnemonic, OpAccess, Register, RflagsBits

from roofbench._code.isa.registers import NO_REGISTER
from roofbench._code.x86.counting.routine import Routine
from roofbench._code.x86.instruction import general_register, info_of
from roofbench._code.x86.registers import RSP

INCREMENT_FLAGS = RflagsBits.OF | RflagsBits.SF | RflagsBits.ZF | RflagsBits.AF | RflagsBits.PF
ADDITION_FLAGS = INCREMENT_FLAGS | RflagsBits.CF
# Others, such as shifts and repeated comparisons, can leave the flags as they were.
_SETS_FLAGS = frozenset(
    getattr(Mnemonic, name)
    for name in (
        *("ADD", "SUB", "CMP", "TEST", "AND", "OR", "XOR", "NEG", "INC", "DEC", "IMUL", "POPCNT", "PTEST"),
        *("COMISD", "COMISS", "UCOMISD", "UCOMISS", "VCOMISD", "VCOMISS", "VUCOMISD", "VUCOMISS", "VPTEST"),
    )
)
_MOVES = (Mnemonic.MOV, Mnemonic.LEA, Mnemonic.POP, Mnemonic.MOVZX, Mnemonic.MOVSXD)
_FLAGS_LOOKAHEAD, _REGISTERS_LOOKAHEAD = 48, 6


def _straight_on(routine: Routine, index: int) -> Iterator[iced.Instruction]:
    """The instructions that are sure to run from one on, through jumps, up to the first other branch."""
    while index < len(routine.instructions):
        one = routine.instructions[index]
        if one.flow_control == FlowControl.NEXT:
            yield one
            index += 1
        elif (
            one.flow_control == FlowControl.UNCONDITIONAL_BRANCH
            and one.near_branch_target in routine.index_of
        ):
            yield one
            index = routine.index_of[one.near_branch_target]
        else:
            return


def are_flags_free(routine: Routine, index: int, flags: int) -> bool:
    for one in islice(_straight_on(routine, index), _FLAGS_LOOKAHEAD):
        if one.rflags_read & flags:
            return False
        if one.mnemonic in _SETS_FLAGS and not (flags := flags & ~one.rflags_modified):
            return True
    return False


def place_for_increment(routine: Routine, block: int) -> int | None:
    """The index of an instruction before which `inc` changes nothing."""
    for index in routine.span_of(block):
        one = routine.instructions[index]
        sets_all = one.mnemonic in _SETS_FLAGS and one.rflags_modified & INCREMENT_FLAGS == INCREMENT_FLAGS
        if sets_all and not one.has_lock_prefix:  # A branch may skip that prefix.
            return index
    return None


def free_register(routine: Routine, index: int, *, other_than: int | None) -> int | None:
    """A general register that is overwritten whole before it is read."""
    taken = {NO_REGISTER, RSP, other_than}
    for one in islice(_straight_on(routine, index), _REGISTERS_LOOKAHEAD):
        used = [(each.register, each.access) for each in info_of(one).used_registers()]
        taken.update(
            general_register(register)
            for register, access in used
            if access != OpAccess.WRITE or register < Register.EAX
        )
        if one.mnemonic in _MOVES and (
            written := {general_register(register) for register, _ in used} - taken
        ):
            return min(written)
        taken.update(general_register(register) for register, _ in used)
    return None
