"""Finds which addresses of a loop's accesses can be worked out from the registers in a sample."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import iced_x86 as iced
from iced_x86 import CodeSize, Mnemonic, OpKind, Register

from roofbench._code.isa.registers import NO_REGISTER
from roofbench._code.isa.running import Stream
from roofbench._code.x86.chains import constant_step_of
from roofbench._code.x86.instruction import WRITES, general_register, info_of, memory_bytes
from roofbench._code.x86.work import transfers

_NEAR_BYTES = 2048


class _Effect(NamedTuple):
    address: int
    accesses: list[Stream]
    replaces: set[int]
    """The registers that get a new value, as opposed to moving on by a constant."""
    is_stride: bool


def _effect(one: iced.Instruction) -> _Effect:
    info = info_of(one)
    accesses = [
        Stream(
            general_register(used.base),
            general_register(used.index),
            used.scale,
            used.displacement_i64,
            memory_bytes(used.memory_size) or 1,
        )
        for used in transfers(one, info)
        if (used.base or used.index)
        and used.segment != Register.FS
        and used.address_size == CodeSize.CODE64
        and not used.vsib_size
    ]
    is_stride = one.mnemonic in (Mnemonic.ADD, Mnemonic.SUB) and one.op1_kind == OpKind.REGISTER
    written = {general_register(used.register) for used in info.used_registers() if used.access in WRITES}
    is_step = constant_step_of(one) or one.is_string_instruction
    return _Effect(one.ip, accesses, set() if is_step else written - {NO_REGISTER}, is_stride)


def _replaced_in_loop(effects: Iterable[_Effect]) -> set[int]:
    """In a whole loop, a register that only has others added to it walks through an array too."""
    return {register for one in effects if not one.is_stride for register in one.replaces}


def _near_sample(effects: Sequence[_Effect], index: int, *, is_cycle: bool) -> Iterator[Stream]:
    later, earlier = [*effects[index:]], [*effects[:index]][::-1]
    if is_cycle:
        later, earlier = later + earlier[::-1], earlier + later[::-1]
    replaced: set[int] = set()
    for one in later:
        yield from _unaffected(one.accesses, replaced)
        replaced |= one.replaces
    replaced = set()
    for one in earlier:
        replaced |= one.replaces
        yield from _unaffected(one.accesses, replaced)


def _unaffected(accesses: Iterable[Stream], replaced: set[int]) -> Iterator[Stream]:
    return (one for one in accesses if one.base not in replaced and one.index_register not in replaced)


def _merged(accesses: Iterable[Stream]) -> list[Stream]:
    streams: list[Stream] = []
    for one in sorted(set(accesses)):
        last = streams[-1] if streams else None
        if last and last[:3] == one[:3] and one.displacement - last.displacement - last.size < _NEAR_BYTES:
            streams[-1] = last._replace(size=max(last.size, one.displacement + one.size - last.displacement))
        else:
            streams.append(one)
    return streams


def find_streams(
    blocks: Sequence[tuple[int, bytes]], is_innermost_loop: bool, addresses: Sequence[int]
) -> dict[int, list[Stream]]:
    effects = [list(map(_effect, iced.Decoder(64, code, ip=start))) for start, code in blocks]
    steady: list[Stream] = []
    if is_innermost_loop:
        every = [one for block in effects for one in block]
        steady += _unaffected((access for one in every for access in one.accesses), _replaced_in_loop(every))
    is_cycle, wanted = is_innermost_loop and len(blocks) == 1, set(addresses)
    return {
        one.address: _merged([*steady, *_near_sample(block, index, is_cycle=is_cycle)])
        for block in effects
        for index, one in enumerate(block)
        if one.address in wanted
    }
