"""One executable or shared library: its code, and where its functions begin and end."""

import os
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from elftools.elf.constants import P_FLAGS

from roofbench._code.isa.flow import Control
from roofbench._code.isa.native import native_isa
from roofbench._code.linked.debug_files import find_debug_file
from roofbench._code.linked.symbols import SymbolTable
from roofbench._code.linked.unwind import Frame, UnwindTable
from roofbench._code.sources.elf import Elf

_SWEEP_BYTES, _LONGEST_INSTRUCTION = 1 << 16, 15
# In code without bounds, a jump that goes further ahead than this is taken for a tail call.
_LONGEST_JUMP_INSIDE = 1 << 13


class Segment(NamedTuple):
    address: int
    offset: int
    size: int
    is_code: bool


class Extent(NamedTuple):
    """A function, at the file's own addresses."""

    start: int
    end: int
    frame: Frame | None = None
    is_guessed: bool = False
    """Neither an unwind table nor a symbol gives its bounds."""


class Module:
    """Use it inside `elf_errors`. `files` keeps it open, even if the program deletes it."""

    def __init__(self, path: Path, files: ExitStack) -> None:
        self.path, self._files = path, files
        self._file = files.enter_context(path.open("rb"))
        self.elf = Elf(self._file, path.name)
        headers = [segment.header for segment in self.elf.file.iter_segments()]
        self.segments = [
            Segment(one["p_vaddr"], one["p_offset"], one["p_filesz"], bool(one["p_flags"] & P_FLAGS.PF_X))
            for one in headers
            if one["p_type"] == "PT_LOAD"
        ]
        index = next((one["p_vaddr"] for one in headers if one["p_type"] == "PT_GNU_EH_FRAME"), None)
        self.unwind = UnwindTable(self.read, index, self._section(".eh_frame"))
        parts = self.elf.sections or self.segments
        self.code_ranges = [range(one.address, one.address + one.size) for one in parts if one.is_code]
        self._sweeps: dict[int, tuple[list[Extent], Iterator[Extent]]] = {}

    def _section(self, name: str) -> range | None:
        if name not in self.elf.section_numbers:
            return None
        section = self.elf.sections[self.elf.section_numbers[name]]
        return range(section.address, section.address + section.size)

    def read(self, address: int, size: int) -> bytes:
        """Stops at the end of the segment."""
        for segment in self.segments:
            if 0 <= (inside := address - segment.address) < segment.size:
                return os.pread(
                    self._file.fileno(), min(size, segment.size - inside), segment.offset + inside
                )
        return b""

    def address_of(self, offset: int) -> int | None:
        """The address of code at an offset in the file."""
        for segment in self.segments:
            if segment.is_code and 0 <= offset - segment.offset < segment.size:
                return segment.address + offset - segment.offset
        return None

    @cached_property
    def _debug_file(self) -> Path | None:
        return find_debug_file(self.elf, self.path)

    @property
    def file_with_lines(self) -> Path | None:
        return self.path if ".debug_line" in self.elf.section_numbers else self._debug_file

    @cached_property
    def _symbols(self) -> SymbolTable:
        if ".symtab" not in self.elf.section_numbers and self._debug_file:
            debug = Elf(self._files.enter_context(self._debug_file.open("rb")), self._debug_file.name)
            if ".symtab" in debug.section_numbers:
                return SymbolTable(debug)
        return SymbolTable(self.elf)

    def symbol_of(self, function: Extent) -> str | None:
        symbol, _ = self._symbols.around(function.start)
        if symbol and function.start < symbol.start + max(symbol.size, 1):
            return symbol.name
        stubs = (
            name for name in (".plt", ".plt.sec", ".plt.got") if function.start in (self._section(name) or ())
        )
        return next((f"{self.path.name}{name}" for name in stubs), None)

    def function_at(self, address: int) -> Extent | None:
        """None for padding, and for what is not code."""
        frame, next_frame = self.unwind.around(address)
        if frame and address < frame.end:
            return Extent(frame.start, frame.end, frame)
        code = next((one for one in self.code_ranges if address in one), None)
        if code is None:
            return None
        low, high = max(code.start, frame.end if frame else 0), min(code.stop, next_frame or code.stop)
        symbol, next_symbol = self._symbols.around(address)
        high = min(high, next_symbol or high)
        if symbol and address < symbol.start + symbol.size:
            return Extent(max(low, symbol.start), min(high, symbol.start + symbol.size))
        return self._guess(range(max(low, symbol.start + symbol.size if symbol else 0), high), address)

    def functions_in(self, span: range) -> Iterator[Extent]:
        address = span.start
        while address < span.stop:
            function = self.function_at(address)
            address = function.end if function else address // 16 * 16 + 16
            if function:
                yield function

    def _guess(self, gap: range, address: int) -> Extent | None:
        found, rest = self._sweeps.setdefault(gap.start, ([], self._sweep(gap)))
        while (not found or found[-1].end <= address) and (function := next(rest, None)):
            found.append(function)
        index = bisect_right(found, address, key=lambda function: function.start)
        return found[index - 1] if index and address < found[index - 1].end else None

    def _sweep(self, gap: range) -> Iterator[Extent]:
        """A function ends with the first return or jump that none of its earlier branches passes over."""
        start, furthest, address = None, 0, gap.start
        while address < gap.stop and (code := self.read(address, min(_SWEEP_BYTES, gap.stop - address))):
            cut = address + len(code) - (_LONGEST_INSTRUCTION if len(code) == _SWEEP_BYTES else 0)
            for one in native_isa().locate(code, address):
                if one.address >= cut:
                    break
                address = one.end
                if start is None and one.control in (Control.PADDING, Control.TRAP):
                    continue
                start = one.address if start is None else start
                if one.target is not None and one.target < min(one.end + _LONGEST_JUMP_INSIDE, gap.stop):
                    furthest = max(furthest, one.target)
                if one.control is Control.JUMP and furthest < one.end:
                    yield Extent(start, one.end, is_guessed=True)
                    start = None
        if start is not None:
            yield Extent(start, gap.stop, is_guessed=True)
