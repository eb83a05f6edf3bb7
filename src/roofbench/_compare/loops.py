"""Pairs the loops of two builds, and compares them by the work of an iteration."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from roofbench._base.status import Status
from roofbench._blocks.results import BlockTiming
from roofbench._code.isa.flow import CALLS_FLAG
from roofbench._code.isa.interface import Decoded
from roofbench._compare.changes import Change, Figure, partners

_OFFSET = re.compile(r"\+0x[0-9a-f]+$")
# Compilers add these to the copies that they make of a function.
_CLONE = re.compile(r"(\.(constprop|isra|part|lto_priv|llvm|localalias)(\.\d+)?)+$| \[clone [^\]]*\]")
_ARITHMETIC = re.compile(r"v?(?:f\w+|\w+[ps][sdh])")
_OPERATIONS = {"add": "add|sub|ml[as]", "multiply": "mul|madd|msub|ml[as]", "divide": "div", "root": "sqrt"}
_AGREEMENT = 1.1
# Unrolling even a loop of one operation and a counter makes it longer than this.
_SAME_LENGTH = 1.4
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
    stride_bytes: int | None = None
    vector_bits: int = 0
    mnemonics: Sequence[str] = ()

    def with_code(self, block: Decoded[Any]) -> "Piece":
        mnemonics = tuple(text.split()[0] for _, text in block.listing)
        return self._replace(
            stride_bytes=block.shape.stride_bytes, vector_bits=block.shape.vector_bits, mnemonics=mnemonics
        )

    @property
    def operations(self) -> frozenset[str]:
        """The kinds of floating-point arithmetic, which all versions of one loop share."""
        text = " ".join(filter(_ARITHMETIC.fullmatch, self.mnemonics))
        return frozenset(kind for kind, pattern in _OPERATIONS.items() if re.search(pattern, text))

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
        alike[loop.source, loop.task, loop.operations].append(loop)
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


def _changed_among_the_rest(
    old: Sequence[Piece], new: Sequence[Piece], main: Sequence[Piece]
) -> Iterator[tuple[Piece | None, Piece | None]]:
    """If the main loops are unchanged, a narrow one that did change was no mere version of them."""
    codes = {each.hex for each in main}
    rests = ([each for each in side if each.is_loop and each.hex not in codes] for side in (old, new))
    return (
        (one, other) for one, other in _paired_loops(*rests) if not (one and other and one.hex == other.hex)
    )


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
            if all(one and other and one.hex == other.hex for one, other in pairs):
                pairs += _changed_among_the_rest(ours or [], theirs or [], before)
        for number, (one, other) in enumerate(pairs, 1):
            yield label if len(pairs) == 1 else f"{label} #{number}", one, other


def _work(old: Piece, new: Piece) -> tuple[str, float, float, float]:
    """Returns the unit, each side's work in an iteration, and how far other measures put that in doubt."""
    if not old.is_loop:
        return "cycles", 1, 1, 0
    ratios = {
        field: theirs / ours
        for field in ("elements", "flops", "bytes", "stride_bytes")
        if (ours := getattr(old, field)) and (theirs := getattr(new, field))
    }
    if old.elements and new.elements:
        # A loop that takes in two rows at once does more for each element, and only FLOPs can tell that from
        # spills. Without them, the strides check the guess at the elements' type.
        checks = ("flops", "bytes") if "flops" in ratios else ("stride_bytes",)
        gaps = [abs(math.log(ratios[field] / ratios["elements"])) for field in checks if field in ratios]
        is_disputed = min(gaps, default=0) > math.log(_AGREEMENT)
        return "cycles per element", old.elements, new.elements, math.expm1(max(gaps)) if is_disputed else 0
    if old.flops and new.flops:
        return "cycles per FLOP", old.flops, new.flops, 0
    shorter, longer = sorted(len(each.mnemonics) or len(each.hex) for each in (old, new))
    may_do_more = longer > _SAME_LENGTH * shorter or old.vector_bits != new.vector_bits
    return "cycles per iteration", 1, 1, math.inf if may_do_more else 0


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
