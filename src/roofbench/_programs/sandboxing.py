"""Times a program's hottest loops in the sandbox, where their data is in L1."""

import time
import warnings
from collections.abc import Sequence

from roofbench._base.errors import MeasurementWarning, UnsupportedHostError
from roofbench._blocks.api import time_blocks
from roofbench._blocks.explain.inquiry import explain_timing
from roofbench._blocks.explain.results import Explanation
from roofbench._blocks.results import BlockTiming
from roofbench._blocks.settings import JobMaker
from roofbench._code.isa.flow import Control, Piece, joined
from roofbench._code.isa.native import native_isa
from roofbench._code.sources.block import SourceBlock
from roofbench._code.sources.pieces import block_of
from roofbench._programs.parts import Part

_DEADLINE_SECONDS = _EXPLAINING_SECONDS = 0.5
# One path must take this share of a loop's iterations to stand for it.
_USUAL_SHARE = 0.9


def loop_block(part: Part) -> SourceBlock | None:
    """The path that nearly every iteration takes, if there is one and it makes no call."""
    if not (part.counts and part.iterations and part.is_innermost_loop):
        return None
    graph, runs, isa = part.function.graph, part.counts.runs, native_isa()
    iterations = part.iterations
    path = [block for block in part.blocks if runs[block] > _USUAL_SHARE * iterations]
    detours = sum(runs[block] for block in part.blocks if block not in path)
    closings = [graph.closings[block] for block in path]
    if not path or detours > (1 - _USUAL_SHARE) * iterations:
        return None
    if any(one and one.target is None for one in closings):
        return None
    start, end = graph.starts[path[0]], graph.ends[path[-1]]
    code, on_path = part.function.code(start, end), set(path)
    body = [
        one
        for one in isa.locate(code, start)
        if graph.block_at(one.address) in on_path and one.control < Control.CALL
    ]
    if not body:
        return None
    last = closings[-1]
    branch = code[last.address - start :] if last and last.target == start else b""
    flags = ("branch_dropped", "one_path") if any(closings[:-1]) else ("branch_dropped",)
    piece = Piece(body[0].address, joined(body, code, start, isa.move), True, flags, branch)
    return block_of(part.function.file.module.elf, f"{start:#x}", piece)


def time_in_l1(blocks: Sequence[SourceBlock]) -> list[BlockTiming]:
    """Returns nothing on a host that cannot time blocks."""
    try:
        with warnings.catch_warnings(action="ignore", category=MeasurementWarning):
            return time_blocks(blocks, deadline=_DEADLINE_SECONDS, workers=2) if blocks else []
    except UnsupportedHostError:
        return []


def explain_loops(loops: Sequence[tuple[SourceBlock, BlockTiming]]) -> list[Explanation]:
    """They share a fixed time, so on a busy host the later ones stay unknown."""
    ends_at, make_job = time.monotonic() + _EXPLAINING_SECONDS, JobMaker()
    with warnings.catch_warnings(action="ignore", category=MeasurementWarning):
        return [
            explain_timing(make_job(block), timing, workers=2, ends_at=ends_at, with_removals=False)
            for block, timing in loops
        ]
