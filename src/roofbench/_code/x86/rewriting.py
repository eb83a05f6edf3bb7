"""Stand-ins for x86-64 instructions, from which a block's variants are built."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import cycle
from typing import Any

import iced_x86 as iced
from iced_x86 import Code, EncodingKind, Instruction, Mnemonic, OpKind, Register

from roofbench._code.isa.interface import Decoded
from roofbench._code.isa.registers import members
from roofbench._code.isa.rewriting import Part
from roofbench._code.x86.instruction import WRITES, describe, general_register, info_of, memory_bytes
from roofbench._code.x86.registers import RAX, RCX, RDX, RSP
from roofbench._code.x86.units import explicit_registers, is_zeroing, operation_of
from roofbench._native import core

_RSI, _RDI = 6, 7
_LOADED, _STORED = Register.RSI, Register.RDI
# By class: the registers that are only read, and those that take results. cl and xmm0 are implicit sources.
_SOURCES = {"general": (RCX, _RSI, _RDI), "vector": (0, 1, 2), "mask": (1, 0), "mmx": (0, 1)}
_RESULTS = {
    "general": (3, 5, *range(8, 16), RAX, RDX),
    "vector": tuple(range(4, 16)),
    "mask": tuple(range(2, 8)),
    "mmx": tuple(range(2, 8)),
}
_FIRSTS = {
    "general": (Register.AL, Register.AX, Register.EAX, Register.RAX),
    "vector": (Register.XMM0, Register.YMM0, Register.ZMM0),
    "mask": (Register.K0,),
    "mmx": (Register.MM0,),
}
_FAMILIES = sorted(((first, kind) for kind, firsts in _FIRSTS.items() for first in firsts), reverse=True)
_KIND_NAMES = {value: name for name, value in vars(iced.OpCodeOperandKind).items() if isinstance(value, int)}
_REGISTER_FOR_MEMORY = {
    "R8": Register.AL,
    "R16": Register.AX,
    "R32": Register.EAX,
    "R64": Register.RAX,
    "MM": Register.MM0,
    "XMM": Register.XMM0,
    "YMM": Register.YMM0,
    "ZMM": Register.ZMM0,
    "K": Register.K0,
}
# A plain load and store of each size, and the first register of their family.
_GENERAL_TRANSFERS = {
    1: (Code.MOVZX_R32_RM8, Register.EAX, Code.MOV_RM8_R8, Register.AL),
    2: (Code.MOVZX_R32_RM16, Register.EAX, Code.MOV_RM16_R16, Register.AX),
    4: (Code.MOV_R32_RM32, Register.EAX, Code.MOV_RM32_R32, Register.EAX),
    8: (Code.MOV_R64_RM64, Register.RAX, Code.MOV_RM64_R64, Register.RAX),
}
_LEGACY_TRANSFERS = {
    4: (Code.MOVSS_XMM_XMMM32, Register.XMM0, Code.MOVSS_XMMM32_XMM, Register.XMM0),
    8: (Code.MOVSD_XMM_XMMM64, Register.XMM0, Code.MOVSD_XMMM64_XMM, Register.XMM0),
    16: (Code.MOVUPS_XMM_XMMM128, Register.XMM0, Code.MOVUPS_XMMM128_XMM, Register.XMM0),
}
_VEX_TRANSFERS = {
    4: (Code.VEX_VMOVSS_XMM_M32, Register.XMM0, Code.VEX_VMOVSS_M32_XMM, Register.XMM0),
    8: (Code.VEX_VMOVSD_XMM_M64, Register.XMM0, Code.VEX_VMOVSD_M64_XMM, Register.XMM0),
    16: (Code.VEX_VMOVUPS_XMM_XMMM128, Register.XMM0, Code.VEX_VMOVUPS_XMMM128_XMM, Register.XMM0),
    32: (Code.VEX_VMOVUPS_YMM_YMMM256, Register.YMM0, Code.VEX_VMOVUPS_YMMM256_YMM, Register.YMM0),
    64: (Code.EVEX_VMOVUPS_ZMM_K1Z_ZMMM512, Register.ZMM0, Code.EVEX_VMOVUPS_ZMMM512_K1Z_ZMM, Register.ZMM0),
}
# Loads and stores each get half a page, so that none is mistaken for another by its low address bits.
_AREA_BYTES, _ARRAY_SPACING = 2048, 9 * 64
_SMALL_OFFSET = 64
_IGNORED_PREFIX = b"\x2e"


def _encoded(instruction: Instruction) -> bytes:
    encoder = iced.Encoder(64)
    encoder.encode(instruction, instruction.ip)
    return encoder.take_buffer()


def _pair(code: Any, target: Any, source: Any) -> bytes:
    return _encoded(Instruction.create_reg_reg(code, target, source))


def _family(register: int) -> tuple[int, str]:
    return next(family for family in _FAMILIES if family[0] <= register)


def _member(first: int, number: int) -> Any:
    """The decoder puts ah, ch, dh and bh among the low bytes."""
    return first + number + 4 * (first == Register.AL and number >= 4)


def _uses_vectors(instruction: Instruction) -> bool:
    return any(Register.XMM0 <= each <= Register.ZMM31 for each in explicit_registers(instruction).values())


def _operand_kind(instruction: Instruction, at: int) -> str:
    return _KIND_NAMES[instruction.op_code().op_kind(at)]


def _implicit_results(instruction: Instruction) -> set[int]:
    """The general registers that it must write, as `mul` does rax and rdx."""
    named = {
        general_register(register)
        for at, register in explicit_registers(instruction).items()
        if "_" in _operand_kind(instruction, at)
    }
    used = info_of(instruction).used_registers()
    written = {general_register(each.register) for each in used if each.access in WRITES} & {RAX, RDX}
    is_wide = instruction.op_count == 1 and instruction.mnemonic in (Mnemonic.MUL, Mnemonic.IMUL)
    return written if is_wide or instruction.mnemonic in (Mnemonic.DIV, Mnemonic.IDIV) else written - named


class BlockRewriter:
    def __init__(self, decoded: Decoded[Instruction]) -> None:
        self._code, self._instructions, self._block = decoded.code, decoded.instructions, decoded.block
        self.operations = list(map(operation_of, self._instructions))
        self._changing = set().union(*(operation.writes for operation in self.operations))
        self._is_vex = any(
            each.encoding != EncodingKind.LEGACY and _uses_vectors(each) for each in self._instructions
        )

    def independent(self, wanted: Sequence[tuple[int, Part]], copies: int) -> bytes:
        computing = [self._instructions[number] for number, parts in wanted if Part.OPERATION in parts]
        reserved = {RAX, RDX} if any(map(self._needs_reset, computing)) else set()
        pools = _RESULTS | {"general": tuple(each for each in _RESULTS["general"] if each not in reserved)}
        results = {kind: cycle(pool) for kind, pool in pools.items()}
        arrays: dict[tuple[int, int], int] = {}
        return b"".join(
            self._independent(number, parts, results, self._displacement(number, parts, copy, arrays))
            for copy in range(copies)
            for number, parts in wanted
        )

    def filler(self, number: int, busy: Collection[int]) -> bytes:
        """Some cores merge nops, so other instructions become moves, which renaming alone carries out."""
        own = self._instructions[number]
        if own.mnemonic == Mnemonic.NOP:
            return self._encoding(own)
        free = [each for each in range(16) if each != RSP and Register.RAX + each not in busy]
        moves = [b"\x90"]
        if len(free) >= 2:
            moves.append(_pair(Code.MOV_R32_RM32, Register.EAX + free[0], Register.EAX + free[1]))
        if _uses_vectors(own):
            moves.append(self._vector_move(1, 0))
        return [move for move in moves if len(move) <= len(own)][-1].rjust(len(own), _IGNORED_PREFIX)

    def move(self, number: int, target: int, sources: Sequence[int]) -> bytes | None:
        if Register.RAX <= target <= Register.R15:
            general = [each for each in sources if Register.RAX <= each <= Register.R15]
            low = _member(Register.EAX, target - Register.RAX)
            if target == Register.RSP:
                return b""
            if not general and target - Register.RAX in members(self._block.zeroed):
                return _pair(Code.XOR_R32_RM32, low, low)
            if not general and target - Register.RAX in members(self._block.roles.offsets):
                return _encoded(Instruction.create_reg_u32(Code.MOV_R32_IMM32, low, _SMALL_OFFSET))
            return _pair(Code.MOV_R64_RM64, target, general[0] if general else Register.RSP)
        if Register.ZMM0 <= target <= Register.ZMM31:
            constants = [each for each in range(Register.ZMM0, Register.ZMM16) if each not in self._changing]
            vectors = [each for each in [*sources, *constants] if Register.ZMM0 <= each <= Register.ZMM31]
            if vectors:
                return self._vector_move(target - Register.ZMM0, vectors[0] - Register.ZMM0)
            if target < Register.ZMM16:
                low = _member(Register.XMM0, target - Register.ZMM0)
                if self._is_vex:
                    return _encoded(
                        Instruction.create_reg_reg_reg(Code.VEX_VXORPS_XMM_XMM_XMMM128, low, low, low)
                    )
                return _pair(Code.XORPS_XMM_XMMM128, low, low)
        return None

    def _encoding(self, own: Instruction) -> bytes:
        return self._code[own.ip : own.next_ip]

    def _vector_move(self, target: int, source: int) -> bytes:
        if max(target, source) >= 16 or self._block.vector_bytes == 64:
            code, first = Code.EVEX_VMOVAPS_ZMM_K1Z_ZMMM512, Register.ZMM0
        elif self._block.vector_bytes == 32:
            code, first = Code.VEX_VMOVAPS_YMM_YMMM256, Register.YMM0
        else:
            code = Code.VEX_VMOVAPS_XMM_XMMM128 if self._is_vex else Code.MOVAPS_XMM_XMMM128
            first = Register.XMM0
        return _pair(code, first + target, first + source)

    @staticmethod
    def _needs_reset(instruction: Instruction) -> bool:
        return bool(_implicit_results(instruction) or instruction.rflags_read & instruction.rflags_modified)

    def _displacement(self, number: int, parts: Part, copy: int, arrays: dict[tuple[int, int], int]) -> int:
        """An access whose address changes in the block walks on here too, and so crosses as many lines."""
        if not parts & (Part.LOAD | Part.STORE):
            return 0
        instruction = self._instructions[number]
        (memory,) = info_of(instruction).used_memory()
        size = memory_bytes(memory.memory_size) or 1
        rank = arrays.setdefault((memory.base, memory.index), len(arrays))
        walks = self.operations[number].addressing & self._changing or Part.LOAD | Part.STORE in parts
        offset = 0 if instruction.is_ip_rel_memory_operand else memory.displacement
        if any(each.kind & core.ACCESS_ALIGNED for each in describe(self._encoding(instruction)).operands):
            offset -= offset % size
        return (offset + rank * _ARRAY_SPACING + (copy * size if walks else 0)) % _AREA_BYTES

    def _independent(
        self, number: int, parts: Part, results: Mapping[str, Iterator[int]], displacement: int
    ) -> bytes:
        own = self._instructions[number]
        accesses = parts & (Part.LOAD | Part.STORE)
        if accesses and Part.OPERATION not in parts:
            return b"".join(self._transfer(own, part, results, displacement) for part in accesses)
        if own.mnemonic == Mnemonic.NOP or (not own.op_count and not self._needs_reset(own)):
            return self._encoding(own)
        new, explicit = own.copy(), explicit_registers(own)
        for at in range(own.op_count):
            if own.op_kind(at) != OpKind.MEMORY:
                continue
            stand_in = _REGISTER_FOR_MEMORY.get(_operand_kind(own, at).partition("_")[0])
            if own.mnemonic == Mnemonic.LEA:
                _rename_sum(new)
            elif accesses or stand_in is None:
                _point(new, _STORED if Part.STORE in self.operations[number].parts else _LOADED, displacement)
            else:
                new.set_op_kind(at, OpKind.REGISTER)
                new.is_broadcast, new.segment_prefix, explicit[at] = False, Register.NONE, stand_in
        info, sources = info_of(own), {kind: cycle(pool) for kind, pool in _SOURCES.items()}
        for at, register in explicit.items():
            first, kind = _family(register)
            if "_" in _operand_kind(own, at):
                pool = results if info.op_access(at) in WRITES else sources
                new.set_op_register(at, _member(first, next(pool[kind])))
        if is_zeroing(own):
            for at in explicit:
                new.set_op_register(at, new.op0_register)
        if own.op_mask:
            new.op_mask = Register.K1
        return self._resets(own) + _encoded(new)

    def _resets(self, own: Instruction) -> bytes:
        """Cuts the chains through implicit registers and through the carry flag."""
        implicit, reads = _implicit_results(own), describe(self._encoding(own)).reads
        resets = b""
        if RAX in implicit and reads >> RAX & 1:
            resets += _pair(Code.MOV_R32_RM32, Register.EAX, Register.EDI)
        if (RDX in implicit and reads >> RDX & 1) or own.rflags_read & own.rflags_modified:
            resets += _pair(Code.XOR_R32_RM32, Register.EDX, Register.EDX)
        return resets

    def _transfer(
        self, own: Instruction, part: Part, results: Mapping[str, Iterator[int]], displacement: int
    ) -> bytes:
        size = memory_bytes(info_of(own).used_memory()[0].memory_size)
        vectors = _VEX_TRANSFERS if self._is_vex else _LEGACY_TRANSFERS
        if _uses_vectors(own) and size in vectors:
            kind, (load, loaded, store, stored) = "vector", vectors[size]
        else:
            kind, (load, loaded, store, stored) = (
                "general",
                _GENERAL_TRANSFERS.get(size, _GENERAL_TRANSFERS[8]),
            )
        if part is Part.LOAD:
            memory = iced.MemoryOperand(_LOADED, displ=displacement, displ_size=1)
            return _encoded(Instruction.create_reg_mem(load, _member(loaded, next(results[kind])), memory))
        memory = iced.MemoryOperand(_STORED, displ=displacement, displ_size=1)
        return _encoded(Instruction.create_mem_reg(store, memory, _member(stored, _SOURCES[kind][0])))


def _point(instruction: Instruction, base: Any, displacement: int) -> None:
    instruction.memory_base, instruction.memory_index = base, Register.NONE
    instruction.memory_index_scale, instruction.segment_prefix = 1, Register.NONE
    instruction.memory_displacement, instruction.memory_displ_size = displacement, 1


def _rename_sum(lea: Instruction) -> None:
    """It keeps its shape, since a sum of three parts is slower on many cores."""
    if lea.memory_base and not lea.is_ip_rel_memory_operand:
        lea.memory_base = _member(_family(lea.memory_base)[0], RCX)
    if lea.memory_index:
        lea.memory_index = _member(_family(lea.memory_index)[0], RCX)
