"""Which registers an instruction reads and writes, and which memory."""

import re
from functools import lru_cache
from typing import NamedTuple

from roofbench._code.aarch64 import scalable
from roofbench._code.aarch64.registers import FIRST_PREDICATE, FIRST_VECTOR, FLAGS, LINK, SP
from roofbench._code.aarch64.statement import Memory, Register, Statement
from roofbench._code.isa.registers import NO_REGISTER

PRODUCT_SUMS = re.compile(r"[su]?m(add|sub)l?")
_NO_RESULT = re.compile(
    r"cmpp?|cmn|tst|ccm[pn]|fcc?mpe?|rmif|setf\d+|cterm..|ptest|wrffr|msr|sys|[di]c|at|tlbi|wf[ei]t|cfp|cpp|dvp"
    r"|[ct]bn?z|bl?r(a[ab]z?)?|ret"
)
_KEEPS_OLD_RESULT = re.compile(
    r"movk|bf(i|c|m|xil)|(pac|aut)[id]z?[ab]|xpac[id]|([su]q)?(inc|dec)[bhwdp]|insr|[su]clamp"
    r"|(b?f|[su]|sqr?d)?c?ml[as]\w*|\w*(dot|mmla)|[su]r?sra|[su]aba\w*|[su]adalp|(su|us)qadd|s[lr]i|tbx|bsl|bi[tf]"
    r"|aes[ed]|sha1[cmp]|sha\d+(h2|su[01])|sha(256|512)h|sm3(tt|part)\w+|sm4e"
    r"|(?!trn|hint|\w*cnt)\w+n[2t]|(ad|sb)cl[bt]|eor(bt|tb)"
)
_SETS_FLAGS = re.compile(
    r"(ad[cd]|subp?|sbc|neg|ngc|n?and|bic|eor|orr|orn|nor|mov|not|ptrue|rdffr|brk\w+)s|cmp\w*|cmn|tst|ccm[pn]"
    r"|fcc?mpe?|rmif|setf\d+|cterm..|ptest|while\w+|n?match|pfirst|pnext|cfinv|(ax|xa)flag|fjcvtzs"
)
_READS_FLAGS = re.compile(
    r"(adc|sbc|ngc)s?|f?csel|cs(inc|inv|neg|etm?)|c(inc|inv|neg)|ccm[pn]|fccmpe?|rmif|setf\d+|cterm..|cfinv|(ax|xa)flag"
)
_SIGNS_LINK = re.compile(r"(pac|aut)i[ab](sp|z)|xpaclri")
_SIGNS_X17 = re.compile(r"(pac|aut)i[ab]1716")
_CHECK_FEATURES = 40  # the hint that writes x16

_ATOMIC = r"(add|clr|eor|set|[su]m(?:ax|in))a?l?[bh]?"
_EXCHANGES, _UPDATES = re.compile(rf"ld{_ATOMIC}|swp\w*"), re.compile(rf"st{_ATOMIC}")
_GIVES_STATUS = re.compile(r"stl?x[rp][bh]?|st64bv0?")
_TAGS = re.compile(r"ldgm?|stz?2?gm?")
_BULK = re.compile(r"cpyf?[pme]\w*|setg?[pme]t?n?")
_SVE_TRANSFER = re.compile(r"(?:ld|st)(?:ff|nf|nt)?[1-4](r[qo]?)?s?([bhwdq])")
_ELEMENT_BYTES = {"b": 1, "h": 2, "w": 4, "d": 8, "q": 16}
_REPLICATED_BYTES = {"rq": 16, "ro": 32}
_LARGE_TRANSFER_REGISTERS = 8  # of ld64b and st64b


class Transfer(NamedTuple):
    """The memory traffic of one register."""

    register: int
    size: int | None  # None if it is unknown
    is_load: bool
    is_store: bool


class Effects(NamedTuple):
    """The sets leave out the registers of the address, and the base register's update."""

    reads: frozenset[int]
    writes: frozenset[int]
    memory: Memory | None = None
    transfers: tuple[Transfer, ...] = ()  # in the order of their addresses; none for a prefetch
    is_traceable: bool = True  # the address and the transfers say which bytes it touches


def is_bulk(statement: Statement) -> bool:
    """A bulk instruction copies or sets any number of bytes."""
    return bool(_BULK.fullmatch(statement.mnemonic))


def _numbers(registers: tuple[Register, ...]) -> frozenset[int]:
    return frozenset(register.number for register in registers) - {NO_REGISTER}


