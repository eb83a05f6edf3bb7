"""The code, symbols and constants of an ELF file for this host's instruction set."""

import errno
import struct
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from itertools import pairwise
from typing import BinaryIO, NamedTuple

from elftools.common.exceptions import ELFError
from elftools.elf.constants import SH_FLAGS, SHN_INDICES
from elftools.elf.elffile import ELFFile

from roofbench._base.errors import InputError
from roofbench._code.isa.interface import Reference
from roofbench._code.isa.native import native_isa

LABEL, FUNCTION, SECTION, SOURCE_FILE, RESOLVER = 0, 2, 3, 4, 10  # symbol types

# These tables are read with struct: pyelftools takes over a second for the symbols of a large library.
_SYMBOL, _RELOCATION = struct.Struct("<IBxHQQ"), struct.Struct("<QIIq")
_EXTENDED_INDEX = 0xFFFF
# An object file has no addresses, so its sections and outside symbols get some. They lie within reach
# of a 32-bit field, apart from the regions that timing gives to pointers, and at varied page offsets.
_FIRST_ADDRESS, _FIRST_OUTSIDE_ADDRESS, _TABLE_ADDRESS = 0x20000000, 0x50000000, 0x1F000000
_SECTION_GAP, _OUTSIDE_STRIDE = 5 * 64, 0x10000 + 17 * 64
_THREAD_STRIDE = 5 * 64
_PAGE_BYTES = 4096


class Section(NamedTuple):
    address: int
    offset: int
    size: int
    is_code: bool
    is_constant: bool
    alignment: int  # that its address will have in a running program


class ElfSymbol(NamedTuple):
    name: str
    kind: int
    is_local: bool
    section: int | None  # None if it is defined elsewhere, or is not an address
    value: int
    size: int

    @property
    def marks(self) -> str:
        """Is `$x` or `$d` for one of Arm's mapping symbols, which only mark where code or data begins."""
        return self.name[:2] if self.kind == LABEL and self.name[:3] in ("$x", "$d", "$x.", "$d.") else ""


