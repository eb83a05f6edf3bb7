"""The public functions that get blocks out of assembly and ELF files. The decoder loads on first use."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from roofbench._base.errors import InputError
from roofbench._base.files import StrPath
from roofbench._code.sources.block import SourceBlock, Symbol

Syntax = Literal["att", "intel"]


def assemble(text: str, *, syntax: Syntax | None = None) -> list[SourceBlock]:
    """The blocks in assembly text, as `read_blocks` finds them in a file."""
    from roofbench._code.sources.program import from_text

    if not isinstance(text, str):
        raise InputError(f"assembly is text, not {type(text).__name__}; read_blocks takes a path")
    return from_text(text, "asm", syntax).blocks(None)


def read_blocks(
    path: StrPath, *, symbol: str | Sequence[str] | None = None, syntax: Syntax | None = None
) -> list[SourceBlock]:
    """The loops, by FLOPs, and then the other basic blocks of an assembly or ELF file.

    `symbol` is a function's name or a glob, or several. Without it, the blocks are those of the file's
    LLVM-MCA regions, of its only function, or of all its code. `syntax` is found from the text by default.
    """
    from roofbench._code.sources.program import choose_functions, open_program

    patterns = [symbol] if isinstance(symbol, str) else symbol
    with open_program(Path(path), os.fspath(path), syntax) as program:
        return program.blocks(choose_functions([program], patterns)[0] if patterns else None)


def list_symbols(path: StrPath, *, syntax: Syntax | None = None) -> list[Symbol]:
    """The functions in an assembly or ELF file, by address."""
    from roofbench._code.sources.program import open_program

    with open_program(Path(path), os.fspath(path), syntax) as program:
        return [function.as_symbol() for function in program.functions]