def _transfer_bytes(statement: Statement, register: Register) -> int | None:
    mnemonic, length = statement.mnemonic, scalable.vector_length()
    if sve := _SVE_TRANSFER.fullmatch(mnemonic):
        element = _ELEMENT_BYTES[sve[2]]
        if sve[1]:
            return _REPLICATED_BYTES.get(sve[1], element)
        return length and length // register.element * element
    if not register.size:
        return length and (length if register.is_vector else length // 8)
    if register.is_general:
        is_narrow = mnemonic[-1] in "bhw" and not mnemonic.startswith(("ldraa", "ldrab", "ld64", "st64"))
        return _ELEMENT_BYTES[mnemonic[-1]] if is_narrow else register.size
    return register.element if mnemonic[-2].isdigit() and mnemonic[-1] == "r" else register.size


def _memory_effects(statement: Statement, memory: Memory) -> Effects:
    mnemonic, registers = statement.mnemonic, statement.registers
    governs = len(registers) > 1 and registers[-1].number >= FIRST_PREDICATE
    data, read = (registers[:-1], registers[-1:]) if governs else (registers, ())
    is_traceable = max(memory.base, memory.index_register) < FIRST_VECTOR
    if mnemonic.startswith("prf"):
        return Effects(_numbers(registers), frozenset(), memory if is_traceable else None)
    if _TAGS.fullmatch(mnemonic):
        is_load = mnemonic.startswith("ld")
        tags = Transfer(NO_REGISTER, None, is_load, not is_load)
        return Effects(_numbers(registers), _numbers(registers * is_load), memory, (tags,), False)

    written: tuple[Register, ...] = ()
    if _GIVES_STATUS.fullmatch(mnemonic):
        written, data = data[:1], data[1:]
    if "64b" in mnemonic:
        data = tuple(Register(data[0].number + step, 8, 8) for step in range(_LARGE_TRANSFER_REGISTERS))
    is_load = is_store = True
    if mnemonic.startswith("cas"):
        read, data = data, data[: len(data) // 2]
        written = data
    elif _EXCHANGES.fullmatch(mnemonic):
        read, data = data[:1], data[1:]
        written = data
    elif _UPDATES.fullmatch(mnemonic):
        read = data
    elif mnemonic.startswith("ld"):
        is_store, written = False, data
        read += data * data[0].is_lane
    else:
        is_load = False
        read += data
    transfers = tuple(
        Transfer(each.number, _transfer_bytes(statement, each), is_load, is_store) for each in data
    )
    return Effects(_numbers(read), _numbers(written), memory, transfers, is_traceable)


def _implicit_registers(statement: Statement) -> tuple[set[int], set[int]]:
    mnemonic = statement.mnemonic
    if _SIGNS_LINK.fullmatch(mnemonic):
        return {LINK, SP} if mnemonic.endswith("sp") else {LINK}, {LINK}
    if _SIGNS_X17.fullmatch(mnemonic):
        return {16, 17}, {17}
    if mnemonic == "hint" and statement.immediate == _CHECK_FEATURES:
        return {16}, {16}
    moves_flags = "nzcv" in statement.operands
    reads_flags = _READS_FLAGS.fullmatch(mnemonic) or (moves_flags and mnemonic == "mrs")
    sets_flags = _SETS_FLAGS.fullmatch(mnemonic) or (moves_flags and mnemonic == "msr")
    return {FLAGS} if reads_flags else set(), {FLAGS} if sets_flags else set()


def _keeps_old_result(statement: Statement) -> bool:
    result, *sources = statement.registers
    changes_bits = statement.mnemonic in ("orr", "bic") and result.is_vector and not sources
    is_partial = result.is_lane or "/m" in statement.operands or changes_bits
    return is_partial or bool(_KEEPS_OLD_RESULT.fullmatch(statement.mnemonic))


@lru_cache(maxsize=32768)
def effects_of(statement: Statement) -> Effects:
    """The first register is the result and the others are sources, unless a pattern above matches."""
    mnemonic, registers = statement.mnemonic, statement.registers
    if statement.uses_matrix:
        unknown = (Transfer(NO_REGISTER, None, True, True),) if statement.memory else ()
        return Effects(_numbers(registers), frozenset(), statement.memory, unknown, False)
    if statement.memory:
        return _memory_effects(statement, statement.memory)
    if statement.distance is not None and mnemonic.startswith(("ldr", "prfm")):
        return _memory_effects(statement, Memory(NO_REGISTER))
    if is_bulk(statement):
        copies = mnemonic.startswith("cpy")
        changed = _numbers(registers if copies else registers[:2]) | {FLAGS}
        unknown = (Transfer(NO_REGISTER, None, copies, True),)
        return Effects(_numbers(registers), changed, Memory(registers[0].number), unknown, False)
    if mnemonic in ("dc", "ic") and registers:
        zeroes = (Transfer(NO_REGISTER, None, False, True),) * ("zva" in statement.operands)
        return Effects(frozenset(), frozenset(), Memory(registers[0].number), zeroes, not zeroes)
    reads, writes = _implicit_registers(statement)
    results = 0 if _NO_RESULT.fullmatch(mnemonic) or not registers else 1
    sources = registers if results and _keeps_old_result(statement) else registers[results:]
    return Effects(_numbers(sources) | reads, _numbers(registers[:results]) | writes)


def displacement(effects: Effects) -> int:
    """Returns the offset of the first transfer, in bytes."""
    assert effects.memory
    if not effects.memory.in_vector_lengths:
        return effects.memory.offset
    return effects.memory.offset * (effects.transfers[0].size or 0 if effects.transfers else 0)
