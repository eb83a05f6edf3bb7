"""The inputs of `roofbench time`, of whatever kind, as one series of named jobs."""

import shutil
import sys
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from roofbench._base.files import file_errors, path_text
from roofbench._blocks.settings import Job, JobMaker
from roofbench._code.hexfiles import read_blocks
from roofbench._code.sources.block import SourceBlock, Symbol

if TYPE_CHECKING:
    from roofbench._code.sources.program import Program

_ASSEMBLY_SUFFIXES = (".s", ".asm")
_BINARY_STARTS = (b"\x7fELF", b"!<arch>\n")


class Inputs(NamedTuple):
    blocks: list[str]
    assembly: list[str]
    files: list[str]
    symbols: list[str]
    syntax: str | None


class Entry(NamedTuple):
    job: Job
    name: str | None
    is_own_name: bool = False  # otherwise the name is that of a whole file of hex


class _HexFile(NamedTuple):
    path: Path
    name: str


class Entries:
    """Can be gone through again and again. Files of hex are read each time, and the rest once."""

    def __init__(self, inputs: Inputs, make_job: JobMaker, scratch: Path) -> None:
        self._blocks = inputs.blocks
        self._settings = make_job.settings
        self._parts: list[_HexFile | list[Entry]] = []
        with ExitStack() as stack:
            sources = _open(inputs, scratch, stack, all_are_code=bool(inputs.symbols))
            programs = [source for source in sources if not isinstance(source, _HexFile)]
            groups = iter(_source_blocks(programs, inputs.symbols) if programs else ())
            for source in sources:
                if isinstance(source, _HexFile):
                    self._parts.append(source)
                else:
                    self._parts.append([Entry(make_job(block), block.name, True) for block in next(groups)])

    def __iter__(self) -> Iterator[Entry]:
        settings = self._settings
        yield from (Entry(Job(block, settings), None) for block in self._blocks)
        for part in self._parts:
            if isinstance(part, _HexFile):
                yield from (Entry(Job(block, settings), part.name) for block in read_blocks(*part))
            else:
                yield from part


def list_symbols(inputs: Inputs, scratch: Path) -> list[tuple[str, Symbol]]:
    """Each with the name of its file."""
    from roofbench._code.sources.functions import no_such_function
    from roofbench._code.sources.program import choose_functions

    with ExitStack() as stack:
        sources = _open(inputs, scratch, stack, all_are_code=True)
        programs = [source for source in sources if not isinstance(source, _HexFile)]
        if not any(program.functions for program in programs):
            raise no_such_function("*", (), " or ".join(program.name for program in programs))
        chosen = choose_functions(programs, inputs.symbols or ["*"])
        return [
            (program.name, function.as_symbol())
            for program, functions in zip(programs, chosen, strict=True)
            for function in functions
        ]


def _open(
    inputs: Inputs, scratch: Path, stack: ExitStack, *, all_are_code: bool
) -> "list[_HexFile | Program]":
    sources: list[_HexFile | Program] = []
    for number, text in enumerate(inputs.assembly, 1):
        from roofbench._code.sources.program import from_text

        sources.append(
            from_text(text, "asm" if len(inputs.assembly) == 1 else f"asm#{number}", inputs.syntax)
        )
    for number, given in enumerate(inputs.files):
        path = _rereadable(given, scratch / f"input-{number}")
        name = path_text(given)
        if all_are_code or inputs.syntax or _is_code(path, name):
            from roofbench._code.sources.program import open_program

            sources.append(stack.enter_context(open_program(path, name, inputs.syntax)))
        else:
            sources.append(_HexFile(path, name))
    return sources


def _is_code(path: Path, name: str) -> bool:
    with file_errors("read", name), path.open("rb") as file:
        return name.lower().endswith(_ASSEMBLY_SUFFIXES) or file.read(8).startswith(_BINARY_STARTS)


def _source_blocks(programs: "list[Program]", symbols: list[str]) -> list[list[SourceBlock]]:
    from roofbench._code.sources.program import choose_functions

    names_file = len(programs) > 1
    if not symbols:
        return [program.blocks(None, names_file=names_file) for program in programs]
    return [
        program.blocks(functions, names_file=names_file) if functions else []
        for program, functions in zip(programs, choose_functions(programs, symbols), strict=True)
    ]


def _rereadable(name: str, spare: Path) -> Path:
    """Inputs are read twice, so a pipe is copied to a file first."""
    if name != "-" and Path(name).is_file():
        return Path(name)
    with file_errors("read", name), spare.open("wb") as copy, ExitStack() as stack:
        shutil.copyfileobj(
            sys.stdin.buffer if name == "-" else stack.enter_context(Path(name).open("rb")), copy
        )
    return spare
