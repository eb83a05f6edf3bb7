"""Cuts a stretch of machine code into loops and basic blocks."""

from collections.abc import Callable, Collection, Iterator, Sequence
from enum import IntEnum
from typing import NamedTuple

CALLS_FLAG = "makes_calls"


class Control(IntEnum):
    NEXT = 0  # includes system calls, which stay in their block so that timing rejects it
    PADDING = 1
    TRAP = 2
    CALL = 3
    CONDITIONAL = 4
    JUMP = 5  # or a return


class Located(NamedTuple):
    """An instruction at its address."""

    address: int
    end: int
    control: Control
    target: int | None  # of a direct jump
    refers_to: int | None  # the address of an operand relative to the instruction


class Piece(NamedTuple):
    """Straight-line code, with its branches taken out."""

    address: int
    code: bytes
    is_loop: bool
    flags: tuple[str, ...]
    branch: bytes = b""  # that closes a loop
    choices: tuple[int, ...] = ()  # the addresses of the conditional branches inside a loop
    closing: Located | None = None


class _Basic(NamedTuple):
    start: int
    body: list[Located]
    closing: Located | None = None  # the branch, call or trap that ends it
    target: int | None = None


def function_size(instructions: Sequence[Located], room: int) -> int:
    """A function at address 0 ends with the first return or jump that no earlier branch passes over."""
    furthest = 0
    for instruction in instructions:
        if instruction.target is not None and instruction.target < room:
            furthest = max(furthest, instruction.target)
        if instruction.control is Control.JUMP and furthest < instruction.end:
            return instruction.end
    return room


def without_data(instructions: list[Located], marked: Sequence[range]) -> list[Located]:
    """Leaves out literal pools and tables. An assembler also marks as data the instructions that were
    written with `.word`, but nothing loads those, and the code before them runs into them."""
    if not marked:
        return instructions
    inside: dict[int | None, range] = {address: stretch for stretch in marked for address in stretch}
    code = [each for each in instructions if each.address not in inside]
    targets = {each.target for each in code}
    unreached = {each.end for each in code if each.control is Control.JUMP} - targets
    data = {inside[at] for at in unreached | {each.refers_to for each in code} if at in inside}
    kept, before_data = [], False
    for each in reversed(instructions):
        # The zeros that align a pool are marked as code, and decode as traps.
        before_data = inside.get(each.address) in data or (before_data and each.control is Control.TRAP)
        if not before_data:
            kept.append(each)
    return kept[::-1]


def _basic_blocks(instructions: list[Located], is_function: bool) -> list[_Basic]:
    targets = {instruction.target for instruction in instructions}
    least_closing = Control.TRAP if is_function else Control.CALL
    blocks: list[_Basic] = []
    for each in instructions:
        if not blocks or blocks[-1].closing or each.address in targets:
            blocks.append(_Basic(each.address, []))
        if each.control >= least_closing:
            blocks[-1] = blocks[-1]._replace(closing=each, target=each.target)
        else:
            blocks[-1].body.append(each)
    return blocks


def _path(blocks: list[_Basic], numbers: dict[int | None, int], first: int, last: int) -> list[int] | None:
    """Follows a loop without taking a conditional branch. Returns None unless it is innermost, and the path
    reaches its last block."""
    path, following = [], first
    for number in range(first, last):
        closing, target = blocks[number].closing, numbers.get(blocks[number].target, -1)
        if first <= target <= number:
            return None
        if number < following:
            continue
        path.append(number)
        if closing is None or closing.control in (Control.CONDITIONAL, Control.CALL):
            following = number + 1
        elif number < target <= last:
            following = target
        else:
            return None
    return [*path, last]


def _chosen_path(
    blocks: list[_Basic], numbers: dict[int | None, int], usual: list[int], taken: Collection[int]
) -> list[int] | None:
    """Follows a loop through the branches in `taken`, which may lead to code far from it and back."""
    path, number = list[int](), usual[0]
    while 0 <= number < len(blocks) and number not in path:
        path.append(number)
        closing, target = blocks[number].closing, numbers.get(blocks[number].target, -1)
        falls = closing is None or closing.control in (Control.CONDITIONAL, Control.CALL)
        is_taken = closing is not None and (closing.address in taken or number == usual[-1])
        number = number + 1 if falls and not is_taken else target
    return path if number == usual[0] else None


def _loops(blocks: list[_Basic], taken: Collection[int]) -> list[list[int]]:
    numbers: dict[int | None, int] = {block.start: number for number, block in enumerate(blocks)}
    paths = [
        path
        for last, block in enumerate(blocks)
        if numbers.get(block.target, last + 1) <= last
        and (path := _path(blocks, numbers, numbers[block.target], last))
    ]
    return [_chosen_path(blocks, numbers, path, taken) or path for path in paths] if taken else paths


def _makes_calls(blocks: list[_Basic], path: list[int]) -> bool:
    return any((closing := blocks[number].closing) and closing.control is Control.CALL for number in path)


# Re-encodes a pc-relative instruction, given its address, its block's address and its new offset there.
Move = Callable[[bytes, int, int, int], bytes]


def joined(instructions: list[Located], code: bytes, address: int, move: Move) -> bytes:
    """Relative operands keep their distances from each other when code between them is left out."""
    result = bytearray()
    for instruction in instructions:
        encoding = code[instruction.address - address : instruction.end - address]
        if instruction.refers_to is not None:
            encoding = move(encoding, instruction.address, instructions[0].address, len(result))
        result += encoding
    return bytes(result)


def cut(
    code: bytes,
    address: int,
    instructions: list[Located],
    move: Move,
    *,
    is_function: bool,
    taken: Collection[int] = (),
) -> Iterator[Piece]:
    """Yields the loops, then the other blocks. It leaves out blocks that hold only a branch or padding.

    `taken` are the addresses of conditional branches that a loop's path takes.
    """
    blocks = _basic_blocks(instructions, is_function)
    loops = _loops(blocks, taken)
    # A loop's figure leaves out its calls, so the blocks between them keep figures of their own.
    in_loops = {number for path in loops if not _makes_calls(blocks, path) for number in path}
    others = [[number] for number in range(len(blocks)) if number not in in_loops]
    keeps_padding = len(blocks) == 1 and not is_function
    for rank, path in enumerate(loops + others):
        is_loop = rank < len(loops)
        body = [instruction for number in path for instruction in blocks[number].body]
        is_padding = all(each.control is Control.PADDING for each in body)
        if not body or (is_padding and not (is_loop or keeps_padding)):
            continue
        closing = blocks[path[-1]].closing
        inner = [each for number in path[:-1] if (each := blocks[number].closing)]
        flags = ("branch_dropped",) * bool(closing)
        flags += ("one_path",) * any(each.control is not Control.CALL for each in inner)
        flags += (CALLS_FLAG,) * (is_loop and _makes_calls(blocks, path))
        closes = closing and is_loop and closing.control is not Control.CALL
        branch = code[closing.address - address : closing.end - address] if closing and closes else b""
        forks = [each for each in [*inner, closing] if each and each.control is Control.CONDITIONAL]
        choices = tuple(each.address for each in forks if each is not closing or each.address in taken)
        yield Piece(
            body[0].address, joined(body, code, address, move), is_loop, flags, branch, choices, closing
        )
