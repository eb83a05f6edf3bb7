"""Opens assembly or an ELF file, and finds its functions and the blocks in any part of it."""

import io
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import BinaryIO, NamedTuple

import msgspec

from roofbench._base.errors import InputError, warn_caller
from roofbench._base.files import file_errors
from roofbench._code.inputs import is_source_code
from roofbench._code.isa.flow import CALLS_FLAG, Piece, cut, without_data
from roofbench._code.isa.native import native_isa
from roofbench._code.linked.binutils import demangled
from roofbench._code.sources.annotations import StartValues, find_regions
from roofbench._code.sources.block import SourceBlock, names_branch
from roofbench._code.sources.elf import FUNCTION, RESOLVER, Elf, elf_errors
from roofbench._code.sources.functions import (
    ADDRESS,
    NO_FUNCTIONS,
    Function,
    find_functions,
    function_at,
    matching,
    no_such_function,
    numbered,
    some_names,
)
from roofbench._code.sources.lines import loop_lines
from roofbench._code.sources.markers import marked_ranges, without_markers
from roofbench._code.sources.pasted import Assembled, assemble_text
from roofbench._code.sources.pieces import LINE_BYTES, block_of
from roofbench._code.sources.text import NOT_COMPILED

MAX_ASSEMBLY_BYTES = 64 << 20
MAX_CODE_BYTES = 4 << 20
_ELF_MAGIC = b"\x7fELF"
_OTHER_BINARIES = {
    (b"!<arch>\n", b"!<thin>\n"): "an archive: take an object out of it with `ar x`",
    (b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe"): "a Mach-O file, and only ELF is read",
    (b"MZ\x90", b"MZx\0", b"d\x86"): "a Windows binary, and only ELF is read",
    (b"BC\xc0\xde",): "LLVM bitcode: compile without -flto",
}


class _Span(NamedTuple):
    name: str
    section: int
    address: int
    size: int
    is_function: bool = False
    is_named: bool = True  # otherwise its name is the file's


class Program:
    def __init__(
        self, stream: BinaryIO, name: str, assembled: Assembled | None = None, path: Path | None = None
    ) -> None:
        """A stream that was not `assembled` here has a `path`."""
        self.name, self._stream, self._path = name, stream, path
        self._isa = native_isa()
        with elf_errors(name):
            self._elf = Elf(stream, name, assembled.names if assembled else {})
        notes = assembled.notes if assembled else []
        self._is_assembly, self._is_listing = bool(assembled), bool(assembled and assembled.is_listing)
        self._regions = find_regions(notes, name)
        self._start = StartValues(notes, name)

    @cached_property
    def functions(self) -> list[Function]:
        with elf_errors(self.name):
            return find_functions(self._elf)

    @property
    def all_functions(self) -> list[Function] | None:
        """None if the file's regions, or all its code, stand in their place."""
        declared = [each for each in self.functions if each.symbol.kind == FUNCTION or not self._is_assembly]
        return declared if declared and not (self._regions or self._marked_spans) else None

    def matching(self, pattern: str) -> list[Function]:
        if self._path and ADDRESS.fullmatch(pattern):
            with elf_errors(self.name):
                return function_at(self._elf, self._path, self.functions, int(pattern, 16))
        return matching(self.functions, pattern)

    def blocks(
        self, functions: Sequence[Function] | None, *, names_file: bool = False, take: Sequence[str] = ()
    ) -> list[SourceBlock]:
        """Returns the blocks of `functions`, or else of the file's regions, only function or whole code."""
        with elf_errors(self.name):
            spans = self._default_spans() if functions is None else _function_spans(functions)
            if sum(span.size for span in spans) > MAX_CODE_BYTES:
                raise InputError(
                    f"that is over {MAX_CODE_BYTES >> 20} MiB of code from {self.name}, the limit"
                )
            pieces = [self._pieces(span, take) for span in spans]
            lines = self._source_lines(spans, pieces)
            plain = demangled([span.name.partition("#")[0] for span in spans if span.is_function])
            groups = [
                list(self._span_blocks(span, own, names_file, lines, plain))
                for span, own in zip(spans, pieces, strict=True)
            ]
        if not any(groups):
            where = some_names([span.name for span in spans if span.is_named]) or self.name
            raise InputError(f"there is nothing to time in {where}: no instructions but branches and padding")
        if functions is None and self._regions:
            for span, group in zip(spans, groups, strict=True):
                if not group:
                    warn_caller(f"there is nothing to time in {span.name}")
            return [block for group in groups for block in _loops_first(group)]
        return _loops_first(block for group in groups for block in group)

    def _default_spans(self) -> list[_Span]:
        if self._regions:
            return self._region_spans()
        if self._marked_spans:
            return self._marked_spans
        declared = self.all_functions or []
        if len({function.address for function in declared}) > 1:
            names = some_names([function.name for function in declared])
            raise InputError(f"choose a symbol, or '*' for all: {self.name} has the functions {names}")
        if declared:
            return _function_spans(declared)
        if not self._elf.is_object:
            raise InputError(f"{self.name} {NO_FUNCTIONS}")
        self._check_operands()
        sections = [
            (index, each) for index, each in enumerate(self._elf.sections) if each.is_code and each.size
        ]
        return [
            _Span(name, index, section.address, section.size, is_named=False)
            for name, (index, section) in zip(numbered([self.name] * len(sections)), sections, strict=True)
        ]

    @cached_property
    def _marked_spans(self) -> list[_Span]:
        with elf_errors(self.name):
            found = [
                (index, marked)
                for index, section in enumerate(self._elf.sections)
                if section.is_code and section.size <= MAX_CODE_BYTES
                for marked in marked_ranges(self._elf.contents(index), section.address)
            ]
        names = numbered([self.name] * len(found))
        return [
            _Span(name, index, marked.start, len(marked), is_named=False)
            for name, (index, marked) in zip(names, found, strict=True)
        ]

    def _check_operands(self) -> None:
        """An assembler takes any word that it does not know for the address of a variable."""
        register = self._isa.toolchain.prefixed_register
        for word in self._elf.unknown_addresses() if self._is_assembly else ():
            if register and register.fullmatch(word):
                raise InputError(f"{self.name}: in AT&T syntax the register {word} is written %{word}")
            message = f"{self.name}: {word!r} is not a register or a label, and is taken for a variable"
            warn_caller(message)

    def _region_spans(self) -> list[_Span]:
        if not any(function.symbol.kind == FUNCTION for function in self.functions):
            self._check_operands()
        marks = {symbol.name: symbol for symbol in self._elf.symbols}
        # A mark is missing if conditional assembly left it out.
        regions = [region for region in self._regions if region.begin.mark in marks]
        names = numbered([begin.text or f"{self.name}:{begin.line}" for begin, _ in regions])
        spans = []
        for name, (begin, end) in zip(names, regions, strict=True):
            first, last = marks[begin.mark], marks.get(end.mark) if end else None
            if first.section is None or (
                last and (last.section != first.section or last.value < first.value)
            ):
                raise InputError(f"{self.name}:{begin.line}: this region does not end in its own section")
            size = (last.value if last else self._elf.sections[first.section].size) - first.value
            spans.append(
                _Span(name, first.section, self._elf.address(first), size, is_named=bool(begin.text))
            )
        return spans

    def _pieces(self, span: _Span, take: Sequence[str]) -> list[Piece]:
        code = self._elf.code(span.section, span.address, span.size)
        data = self._elf.marked_data(span.section, span.address, span.size)
        instructions = without_markers(self._isa.locate(code, span.address), code, span.address)
        # A listing's bytes are all code, though an assembler marks them as data.
        instructions = without_data(instructions, [] if self._is_listing else data)
        taken = {
            each.address
            for each in (instructions if take else ())
            if names_branch(take, f"{span.name}+{each.address - span.address:#x}")
        }
        pieces = cut(
            code, span.address, instructions, self._isa.move, is_function=span.is_function, taken=taken
        )
        return sorted(pieces, key=lambda piece: (piece.address, piece.code, piece.is_loop))

    def _source_lines(self, spans: Sequence[_Span], pieces: Sequence[list[Piece]]) -> dict[int, str]:
        """A compiler gives a loop's own line to the branch that closes it."""
        closings: defaultdict[int, list[int]] = defaultdict(list)
        for span, own in zip(spans, pieces, strict=True):
            closings[span.section] += [each.closing.address for each in own if each.is_loop and each.closing]
        return loop_lines(self._elf, self._path or self._stream, closings)

    def _span_blocks(
        self, span: _Span, pieces: list[Piece], names_file: bool, lines: dict[int, str], plain: dict[str, str]
    ) -> Iterator[SourceBlock]:
        name = f"{self.name}:{span.name}" if names_file and span.is_named else span.name
        for piece in pieces:
            is_whole = len(pieces) == 1 and piece.address == span.address
            if span.is_function and _may_span_other_lines(piece, self._elf.sections[span.section].alignment):
                piece = piece._replace(flags=(*piece.flags, "alignment_assumed"))
            label = name if is_whole else f"{name}+{piece.address - span.address:#x}"
            yield msgspec.structs.replace(
                self._annotated(block_of(self._elf, label, piece, lacks_data=self._is_listing)),
                function=plain.get(span.name.partition("#")[0], span.name) if span.is_function else None,
                source=lines.get(piece.closing.address) if piece.is_loop and piece.closing else None,
                branches=tuple(f"{span.name}+{at - span.address:#x}" for at in piece.choices),
            )

    def _annotated(self, block: SourceBlock) -> SourceBlock:
        return msgspec.structs.replace(
            block,
            flags=block.flags + (() if self._start.is_complete else ("annotation_ignored",)),
            registers=tuple(self._start.registers.items()),
            memory_values=tuple(self._start.memory),
        )


def _may_span_other_lines(piece: Piece, alignment: int) -> bool:
    """Whether a linker could move a small loop onto more lines of code or fewer, which changes its speed."""
    size = len(piece.code) + len(piece.branch)
    starts = ((piece.address + shift) % LINE_BYTES for shift in range(0, LINE_BYTES, alignment))
    lines = {(start + size - 1) // LINE_BYTES for start in starts}
    return piece.is_loop and size <= 2 * LINE_BYTES and len(lines) > 1


def _function_spans(functions: Sequence[Function]) -> list[_Span]:
    """A function with several names is taken once."""
    spans: dict[int, _Span] = {}
    for name, symbol, section, address, size, _ in functions:
        if symbol.kind != RESOLVER:
            spans.setdefault(address, _Span(name, section, address, size, is_function=True))
    if not spans:
        raise InputError(
            f"{functions[0].name!r} only picks a version of itself at load time: name one of the versions"
        )
    return list(spans.values())


def _loops_first(blocks: Iterable[SourceBlock]) -> list[SourceBlock]:
    def rank(block: SourceBlock) -> tuple[int, ...]:
        moved = (block.bytes_loaded or 0) + (block.bytes_stored or 0)
        return (CALLS_FLAG in block.flags, -(block.flops or 0), -moved) if block.is_loop else (2,)

    return sorted(blocks, key=rank)


def from_text(text: str, name: str, syntax: str | None, folder: Path = Path()) -> Program:
    assembled = assemble_text(text, name, syntax, folder)
    return Program(io.BytesIO(assembled.content), name, assembled)


@contextmanager
def open_program(path: Path, name: str, syntax: str | None) -> Iterator[Program]:
    """Reads ELF if the content says so, and assembly otherwise. `name` is what messages call the file."""
    with file_errors("read", name), path.open("rb") as file:
        if file.peek(len(_ELF_MAGIC)).startswith(_ELF_MAGIC):
            yield Program(file, name, path=path)
            return
        data = file.read(MAX_ASSEMBLY_BYTES + 1)
        for magics, kind in _OTHER_BINARIES.items():
            if data.startswith(magics):
                raise InputError(f"{name} is {kind}")
        if is_source_code(name):
            raise InputError(f"{name} {NOT_COMPILED}")
        if len(data) > MAX_ASSEMBLY_BYTES:
            raise InputError(f"{name} is over {MAX_ASSEMBLY_BYTES >> 20} MiB, the limit for assembly")
        yield from_text(data.decode("utf-8-sig", "surrogateescape"), name, syntax, path.parent)


def choose_functions(programs: Sequence[Program], patterns: Sequence[str]) -> list[list[Function]]:
    """Returns the functions that the patterns match in each program. Every pattern must match somewhere."""
    chosen: list[dict[Function, None]] = [{} for _ in programs]
    for pattern in patterns:
        matches = [program.matching(pattern) for program in programs]
        if not any(matches):
            known = (function for program in programs for function in program.functions)
            raise no_such_function(pattern, known, " or ".join(program.name for program in programs))
        for functions, found in zip(chosen, matches, strict=True):
            functions.update(dict.fromkeys(found))
    return [list(functions) for functions in chosen]
