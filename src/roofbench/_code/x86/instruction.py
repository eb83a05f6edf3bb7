"""Describes one x86-64 instruction."""

import re
from functools import cache, lru_cache
from typing import Any

import iced_x86 as iced
from iced_x86 import (
    CodeSize,
    EncodingKind,
    FlowControl,
    MemorySize,
    Mnemonic,
    OpAccess,
    OpKind,
    Register,
    RflagsBits,
)

from roofbench._code.isa.block import LEAST_MULTIPLY_LATENCY
from roofbench._code.isa.instruction import BRANCH, SYSTEM_CALL, Flow, Instruction, Operand
from roofbench._code.isa.registers import NO_REGISTER
from roofbench._code.x86.registers import RAX, RCX, RDX, RSP
from roofbench._native import core


def _mnemonics(names: str) -> frozenset[int]:
    return frozenset(getattr(Mnemonic, name) for name in names.upper().split())


_SYSTEM_CALLS = _mnemonics("syscall sysenter vmcall vmmcall vmgexit vmfunc enclu senduipi")
_ADDITIVE = _mnemonics("mov add sub adc sbb inc dec lea and or xor xchg xadd pop leave")
_UNTRACEABLE = _mnemonics("wrfsbase lfs clzero enter movdir64b enqcmd")
_BIT_TESTS = _mnemonics("bt bts btr btc")
_SETS_CONTROL = _mnemonics("ldmxcsr vldmxcsr fldcw fldenv wrpkru")
_DIVISIONS = _mnemonics("div idiv")
_CLEARS_UPPER_HALVES = _mnemonics("vzeroupper vzeroall")
_LEAST_LATENCIES: dict[int, int] = {Mnemonic.IMUL: LEAST_MULTIPLY_LATENCY, Mnemonic.MOV: 0}
_LEAST_LATENCIES |= dict.fromkeys(_mnemonics("add sub xor"), 1)
_CONTROL_FLAGS = RflagsBits.DF | RflagsBits.AC
READS = {OpAccess.READ, OpAccess.COND_READ, OpAccess.READ_WRITE, OpAccess.READ_COND_WRITE}
WRITES = {OpAccess.WRITE, OpAccess.COND_WRITE, OpAccess.READ_WRITE, OpAccess.READ_COND_WRITE}
_FLOAT_ARITHMETIC = re.compile(
    r"V?(?!MOV|X?OR|AND|SHUF|UNPCK|BLEND|PERM|BROADCAST|EXTRACT|INSERT|P)\w*[PS]([SD])"
)
_UNALIGNED_SSE, _ALIGNED_AVX = re.compile(r"MOVU|MOVDQU|LDDQU|PCMP[EI]STR"), re.compile(r"VMOV(A|DQA|NT)")
MNEMONIC_NAMES = {value: name for name, value in vars(Mnemonic).items() if isinstance(value, int)}
info_of = iced.InstructionInfoFactory().info
memory_bytes = cache(iced.MemorySizeExt.size)


@cache
def _mnemonic_traits(mnemonic: int) -> int:
    name = MNEMONIC_NAMES[mnemonic]
    traits = core.TRAIT_UNTRACEABLE | core.TRAIT_STORES if mnemonic in _UNTRACEABLE else 0
    if mnemonic in _SETS_CONTROL:
        traits |= core.TRAIT_SETS_CONTROL
    if name.startswith("F"):
        return traits | core.TRAIT_X87
    # A conversion's operands have the type that comes first in its name.
    arithmetic = _FLOAT_ARITHMETIC.fullmatch(name.partition("2")[0] if "CVT" in name else name)
    if arithmetic:
        traits |= core.TRAIT_SINGLE if arithmetic[1] == "S" else core.TRAIT_DOUBLE
    return traits


@cache
def general_register(register: Any) -> int:
    """Returns the number of the general register that this one is part of."""
    full: int = iced.RegisterExt.full_register(register)
    return full - Register.RAX if Register.RAX <= full <= Register.R15 else NO_REGISTER


def _refusal(instruction: iced.Instruction) -> str:
    mnemonic = instruction.mnemonic
    if mnemonic in _SYSTEM_CALLS or (mnemonic == Mnemonic.INT and instruction.immediate8 == 0x80):
        return SYSTEM_CALL
    falls_through = FlowControl.NEXT, FlowControl.EXCEPTION, FlowControl.INTERRUPT
    return "" if instruction.flow_control in falls_through else BRANCH


def _needs_alignment(instruction: iced.Instruction, size: int) -> bool:
    name = MNEMONIC_NAMES[instruction.mnemonic]
    if instruction.encoding == EncodingKind.LEGACY:
        return size == 16 and not _UNALIGNED_SSE.match(name)
    return bool(_ALIGNED_AVX.match(name))


def _operand(instruction: iced.Instruction, used: iced.UsedMemory) -> Operand:
    access, displacement = used.access, used.displacement_i64
    kind = (access in READS) * core.ACCESS_READ | (access in WRITES) * core.ACCESS_WRITE
    if used.segment == Register.FS:
        kind |= core.ACCESS_THREAD_BASE
    if used.address_size == CodeSize.CODE32:
        kind |= core.ACCESS_32_BIT
    size = memory_bytes(used.memory_size) or 1
    if size >= 16 and _needs_alignment(instruction, size):
        kind |= core.ACCESS_ALIGNED
    return Operand(
        general_register(used.base), general_register(used.index), used.scale, displacement, size, kind
    )


def _prefetched(instruction: iced.Instruction) -> Operand:
    displacement = (instruction.memory_displacement + 2**63) % 2**64 - 2**63
    base, index = general_register(instruction.memory_base), general_register(instruction.memory_index)
    return Operand(base, index, instruction.memory_index_scale, displacement, 1, 0)


