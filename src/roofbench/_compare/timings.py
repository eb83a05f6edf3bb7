"""Compares two saved tables of timed blocks."""

from collections import Counter
from collections.abc import Iterator, Sequence, Set
from contextlib import suppress

from roofbench._base.errors import UnsupportedHostError, warn_caller
from roofbench._blocks.placement import is_native
from roofbench._blocks.results import BlockTiming
from roofbench._blocks.rows import Row
from roofbench._code.isa.native import decoded
from roofbench._compare.changes import Change, partners
from roofbench._compare.loops import Piece, loop_change, pair_functions
from roofbench._readers.source import Source
from roofbench._readers.timings import saved_rows

_CONDITIONS = ("cpu", "host", "clock", "memory", "tolerance")
_Saved = list[tuple[Row, BlockTiming]]


def warn_of_differences(what: str, old: Set[object], new: Set[object]) -> None:
    if (old := old - {None}) and (new := new - {None}) and old != new:
        ours, theirs = (", ".join(sorted(map(str, side))[:3]) for side in (old, new))
        warn_caller(f"the two differ in their {what}: {ours} against {theirs}")


def _piece(row: Row, timing: BlockTiming) -> Piece:
    """The first release saved no elements, and FLOPs only with the roofline, so the code supplies them."""
    piece = Piece(
        row["name"] or timing.hex, timing.hex, row.get("mode") == "loop", timing.flags, origin=timing
    )
    piece = piece._replace(
        **{name: row[name] for name in ("function", "source", "elements", "flops", "bytes", "bytes_stored")}
    )
    with suppress(ValueError, UnsupportedHostError):
        if is_native(row) and timing.cycles is not None:
            block = decoded(bytes.fromhex(timing.hex))
            loaded, stored = block.work.bytes_loaded or 0, block.work.bytes_stored or 0
            elements = block.shape.elements if piece.is_loop else None
            return piece.with_code(block)._replace(
                elements=elements, flops=block.work.total_flops, bytes=loaded + stored, bytes_stored=stored
            )
    return piece


def _split(saved: _Saved) -> tuple[list[Piece], dict[str, Piece]]:
    """Loops go by their function. Other blocks go by name, or by their code if it is a file's name."""
    pieces = [_piece(*each) for each in saved]
    names = Counter(piece.name for piece in pieces if not piece.is_loop)
    loops = [piece for piece in pieces if piece.is_loop and piece.name != piece.hex]
    with_loops = {piece.symbol for piece in loops}
    others = [piece for piece in pieces if piece.symbol not in with_loops]
    return loops, {piece.hex if names[piece.name] > 1 else piece.name: piece for piece in others}


def _change(name: str, old: Piece | None, new: Piece | None) -> Change:
    timings = (
        piece.origin if piece and isinstance(piece.origin, BlockTiming) else None for piece in (old, new)
    )
    return loop_change((name, old, new), *timings)


def compare_timings(sources: Sequence[Source]) -> Iterator[Change]:
    saved = [[(row, timing) for _, row, timing in saved_rows(source)] for source in sources]
    for name in _CONDITIONS:
        warn_of_differences(name, *({row.get(name) for row, _ in side} for side in saved))
    (old_loops, old_others), (new_loops, new_others) = map(_split, saved)
    yield from (_change(*pair) for pair in pair_functions(old_loops, new_loops, by_name_only=True))
    pairs = list(partners(old_others, new_others))
    if any(old and new and old.is_loop != new.is_loop for _, old, new in pairs):
        warn_caller("the two differ in their mode: some blocks ran in a loop on one side only")
    yield from (_change(*pair) for pair in pairs)
