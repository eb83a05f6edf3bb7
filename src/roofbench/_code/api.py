"""The public functions that get blocks out of files and assembly. The decoder loads on first use."""

from collections.abc import Sequence
from typing import Literal

from roofbench._base.errors import InputError
from roofbench._base.files import StrPath
from roofbench._base.options import checks_option_names
from roofbench._base.status import NotTimeableError
from roofbench._code.hexcode import to_code
from roofbench._code.hexfiles import hex_cells, looks_like_hex
from roofbench._code.inputs import Assembly, find_symbols, holds_code, open_file, source_blocks
from roofbench._code.isa.native import decoded
from roofbench._code.isa.work import Work
from roofbench._code.sources.block import SourceBlock, Symbol

Syntax = Literal["att", "intel"]


@checks_option_names()
def assemble(
    text: str, *, syntax: Syntax | None = None, take: str | Sequence[str] | None = None
) -> list[SourceBlock]:
    """The blocks in assembly text, as `read_blocks` finds them in a file."""
    if not isinstance(text, str):
        raise InputError(f"assembly is text, not {type(text).__name__}; read_blocks takes a path")
    return source_blocks([Assembly(text)], None, syntax, take)[0]


@checks_option_names()
def read_blocks(
    path: StrPath,
    *,
    symbol: str | Sequence[str] | None = None,
    syntax: Syntax | None = None,
    take: str | Sequence[str] | None = None,
) -> list[SourceBlock]:
    """The blocks in assembly, an ELF file, hex lines, BHive's CSV, or any CSV file with a `hex` column.

    Assembly and ELF files give their loops, by FLOPs, and then their other basic blocks. A file of hex gives
    a block for each row, even a faulty one, whose timing then says what is wrong.

    Args:
        symbol: a function's name, mangled or not, a glob or an address such as "0x1140"; or several. By
            default the blocks are those of the file's LLVM-MCA regions, its only function, or all its code.
        syntax: that of the assembly. By default the text tells which.
        take: conditional branches that a loop's path takes, from its `branches`. By default it takes none.
    """
    file = open_file(path)
    if symbol or syntax or take or holds_code(file) or not looks_like_hex(file):
        return source_blocks([file], symbol, syntax, take)[0]
    return [_from_hex(text, file.name) for text in hex_cells(file)]


@checks_option_names()
def list_symbols(
    path: StrPath, *, syntax: Syntax | None = None, symbol: str | Sequence[str] | None = None
) -> list[Symbol]:
    """The functions in an assembly or ELF file, by address; or those that the names or globs match."""
    return [found for _, found in find_symbols([open_file(path)], symbol, syntax)]


def _from_hex(text: str, name: str) -> SourceBlock:
    try:
        code = to_code(text)
        _, work = decoded(code).block, decoded(code).work  # The first raises for what is no basic block.
    except NotTimeableError:
        code, work = b"", Work(None, None, None)
    return SourceBlock(
        name=name,
        hex=code.hex() or text,
        from_hex=True,
        flops=work.total_flops,
        bytes_loaded=work.bytes_loaded,
        bytes_stored=work.bytes_stored,
    )
