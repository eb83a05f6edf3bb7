"""Reads regions to time from llvm-mca's comments, and start values from llvm-exegesis's."""

import re
from typing import NamedTuple

from roofbench._base.errors import InputError
from roofbench._code.isa.native import native_isa, native_registers
from roofbench._code.sources.block import MAX_MEMORY_VALUES, MemoryValue, memory_values
from roofbench._code.sources.text import Note

_FORMS = {
    "DEFREG": "REGISTER [HEX]",
    "LIVEIN": "REGISTER",
    "LOOP-REGISTER": "REGISTER",
    "MEM-DEF": "NAME BYTES HEX",
    "MEM-MAP": "NAME ADDRESS",
    "SNIPPET-ADDRESS": "HEX",
}


class Region(NamedTuple):
    begin: Note
    end: Note | None  # None if it runs to the end of the section


def find_regions(notes: list[Note], name: str) -> list[Region]:
    """Returns them in the order that they begin. Regions with different names may nest or overlap."""
    regions: list[Region] = []
    unfinished: dict[str, int] = {}
    for note in notes:
        where = f"{name}:{note.line}"
        if note.keyword == "LLVM-MCA-BEGIN":
            if note.text in unfinished:
                earlier = regions[unfinished[note.text]].begin.line
                raise InputError(f"{where}: the region from line {earlier} needs an LLVM-MCA-END first")
            unfinished[note.text] = len(regions)
            regions.append(Region(note, None))
        elif note.keyword == "LLVM-MCA-END":
            if not unfinished:
                raise InputError(f"{where}: this LLVM-MCA-END has no LLVM-MCA-BEGIN before it")
            label = next(iter(unfinished)) if len(unfinished) == 1 and not note.text else note.text
            if label not in unfinished:
                raise InputError(f"{where}: this LLVM-MCA-END must name one of the open regions")
            index = unfinished.pop(label)
            regions[index] = regions[index]._replace(end=note)
    return regions


def _digits(text: str) -> str:
    if not (found := re.fullmatch(r"(?:0x)?([0-9a-f]+)", text, re.IGNORECASE)):
        raise InputError(f"{text!r} is not a hexadecimal number")
    return found[1]


def _decimal(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,19}|0[xX][0-9a-fA-F]{1,16}", text):
        raise InputError(f"{text!r} is not a decimal number, or a hexadecimal one after 0x")
    return int(text) if text.isdigit() else int(text, 16)


class StartValues:
    """The values that a file's LLVM-EXEGESIS comments set. It is incomplete if one had to be ignored."""

    def __init__(self, notes: list[Note], name: str) -> None:
        self.registers: dict[str, int] = {}
        self.memory: list[MemoryValue] = []
        self.is_complete = True
        self._definitions: dict[str, tuple[int, bytes]] = {}
        for note in notes:
            if note.keyword.startswith("LLVM-EXEGESIS-"):
                try:
                    self._apply(note.keyword.removeprefix("LLVM-EXEGESIS-"), note.text.split())
                except InputError as error:
                    raise InputError(f"{name}:{note.line}: {error}") from None

    def _apply(self, keyword: str, arguments: list[str]) -> None:
        match keyword, arguments:
            case "DEFREG", [register, value]:
                self._define_register(_known_register(register), _digits(value))
            case "DEFREG" | "LIVEIN" | "LOOP-REGISTER", [register]:
                _known_register(register)  # Every register has a value, and loops count in a free one.
            case "MEM-DEF", [label, size, value]:
                digits = _digits(value)
                pattern = int(digits, 16).to_bytes(-(-len(digits) // 2), "little")
                self._definitions[label] = _decimal(size), pattern
            case "MEM-MAP", [label, address]:
                self._map(label, _decimal(address))
            case "SNIPPET-ADDRESS", [address]:
                _digits(address)
                self.is_complete = False
            case _ if keyword in _FORMS:
                raise InputError(f"expected LLVM-EXEGESIS-{keyword} {_FORMS[keyword]}")
            case _:
                raise InputError(f"LLVM-EXEGESIS-{keyword} is none of {', '.join(_FORMS)}")

    def _define_register(self, register: str, digits: str) -> None:
        value, given_bits = int(digits, 16), 4 * len(digits)
        registers = native_registers()
        if register in registers.vectors:
            full, shift, bits = register, 0, registers.vectors[register][1]
            if given_bits < bits and value >> given_bits - 1:  # llvm-exegesis extends a vector's sign
                value += (1 << bits) - (1 << given_bits)
        elif register in registers.parts:
            number, shift, bits = registers.parts[register]
            full = registers.names[number]
        else:
            self.is_complete = False
            return
        if value >> bits:
            raise InputError(f"{digits} does not fit the {bits} bits of {register}")
        kept = self.registers.get(full, 0) & ~((1 << bits) - 1 << shift) if bits < 32 else 0
        self.registers[full] = kept | value << shift

    def _map(self, label: str, address: int) -> None:
        if label not in self._definitions:
            raise InputError(f"no LLVM-EXEGESIS-MEM-DEF above defines {label!r}")
        size, pattern = self._definitions[label]
        if not 0 < size < 2**64 - address:
            raise InputError(f"{label!r} is empty, or does not fit at that address")
        words = memory_values(address, pattern * 8)
        if len(words) == 1:
            self.memory.append((range(address, address + size), words[0][1]))
        else:
            runs = memory_values(address, (pattern * 8 * MAX_MEMORY_VALUES)[:size])
            if len(runs) > MAX_MEMORY_VALUES:  # Its first word then stands for all.
                runs, self.is_complete = [(range(address, address + size), words[0][1])], False
            self.memory += runs
        if len(self.memory) > MAX_MEMORY_VALUES:
            raise InputError(
                f"this makes over {MAX_MEMORY_VALUES} runs of equal 64-bit words, the limit; "
                "a value of 1, 2, 4 or 8 bytes makes one run"
            )


def _known_register(text: str) -> str:
    register, registers = text.lstrip("%").lower(), native_registers()
    if register in registers.parts or register in registers.vectors or registers.others.fullmatch(register):
        return register
    raise InputError(f"{text!r} is not an {native_isa().name} register")