@contextmanager
def elf_errors(name: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (ELFError, struct.error, IndexError, OverflowError, TypeError, ValueError, OSError) as error:
        # The only OSError that a file's content can cause is EINVAL, from a seek to an absurd offset.
        if isinstance(error, OSError) and error.errno != errno.EINVAL:
            raise
        raise InputError(f"{name} is a damaged or cut-off ELF file: {error}") from error


class Elf:
    """Use it inside `elf_errors`, while the stream is open."""

    def __init__(self, stream: BinaryIO, name: str, renamed: Mapping[str, str] = {}) -> None:
        self._stream, self._renamed = stream, renamed
        self.file = file = ELFFile(stream)
        isa = native_isa()
        self._toolchain = isa.toolchain
        if file["e_machine"] != isa.toolchain.elf_machine or file.elfclass != 64:
            kind = "x86-64" if file["e_machine"] == "EM_X86_64" else file.get_machine_arch()
            raise InputError(f"{name} holds {file.elfclass}-bit {kind} code, not {isa.name}")
        if not file.little_endian:
            raise InputError(f"{name} is a big-endian file, and only little-endian ones are read")
        self.is_object = file["e_type"] == "ET_REL"
        self._length = file.stream_len
        sections = list(file.iter_sections())
        self._headers = [section.header for section in sections]
        self.section_numbers = {
            section.name: index
            for index, section in enumerate(sections)
            if section["sh_type"] != "SHT_NOBITS"
        }
        self.sections: list[Section] = []
        free = _FIRST_ADDRESS
        for header in self._headers:
            flags, size = header["sh_flags"], header["sh_size"]
            is_loaded = bool(flags & SH_FLAGS.SHF_ALLOC)
            has_bytes = is_loaded and header["sh_type"] != "SHT_NOBITS"
            is_code = has_bytes and bool(flags & SH_FLAGS.SHF_EXECINSTR)
            is_constant = has_bytes and not flags & SH_FLAGS.SHF_WRITE
            address = free if self.is_object else header["sh_addr"]
            alignment = max(header["sh_addralign"], 1) if self.is_object else _PAGE_BYTES
            self.sections.append(Section(address, header["sh_offset"], size, is_code, is_constant, alignment))
            free += (size + -size % 64 + _SECTION_GAP) * is_loaded
        self._linked: dict[int, bytes] = {}

    def _read(self, offset: int, size: int) -> bytes:
        if offset + size > self._length:
            raise ValueError("a section reaches past its end")
        self._stream.seek(offset)
        return self._stream.read(size)

    def contents(self, index: int) -> bytes:
        return self._read(self.sections[index].offset, self.sections[index].size)

    def _of_type(self, kind: str) -> list[int]:
        return [index for index, header in enumerate(self._headers) if header["sh_type"] == kind]

    def symbol_table(self) -> tuple[bytes, bytes]:
        """Returns the entries and names of the full table, or of the dynamic one if the file is stripped."""
        tables = self._of_type("SHT_SYMTAB") or self._of_type("SHT_DYNSYM")
        if not tables:
            return b"", b""
        return self.contents(tables[0]), self.contents(self._headers[tables[0]]["sh_link"])

    @cached_property
    def symbols(self) -> list[ElfSymbol]:
        entries, names = self.symbol_table()
        extended = b"".join(map(self.contents, self._of_type("SHT_SYMTAB_SHNDX")))
        symbols: list[ElfSymbol] = []
        for name, info, section, value, size in _SYMBOL.iter_unpack(entries):
            if section == _EXTENDED_INDEX:
                (section,) = struct.unpack_from("<I", extended, 4 * len(symbols))
            elif section == SHN_INDICES.SHN_UNDEF or section >= SHN_INDICES.SHN_LORESERVE:
                section = None
            text = names[name : names.index(0, name)].decode(errors="replace")
            symbols.append(
                ElfSymbol(self._renamed.get(text, text), info & 15, info >> 4 == 0, section, value, size)
            )
        return symbols

    def address(self, symbol: ElfSymbol) -> int:
        assert symbol.section is not None
        return symbol.value + (self.sections[symbol.section].address if self.is_object else 0)

    def code(self, index: int, address: int, size: int) -> bytes:
        """Returns part of a section, with relocations applied."""
        section = self.sections[index]
        start = address - section.address
        if not 0 <= start <= start + size <= section.size:
            raise ValueError("a symbol lies outside its section")
        if not self.is_object:
            return self._read(section.offset + start, size)
        if index not in self._linked:
            self._linked[index] = self._link(index)
        return self._linked[index][start : start + size]

    def constant(self, address: int, size: int) -> bytes | None:
        """Returns None unless the data is read-only."""
        for index, section in enumerate(self.sections):
            if section.is_constant and 0 <= address - section.address <= section.size - size:
                if section.is_code:  # a literal pool can hold addresses
                    return self.code(index, address, size)
                return self._read(section.offset + address - section.address, size)
        return None

    def marked_data(self, index: int, address: int, size: int) -> list[range]:
        """Finds the ranges in part of a code section that the assembler marked as data."""
        marks, end = self._marks.get(index, []), address + size
        inside = marks[bisect_left(marks, (address, "")) : bisect_left(marks, (end, ""))]
        return [
            range(start, stop) for (start, mark), (stop, _) in pairwise([*inside, (end, "")]) if mark == "$d"
        ]

    @cached_property
    def _marks(self) -> dict[int, list[tuple[int, str]]]:
        marks = defaultdict(list)
        for symbol in self.symbols:
            if symbol.marks and symbol.section is not None:
                marks[symbol.section].append((self.address(symbol), symbol.marks))
        return {section: sorted(own) for section, own in marks.items()}

    @cached_property
    def _relocation_tables(self) -> dict[int, list[int]]:
        tables = defaultdict(list)
        for index in self._of_type("SHT_RELA"):
            tables[self._headers[index]["sh_info"]].append(index)
        return tables

    def _relocations(self, index: int) -> Iterator[tuple[int, int, int, int]]:
        """Yields the offset, type, symbol number and addend of each relocation of a section."""
        for table in self._relocation_tables.get(index, ()):
            yield from _RELOCATION.iter_unpack(self.contents(table))

    def unknown_addresses(self) -> list[str]:
        """Names the undefined symbols that may be mistyped registers, judging by how the code uses them."""
        used = {
            number
            for index, section in enumerate(self.sections)
            if section.is_code
            for _, kind, number, _ in self._relocations(index)
            if kind in self._toolchain.bare_word_relocations
            and self.symbols[number].section is None
            and not self.symbols[number].size
        }
        return sorted(self.symbols[number].name for number in used if number)

    def _link(self, index: int) -> bytes:
        code = bytearray(self.contents(index))
        for offset, kind, number, addend in self._relocations(index):
            symbol, place = self.symbols[number], self.sections[index].address + offset
            if symbol.section is not None:
                target = self.address(symbol)
            else:
                target = _FIRST_OUTSIDE_ADDRESS + self._outside[number] * _OUTSIDE_STRIDE if number else 0
            entry = _TABLE_ADDRESS + 8 * number + addend
            reference = Reference(kind, place, target + addend, entry, number * _THREAD_STRIDE, addend)
            self._toolchain.relocate(code, offset, reference)
        return bytes(code)

    @cached_property
    def _outside(self) -> dict[int, int]:
        numbers = (number for number, symbol in enumerate(self.symbols) if symbol.section is None)
        return {number: rank for rank, number in enumerate(numbers)}
