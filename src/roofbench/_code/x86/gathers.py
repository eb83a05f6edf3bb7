"""Finds the inputs from which a block's gathers and scatters get their indices and masks."""

from collections.abc import Sequence

import iced_x86 as iced
from iced_x86 import Register

from roofbench._code.isa.block import Gathers
from roofbench._code.x86.instruction import MNEMONIC_NAMES, READS, WRITES, info_of
from roofbench._native import core

# An input is a vector register's number, or a pair that holds the offset of an instruction that loads it.
_Input = int | tuple[int]
_FIRST_MASK = 32  # The mask registers are numbered after the vectors.


def _number(register: int) -> int | None:
    if Register.XMM0 <= register <= Register.ZMM31:
        return (register - Register.XMM0) % 32
    return _FIRST_MASK + register - Register.K0 if Register.K0 <= register <= Register.K7 else None


def _reload_bit(mask: int) -> int:
    return 1 << (
        core.FIRST_VECTOR_MASK + mask if mask < _FIRST_MASK else core.FIRST_MASK_REGISTER + mask - _FIRST_MASK
    )


def find_gathers(instructions: Sequence[iced.Instruction]) -> Gathers:
    sources: dict[int, set[_Input]] = {}
    used_up: set[int] = set()  # the masks whose latest writer is a gather, which clears them
    indices: dict[_Input, int] = {}
    masks: set[_Input] = set()
    drained = 0
    # The second iteration shows what the first leaves for it.
    for instruction in (*instructions, *instructions):
        info = info_of(instruction)
        numbered = [(_number(used.register), used.access) for used in info.used_registers()]
        reads = {number for number, access in numbered if number is not None and access in READS}
        writes = {number for number, access in numbered if number is not None and access in WRITES}
        inputs: set[_Input] = set()
        mask = None
        if instruction.is_vsib:
            index, mask = (
                _number(instruction.memory_index),
                _number(instruction.op_mask or instruction.op2_register),
            )
            assert index is not None
            indices |= dict.fromkeys(sources.get(index, {index}), 8 if instruction.is_vsib64 else 4)
            if mask is not None:
                masks |= sources.get(mask, {mask})
                drained |= _reload_bit(mask) if mask in used_up else 0
        elif "CVT" not in MNEMONIC_NAMES[instruction.mnemonic]:  # The usual floats convert to valid indices.
            inputs = inputs.union(*(sources.get(number, {number}) for number in reads))
            if any(memory.access in READS for memory in info.used_memory()):
                inputs.add((instruction.ip,))
        sources |= dict.fromkeys(writes, inputs)
        used_up = used_up - writes | (set() if mask is None else {mask})
    return Gathers(
        {
            source: size
            for source, size in indices.items()
            if isinstance(source, int) and source < _FIRST_MASK
        },
        {source[0]: size for source, size in indices.items() if isinstance(source, tuple)},
        tuple(
            source for source in masks - indices.keys() if isinstance(source, int) and source < _FIRST_MASK
        ),
        drained,
    )
