"""Opens what holds blocks: files of hex, assembly and ELF files, and assembly text."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, NamedTuple

from roofbench._base.files import StrPath
from roofbench._base.inputs import STANDARD_INPUT, InputFile
from roofbench._code.sources.block import SourceBlock, Symbol

if TYPE_CHECKING:
    from roofbench._code.sources.program import Program

_ASSEMBLY_SUFFIXES = (".s", ".asm")
_BINARY_STARTS = (b"\x7fELF", b"!<arch>\n")


class Assembly(NamedTuple):
    text: str
    name: str = "asm"


class TypedPath(str):
    """A path exactly as the user typed it. `Path` would normalise it, and a plain `str` is hex."""

    def __fspath__(self) -> str:
        return str(self)


def open_file(path: StrPath) -> InputFile:
    return InputFile(path, standard_input_name=STANDARD_INPUT)


def holds_code(file: InputFile) -> bool:
    """Whether its name or its first bytes say that it is assembly or a binary, and so not hex."""
    return file.name.lower().endswith(_ASSEMBLY_SUFFIXES) or file.head.startswith(_BINARY_STARTS)


@contextmanager
def open_programs(inputs: Iterable[InputFile | Assembly], syntax: str | None) -> Iterator[list[Program]]:
    from roofbench._code.sources.program import from_text, open_program  # The ELF reader is slow to load.

    with ExitStack() as stack:
        yield [
            from_text(one.text, one.name, syntax)
            if isinstance(one, Assembly)
            else stack.enter_context(open_program(one.path, one.name, syntax))
            for one in inputs
        ]


def source_blocks(
    inputs: Sequence[InputFile | Assembly], symbol: str | Sequence[str] | None, syntax: str | None
) -> list[list[SourceBlock]]:
    """The blocks of each input. Each symbol must be found in at least one of them."""
    from roofbench._code.sources.program import choose_functions

    names_file = len(inputs) > 1
    with open_programs(inputs, syntax) as programs:
        if not symbol:
            return [program.blocks(None, names_file=names_file) for program in programs]
        return [
            program.blocks(functions, names_file=names_file) if functions else []
            for program, functions in zip(programs, choose_functions(programs, _as_list(symbol)), strict=True)
        ]


def find_symbols(
    inputs: Sequence[InputFile | Assembly], symbol: str | Sequence[str] | None, syntax: str | None
) -> list[tuple[str, Symbol]]:
    """The functions that `symbol` matches, or all of them, each after the name of its input."""
    from roofbench._code.sources.program import choose_functions

    with open_programs(inputs, syntax) as programs:
        chosen = (
            choose_functions(programs, _as_list(symbol)) if symbol else [one.functions for one in programs]
        )
        return [
            (program.name, function.as_symbol())
            for program, functions in zip(programs, chosen, strict=True)
            for function in functions
        ]


def _as_list(symbol: str | Sequence[str]) -> Sequence[str]:
    return [symbol] if isinstance(symbol, str) else symbol
