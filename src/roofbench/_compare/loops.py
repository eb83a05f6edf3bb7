"""Pairs the loops of two builds, and compares them by the work of an iteration."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from roofbench._base.status import Status
from roofbench._blocks.results import BlockTiming
from roofbench._code.isa.flow import CALLS_FLAG
from roofbench._compare.changes import Change, Figure, partners

_OFFSET = re.compile(r"\+0x[0-9a-f]+$")
# Compilers add these to the copies that they make of a function.
_CLONE = re.compile(r"(\.(constprop|isra|part|lto_priv|llvm|localalias)(\.\d+)?)+$| \[clone [^\]]*\]")
_AGREEMENT = 1.1
# docs/performance.md gives the worst error of a loop against its function, which this flag marks.
_PLACEMENT_DOUBT = 0.3
_FLAGS_SHOWN = (CALLS_FLAG, "one_path", "data_dependent", "placement_dependent", "alignment_assumed")


class Piece(NamedTuple):
    """A loop or a block, with the work of one iteration."""

    name: str
    hex: str
    is_loop: bool
    flags: Sequence[str]
    function: str | None = None
    source: str | None = None
    elements: float | None = None
    flops: float | None = None
    bytes: float | None = None
    bytes_stored: float | None = None
    origin: object = None  # what its timing is found by

    @property
    def symbol(self) -> str:
        return _CLONE.sub("", _OFFSET.sub("", self.name))

    @property
    def label(self) -> str:
        return _CLONE.sub("", self.function or self.symbol)

    @property
    def pace(self) -> float:
        """Larger for a version of a loop that does more at a time."""
        return self.elements or self.flops or self.bytes or 1

    @property
    def task(self) -> tuple[float, float]:
        """What it does for each element, which vectorising and unrolling leave alone."""
        return round((self.flops or 0) / self.pace, 1), round((self.bytes_stored or 0) / self.pace, 1)


Pair = tuple[str, Piece | None, Piece | None]


def _main_loops(loops: Iterable[Piece]) -> list[Piece]:
    """A compiler adds slower versions of a loop, for its last elements and for arrays that overlap."""
    alike: defaultdict[tuple[object, ...], list[Piece]] = defaultdict(list)
    for loop in loops:
        alike[loop.source, loop.task].append(loop)
    main = [loop for own in alike.values() for loop in own if loop.pace == max(each.pace for each in own)]
    return sorted(
        main, key=lambda loop: int(loop.name.rpartition("+")[2], 16) if _OFFSET.search(loop.name) else 0
    )


def _paired_loops(old: list[Piece], new: list[Piece]) -> Iterator[tuple[Piece | None, Piece | None]]:
    """Equal code pairs first, then equal tasks in their order, and then a last loop on each side."""
    for key in (lambda loop: loop.hex, lambda loop: loop.task, lambda _: None):
        for value in dict.fromkeys(map(key, old)):
            ours, theirs = ([loop for loop in side if key(loop) == value] for side in (old, new))
            if len(ours) == len(theirs) == 1 or (value is not None and len(ours) == len(theirs)):
                yield from zip(ours, theirs, strict=True)
                old, new = (
                    [each for each in old if each not in ours],
                    [each for each in new if each not in theirs],
                )
    yield from ((loop, None) for loop in old)
    yield from ((None, loop) for loop in new)


def _telling_pieces(pieces: Sequence[Piece]) -> list[Piece]:
    """A function's loops stand for it. One without loops counts only if it is a single block."""
    return _main_loops(each for each in pieces if each.is_loop) or list(pieces) * (len(pieces) == 1)


def pair_functions(old: Sequence[Piece], new: Sequence[Piece], *, by_name_only: bool) -> Iterator[Pair]:
    """Unless `by_name_only`, the only function on each side is taken for the same one."""
    sides: list[defaultdict[str, list[Piece]]] = [defaultdict(list), defaultdict(list)]
    for side, pieces in zip(sides, (old, new), strict=True):
        for piece in pieces:
            side[piece.symbol].append(piece)
    if not by_name_only and len(sides[0]) == len(sides[1]) == 1:
        sides[0] = defaultdict(list, {new[0].symbol: list(old)})
    for _, ours, theirs in partners(*sides):
        label = (theirs or ours or [])[0].label
        before, after = _telling_pieces(ours or []), _telling_pieces(theirs or [])
        pairs: list[tuple[Piece | None, Piece | None]]
        if before and after and before[0].is_loop != after[0].is_loop:
            pairs = [*((each, None) for each in before), *((None, each) for each in after)]
        else:
            pairs = list(_paired_loops(before, after))
        for number, (one, other) in enumerate(pairs, 1):
            yield label if len(pairs) == 1 else f"{label} #{number}", one, other


def _work(old: Piece, new: Piece) -> tuple[str, float, float, float]:
    """Returns the unit, the work of an iteration on each side, and how far other measures put
    that in doubt."""
    if not old.is_loop:
        return "cycles", 1, 1, 0
    measures = {
        unit: (ours, theirs)
        for unit, field in (("element", "elements"), ("FLOP", "flops"), ("byte", "bytes"))
        if (ours := getattr(old, field)) and (theirs := getattr(new, field))
    }
    if not measures:
        return "cycles per iteration", 1, 1, 0
    unit, (ours, theirs) = next(iter(measures.items()))
    gaps = [abs(math.log(after / before * ours / theirs)) for before, after in list(measures.values())[1:]]
    # A loop that takes in two rows at once does more for each element. Only FLOPs can tell that from spills.
    is_disputed = unit == "element" and "FLOP" in measures and min(gaps) > math.log(_AGREEMENT)
    return f"cycles per {unit}", ours, theirs, math.expm1(max(gaps)) if is_disputed else 0


def _figure(piece: Piece, timing: BlockTiming | None, work: float) -> Figure:
    cycles, flops, moved = (
        None if each is None else each / work
        for each in (timing.cycles if timing else None, piece.flops, piece.bytes)
    )
    return Figure(piece.name, cycles, flops, moved)


def _doubt(timing: BlockTiming) -> float:
    if not timing.cycles or timing.uncertainty is None:
        return math.inf
    # A noisy figure's interval holds less often than an ok one's.
    share = timing.uncertainty / timing.cycles * (1 if timing.status is Status.OK else 2)
    return max(share, _PLACEMENT_DOUBT * ("placement_dependent" in timing.flags))


def loop_change(pair: Pair, old_timing: BlockTiming | None, new_timing: BlockTiming | None) -> Change:
    name, old, new = pair
    either = old or new
    assert either
    unit, old_work, new_work, work_doubt = _work(old or either, new or either)
    figures = old and _figure(old, old_timing, old_work), new and _figure(new, new_timing, new_work)
    if not (old and new and old_timing and new_timing):
        return Change(name, unit, *figures)
    timings = old_timing, new_timing
    flags = [flag for flag in _FLAGS_SHOWN if any(flag in each.flags for each in timings)]
    flags += [each.status.value for each in timings if each.status is not Status.OK]
    doubt = 0 if old_timing is new_timing else math.hypot(*map(_doubt, timings), work_doubt)
    if old.hex != new.hex and {CALLS_FLAG, "one_path"} & {*flags}:
        doubt = math.inf  # Each figure is for a part of its loop, and the parts may differ.
    flags += ["work_differs"] * bool(work_doubt) + ["same_code"] * (old.hex == new.hex)
    return Change(name, unit, *figures, doubt, tuple(flags))
