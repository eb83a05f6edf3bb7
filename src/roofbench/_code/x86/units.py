"""Which kind of unit runs an x86-64 instruction."""

import re
from collections.abc import Callable

import iced_x86 as iced
from iced_x86 import OpKind, Register

from roofbench._code.isa.instruction import by_mnemonic
from roofbench._code.isa.rewriting import Operation, Part, Unit
from roofbench._code.x86.chains import step_of
from roofbench._code.x86.instruction import MNEMONIC_NAMES, READS, WRITES, info_of

_MOVES = re.compile(r"V?MOV(NT)?([AU]?P[SD]|DQ[AU]?\d*)|MOV(NTI)?|KMOV[BWDQ]")
# With a memory operand, these need nothing but a load or a store.
_TRANSFERS = re.compile(
    r"V?MOV([DQ]|S[SDH]|DDUP|S[HL]DUP)|MOV[SZ]XD?|VP?BROADCAST([DQ]|S[SD]|[FI]\w+)|V?LDDQU"
)
_IDLE = re.compile(r"NOP|RESERVEDNOP|ENDBR64|VZEROUPPER")
_ZEROING = re.compile(r"XOR|SUB|V?P?XOR(P[SD]|[DQ])?|V?PSUB[BWDQ]")
_GENERAL = (
    r"AD[CD]X?|ADOX|SUB|SBB|INC|DEC|NEG|NOT|ANDN?|X?OR|CMP|TEST|LEA|S[AH][LR][DX]?|R[OC][LR]X?|BSWAP|MOVBE"
    r"|(CMOV|SET)[A-Z]{1,3}|BT[CRS]?|BS[FR]|(POP|[LT]Z)CNT|BLS\w+|BZHI|BEXTR|PDEP|PEXT|CRC32|MOV([SZ]XD?)?"
    r"|CBW|CWDE?|CDQE?|CQO"
)
_unit_by_name: Callable[[str], Unit | None] = by_mnemonic(
    {
        r"V?(DIV|SQRT)[PS][SDH]|I?DIV|FI?DIVR?P?|FSQRT": Unit.DIVIDE,
        r"I?MULX?": Unit.MULTIPLY,
        _GENERAL: Unit.INTEGER,
        r"V?P?(SHUF|UNPCK|PERM|ALIGN|BROADCAST|INS|EXTR|COMPRESS|EXPAND)\w*|V?PACK\w+|V?PMOV(?!MSK)\w+"
        r"|V?PS[LR]LDQ|V?MOV([HL]P[SD]|HLPS|LHPS|DDUP|S[HL]DUP)": Unit.SHUFFLE,
        r"F(?!X?SAVE|X?RSTOR|LD|N?ST|XCH)\w+": Unit.FLOATING_POINT,
    },
    None,
)
_TIED = re.compile(r"F\w+|V?PCMP[EI]STR\w+|V?MASKMOV(Q|DQU)|V4F\w+|VP4\w+|VP2\w+|VZEROALL|PREFETCH\w*")


def explicit_registers(instruction: iced.Instruction) -> dict[int, int]:
    """By the operand's position."""
    operands = range(instruction.op_count)
    return {at: instruction.op_register(at) for at in operands if instruction.op_kind(at) == OpKind.REGISTER}


def is_zeroing(instruction: iced.Instruction) -> bool:
    registers = list(explicit_registers(instruction).values())
    has_twins = len(registers) == instruction.op_count >= 2 and registers[-1] == registers[-2] >= Register.EAX
    return has_twins and bool(_ZEROING.fullmatch(MNEMONIC_NAMES[instruction.mnemonic]))


def _needs_no_unit(instruction: iced.Instruction, name: str, has_memory: bool) -> bool:
    if _IDLE.fullmatch(name) or is_zeroing(instruction) or name in ("PUSH", "POP"):
        return True
    if has_memory:
        return bool(_MOVES.fullmatch(name) or _TRANSFERS.fullmatch(name))
    is_copy = instruction.op1_kind == OpKind.REGISTER and not instruction.op_mask
    return is_copy and instruction.op0_register >= Register.EAX and bool(_MOVES.fullmatch(name))


def operation_of(instruction: iced.Instruction) -> Operation:
    name, memory = MNEMONIC_NAMES[instruction.mnemonic], info_of(instruction).used_memory()
    registers = explicit_registers(instruction).values()
    has_vectors = any(Register.XMM0 <= each <= Register.MM7 for each in registers)
    is_free = _needs_no_unit(instruction, name, bool(memory))
    unit = None if is_free else _unit_by_name(name) or (Unit.FLOATING_POINT if has_vectors else None)
    if instruction.is_vsib:
        unit = None
    parts = Part(0) if memory and unit is None else Part.OPERATION
    for operand in memory:
        parts |= Part.LOAD if operand.access in READS else Part(0)
        parts |= Part.STORE if operand.access in WRITES else Part(0)
    is_tied = (
        instruction.has_lock_prefix
        or len(memory) > 1
        or _TIED.fullmatch(name)
        or any(Register.EIP <= each < Register.XMM0 or each > Register.MM7 for each in registers)
    )
    is_renamable = (is_free or unit is not None) and not is_tied
    return Operation([step_of(instruction)], unit, parts, is_renamable, bool(instruction.rflags_modified))
