"""Times the loops of two builds."""

from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from roofbench._base.errors import InputError
from roofbench._base.inputs import InputFile
from roofbench._base.status import Status
from roofbench._blocks.api import time_blocks
from roofbench._blocks.results import BlockTiming
from roofbench._code.inputs import as_list, open_programs
from roofbench._code.isa.native import decoded
from roofbench._code.sources.block import SourceBlock
from roofbench._compare.changes import Change
from roofbench._compare.loops import Piece, loop_change, pair_functions


def _piece(block: SourceBlock) -> Piece:
    moved = (block.bytes_loaded or 0) + (block.bytes_stored or 0)
    # Without its names, a block that is the same in both builds is timed once.
    nameless = replace(block, name="", function=None, source=None, branches=())
    piece = Piece(
        *(block.name, block.hex, block.is_loop, block.flags, block.function, block.source),
        *(block.elements, block.flops, moved, block.bytes_stored, nameless),
    )
    return piece.with_code(decoded(bytes.fromhex(block.hex))) if block.is_loop and block.hex else piece


def _pieces(
    files: Sequence[InputFile], symbol: str | Sequence[str] | None, syntax: str | None
) -> list[list[Piece]]:
    from roofbench._code.sources.program import choose_functions

    with open_programs(files, syntax) as programs:
        chosen = (
            choose_functions(programs, as_list(symbol))
            if symbol
            else [each.all_functions for each in programs]
        )
        return [
            [] if functions == [] else list(map(_piece, program.blocks(functions)))
            for program, functions in zip(programs, chosen, strict=True)
        ]


def _agreed(first: BlockTiming, second: BlockTiming) -> BlockTiming:
    """Two timings, taken at different moments. The interval covers both, unless only one is `ok`."""
    best, other = sorted([first, second], key=lambda each: (each.status is not Status.OK, each.cycles or 0))
    if best.status != other.status or best.cycles is None or other.cycles is None:
        return best
    gap = other.cycles - best.cycles
    return replace(best, cycles=best.cycles + gap / 2, uncertainty=max(best.uncertainty or 0, gap))


def compare_builds(
    files: Sequence[InputFile], symbol: str | Sequence[str] | None, syntax: str | None, **options: Any
) -> list[Change]:
    old, new = _pieces(files, symbol, syntax)
    pairs = list(pair_functions(old, new, by_name_only=False))
    if not symbol:  # Linkers add small functions of their own, which would crowd the loops.
        pairs = [pair for pair in pairs if any(each and each.is_loop for each in pair[1:])] or pairs
    if not pairs:
        raise InputError(f"there are no loops to compare in {files[0].name} and {files[1].name}")
    blocks: list[Any] = list(dict.fromkeys(piece.origin for _, *sides in pairs for piece in sides if piece))
    twice = time_blocks(blocks * 2, **options)
    timings = dict(zip(blocks, map(_agreed, twice, twice[len(blocks) :]), strict=True))
    return [
        loop_change((name, one, other), one and timings[one.origin], other and timings[other.origin])
        for name, one, other in pairs
    ]
