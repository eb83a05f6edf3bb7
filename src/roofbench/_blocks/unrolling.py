"""How many copies of a block to time."""

from typing import NamedTuple

from roofbench._base.status import NotTimeableError, Status
from roofbench._blocks.settings import Settings
from roofbench._code.isa.block import Block
from roofbench._native import core

# Both runs and the probes together fit the smallest op cache in use, Skylake's 1,536 entries.
_LONG_INSTRUCTIONS, _LONG_BYTES = 800, 4096
_SHORT_SHARE = 4
# Below this the pipeline's filling and draining no longer cancel.
_LEAST_INSTRUCTIONS, _LEAST_COPIES = 96, 4
# Past about 64 iterations the loop's own branch costs Zen 3 up to a cycle more, and not in every run.
_LOOP_INSTRUCTIONS, _LEAST_LOOP_ITERATIONS, _MOST_LOOP_ITERATIONS = 400, 16, 48


class Unrolling(NamedTuple):
    copies: tuple[int, int]
    least_copies: int  # how far the longer run may shrink to keep its data in L1, or to stop short of a fault


def choose_unrolling(block: Block, reloaded: int, settings: Settings) -> Unrolling:
    reloads = reloaded.bit_count()
    size, count = len(block.code) + reloads * core.RELOAD_BYTES, block.instruction_count + reloads
    if settings.unroll:
        if size * settings.unroll[1] > core.MAX_UNROLLED_BYTES:
            raise NotTimeableError(
                Status.REJECTED,
                f"{settings.unroll[1]} copies of it take over {core.MAX_UNROLLED_BYTES} bytes, the limit",
            )
        return Unrolling(settings.unroll, settings.unroll[1])
    if settings.mode == "loop":
        long = max(min(_LOOP_INSTRUCTIONS // count, _MOST_LOOP_ITERATIONS), _LEAST_LOOP_ITERATIONS)
    else:
        long = max(min(_LONG_INSTRUCTIONS // count, _LONG_BYTES // size), _LEAST_COPIES)
    least = max(_LEAST_INSTRUCTIONS // count, _LEAST_COPIES)
    return Unrolling((long // _SHORT_SHARE, long), min(least, long))
