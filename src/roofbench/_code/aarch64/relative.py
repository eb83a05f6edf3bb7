"""Addresses that are relative to an instruction."""

from roofbench._code.aarch64.statement import Statement

PAGE_BYTES = 4096  # adrp's, whatever the system's are


def target_of(statement: Statement, address: int) -> int | None:
    if statement.distance is None:
        return None
    return statement.distance + (address - address % PAGE_BYTES if statement.mnemonic == "adrp" else address)


def with_field(word: int, first_bit: int, bits: int, value: int) -> int:
    mask = (1 << bits) - 1
    return word & ~(mask << first_bit) | (value & mask) << first_bit


def _within(value: int, bits: int) -> int:
    """What is too far away stays far away, and apart from its neighbours."""
    reach = 1 << bits - 1
    return value if -reach <= value < reach else reach // 2 + value % (reach // 2)


def with_distance(word: int, distance: int) -> int:
    """The same adr, adrp, literal load or branch, to another address."""
    if word >> 24 & 0x1F == 0x10:
        value = _within(distance // PAGE_BYTES if word >> 31 else distance, 21)
        return with_field(with_field(word, 29, 2, value), 5, 19, value >> 2)
    if word >> 26 & 0x1F == 0x05:
        first_bit, bits = 0, 26  # b and bl
    else:
        first_bit, bits = 5, 14 if word >> 25 & 0x3F == 0x1B else 19  # tbz and tbnz, or the rest
    return with_field(word, first_bit, bits, _within(distance >> 2, bits))
