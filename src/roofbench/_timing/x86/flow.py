"""Cuts a stretch of machine code into loops and basic blocks."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import iced_x86 as iced
from iced_x86 import FlowControl, Mnemonic, OpKind

_JUMPS = (FlowControl.CONDITIONAL_BRANCH, FlowControl.UNCONDITIONAL_BRANCH)
_DEAD_ENDS = (FlowControl.UNCONDITIONAL_BRANCH, FlowControl.INDIRECT_BRANCH, FlowControl.RETURN)
_TRAPS = (Mnemonic.UD2, Mnemonic.INT3, Mnemonic.HLT)
_PADDING = (Mnemonic.NOP, Mnemonic.ENDBR64)


class Piece(NamedTuple):
    """Straight-line code, with its branches taken out."""

    address: int
    code: bytes
    is_loop: bool
    flags: tuple[str, ...]


class _Basic(NamedTuple):
    start: int
    body: list[iced.Instruction]
    closing: iced.Instruction | None

    @property
    def target(self) -> int | None:
        return _jump_target(self.closing) if self.closing is not None else None


def _jump_target(instruction: iced.Instruction) -> int | None:
    is_direct = instruction.flow_control in _JUMPS and instruction.op0_kind == OpKind.NEAR_BRANCH64
    return instruction.near_branch_target if is_direct else None


def _is_branch(instruction: iced.Instruction) -> bool:
    """A system call is none: it stays, so that timing turns its block away."""
    return instruction.flow_control in _JUMPS + _DEAD_ENDS or instruction.mnemonic == Mnemonic.CALL


def function_size(code: bytes) -> int:
    """For a label without a size: up to the first return or jump that no earlier branch passes over."""
    furthest = 0
    for instruction in iced.Decoder(64, code):
        target = _jump_target(instruction)
        if target is not None and target < len(code):
            furthest = max(furthest, target)
        if instruction.flow_control in _DEAD_ENDS and furthest < instruction.next_ip:
            return instruction.next_ip
    return len(code)


def _basic_blocks(code: bytes, address: int, is_function: bool) -> list[_Basic]:
    instructions = list(iced.Decoder(64, code, ip=address))
    targets = {_jump_target(instruction) for instruction in instructions}
    closes = [_is_branch(each) or (is_function and each.mnemonic in _TRAPS) for each in instructions]
    firsts = [
        index
        for index, each in enumerate(instructions)
        if not index or closes[index - 1] or each.ip in targets
    ]
    return [
        _Basic(instructions[first].ip, instructions[first : end - 1], instructions[end - 1])
        if closes[end - 1]
        else _Basic(instructions[first].ip, instructions[first:end], None)
        for first, end in pairwise([*firsts, len(instructions)])
    ]


def _path(blocks: list[_Basic], numbers: dict[int | None, int], first: int, last: int) -> list[int] | None:
    """The way through an innermost loop on which no conditional branch is taken, if it makes no call."""
    path, following = [], first
    for number in range(first, last):
        closing, target = blocks[number].closing, numbers.get(blocks[number].target, -1)
        if first <= target <= number:
            return None
        if number < following:
            continue
        path.append(number)
        if closing is None or closing.flow_control == FlowControl.CONDITIONAL_BRANCH:
            following = number + 1
        elif number < target <= last:
            following = target
        else:
            return None
    return [*path, last]


def _joined(instructions: list[iced.Instruction], code: bytes, address: int) -> bytes:
    """Operands relative to rip keep their distances from each other when code between them is left out."""
    joined = bytearray()
    for instruction in instructions:
        start = len(joined)
        joined += code[instruction.ip - address : instruction.next_ip - address]
        moved = instruction.ip - instructions[0].ip - start
        if moved and instruction.is_ip_rel_memory_operand:
            decoder = iced.Decoder(64, bytes(joined[start:]))
            field = start + decoder.get_constant_offsets(decoder.decode()).displacement_offset
            distance = int.from_bytes(joined[field : field + 4], "little") + moved
            joined[field : field + 4] = (distance % 2**32).to_bytes(4, "little")
    return bytes(joined)


def cut(code: bytes, address: int, *, is_function: bool) -> Iterator[Piece]:
    """The loops, then the other blocks. Those of nothing but a branch or padding are left out."""
    blocks = _basic_blocks(code, address, is_function)
    numbers: dict[int | None, int] = {block.start: number for number, block in enumerate(blocks)}
    loops = [
        path
        for last, block in enumerate(blocks)
        if numbers.get(block.target, last + 1) <= last
        and (path := _path(blocks, numbers, numbers[block.target], last))
    ]
    in_loops = {number for path in loops for number in path}
    others = [[number] for number in range(len(blocks)) if number not in in_loops]
    keeps_padding = len(blocks) == 1 and not is_function
    for rank, path in enumerate(loops + others):
        is_loop = rank < len(loops)
        body = [instruction for number in path for instruction in blocks[number].body]
        if not body or not (is_loop or keeps_padding or any(each.mnemonic not in _PADDING for each in body)):
            continue
        flags: tuple[str, ...] = ("branch_dropped",) if blocks[path[-1]].closing is not None else ()
        if any(blocks[number].closing is not None for number in path[:-1]):
            flags += ("one_path",)
        yield Piece(body[0].ip, _joined(body, code, address), is_loop, flags)