def _is_untraceable(instruction: iced.Instruction, used: iced.UsedMemory) -> bool:
    return (
        used.memory_size in (MemorySize.UNKNOWN, MemorySize.TILE, MemorySize.XSAVE, MemorySize.XSAVE64)
        or used.vsib_size != 0
        or used.index == Register.AL
        or (instruction.mnemonic in _BIT_TESTS and instruction.op1_kind == OpKind.REGISTER)
    )


def _value_flow(
    instruction: iced.Instruction, reads: int, writes: int, operands: list[Operand]
) -> tuple[Flow, int, int, int]:
    """Returns the kind of flow, and its sources, scaled sources and targets."""
    mnemonic = instruction.mnemonic
    if instruction.is_stack_instruction and mnemonic != Mnemonic.LEAVE:
        reads, writes = 0, writes & ~(1 << RSP)
    if not writes or instruction.is_string_instruction:
        return Flow.NONE, 0, 0, 0
    for operand in operands:
        for register in (operand.base, operand.index_register):
            if register != NO_REGISTER:
                reads &= ~(1 << register)
    is_wide = Register.RAX <= instruction.op0_register <= Register.R15
    if operands and mnemonic != Mnemonic.MOV and not instruction.is_stack_instruction:
        reads |= writes
    if not (is_wide and (mnemonic in _ADDITIVE or MNEMONIC_NAMES[mnemonic].startswith("CMOV"))):
        return Flow.SCALED, 0, reads, writes
    scaled = 0
    if mnemonic == Mnemonic.LEA and instruction.memory_index_scale > 1 and instruction.memory_index:
        scaled = 1 << general_register(instruction.memory_index)
    elif mnemonic == Mnemonic.SUB and instruction.op1_kind == OpKind.REGISTER:
        scaled = reads & ~writes
    return Flow.ADDITIVE, reads & ~scaled, scaled, writes


def _least_latency(instruction: iced.Instruction) -> int | None:
    """Cores fold immediates, rename memory and merge narrow registers, so only whole registers count."""
    latency = _LEAST_LATENCIES.get(instruction.mnemonic)
    if latency is None or instruction.op_count < 2:
        return None
    return latency if min(instruction.op0_register, instruction.op1_register) >= Register.EAX else None


@lru_cache(maxsize=32768)
def describe(encoding: bytes) -> Instruction:
    """`encoding` is one valid instruction, and is decoded as if at address 0."""
    decoder = iced.Decoder(64, encoding)
    instruction = decoder.decode()
    info = info_of(instruction)
    mnemonic = instruction.mnemonic
    traits = _mnemonic_traits(mnemonic)
    reads = writes = vectors = vector_bytes = 0

    for used in info.used_registers():
        register, access = used.register, used.access
        if register <= Register.R15:
            bit = 1 << general_register(register)
            if access in WRITES:
                writes |= bit
            # A narrow or conditional write keeps the rest of the old value.
            if access != OpAccess.WRITE or register < Register.EAX:
                reads |= bit
        elif Register.XMM0 <= register <= Register.ZMM31:
            width, number = divmod(register - Register.XMM0, 32)
            vectors |= 1 << number
            # The decoder reports a VEX write as a write of the whole zmm register.
            vector_bytes = max(vector_bytes, 16 if access in WRITES else 16 << width)
        elif Register.K0 <= register <= Register.K7:
            traits |= core.TRAIT_MASKS
        elif Register.TMM0 <= register <= Register.TMM7:
            traits |= core.TRAIT_TILES
        elif Register.MM0 <= register <= Register.MM7:
            traits |= core.TRAIT_MMX
        elif register == Register.FS and access in WRITES:
            traits |= core.TRAIT_UNTRACEABLE
    if Register.YMM0 <= instruction.op0_register <= Register.ZMM31:
        vector_bytes = max(vector_bytes, 32 if instruction.op0_register < Register.ZMM0 else 64)
    if mnemonic in _CLEARS_UPPER_HALVES:
        vectors = 0

    operands = []
    for memory in info.used_memory():
        operands.append(_operand(instruction, memory))
        traits |= core.TRAIT_STORES if operands[-1].kind & core.ACCESS_WRITE else 0
        traits |= core.TRAIT_UNTRACEABLE if _is_untraceable(instruction, memory) else 0
    if not operands and instruction.op0_kind == OpKind.MEMORY and "PREFETCH" in MNEMONIC_NAMES[mnemonic]:
        operands.append(_prefetched(instruction))
    if instruction.rflags_modified & _CONTROL_FLAGS or instruction.is_save_restore_instruction:
        traits |= core.TRAIT_SETS_CONTROL

    is_relative = instruction.is_ip_rel_memory_operand
    has_repeat_prefix = instruction.has_rep_prefix or instruction.has_repne_prefix
    repeats = instruction.is_string_instruction and has_repeat_prefix
    divides = mnemonic in _DIVISIONS
    return Instruction(
        reads,
        writes,
        tuple(operands),
        *_value_flow(instruction, reads, writes, operands),
        1 << RCX if repeats else reads & (1 << RAX | 1 << RDX) if divides else 0,
        1 << RCX if repeats else 0,
        1 << RDX if divides else 0,
        vectors,
        vector_bytes,
        traits,
        instruction.fpu_stack_increment_info().increment if traits & core.TRAIT_X87 else 0,
        decoder.get_constant_offsets(instruction).displacement_offset if is_relative else 0,
        _refusal(instruction),
        divides,
        _least_latency(instruction),
    )
