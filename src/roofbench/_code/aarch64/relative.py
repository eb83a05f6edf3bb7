"""Addresses that are relative to an instruction."""

from roofbench._code.aarch64.statement import Statement

PAGE_BYTES = 4096  # the unit of adrp, whatever the system's page size is


def target_of(statement: Statement, address: int) -> int | None:
    if statement.distance is None:
        return None
    return statement.distance + (address - address % PAGE_BYTES if statement.mnemonic == "adrp" else address)


def pages_between(place: int, target: int) -> int:
    return (target // PAGE_BYTES - place // PAGE_BYTES) * PAGE_BYTES


def with_field(word: int, first_bit: int, bits: int, value: int) -> int:
    mask = (1 << bits) - 1
    return word & ~(mask << first_bit) | (value & mask) << first_bit


def _within(value: int, bits: int) -> int:
    """Folds a distance that does not fit into a large one that does. Nearby targets stay distinct."""
    reach = 1 << bits - 1
    return value if -reach <= value < reach else reach // 2 + value % (reach // 2)


def with_distance(word: int, distance: int) -> int:
    """Points an adr, adrp, literal load or branch at another address."""
    if word >> 24 & 0x1F == 0x10:
        value = _within(distance // PAGE_BYTES if word >> 31 else distance, 21)
        return with_field(with_field(word, 29, 2, value), 5, 19, value >> 2)
    if word >> 26 & 0x1F == 0x05:
        first_bit, bits = 0, 26  # b and bl
    else:
        first_bit, bits = 5, 14 if word >> 25 & 0x3F == 0x1B else 19  # tbz and tbnz, or the rest
    return with_field(word, first_bit, bits, _within(distance >> 2, bits))
