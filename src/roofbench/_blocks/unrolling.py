"""How many copies of a block to time."""

from roofbench._base.status import NotTimeableError, Status
from roofbench._blocks.settings import Settings
from roofbench._code.isa.block import Block
from roofbench._native import core

# Both runs and the probes together fit the smallest op cache in use, Skylake's 1,536 entries.
_LONG_INSTRUCTIONS, _LONG_BYTES = 800, 4096
_SHORT_SHARE = 4
# Below this the pipeline's filling and draining no longer cancel.
_MIN_INSTRUCTIONS, _MIN_COPIES = 96, 4
# Past about 64 iterations the loop's own branch costs Zen 3 up to a cycle more, and not in every run.
_LOOP_INSTRUCTIONS, _MIN_LOOP_ITERATIONS, _MAX_LOOP_ITERATIONS = 400, 16, 48


def choose_unrolling(block: Block, reloaded: int, settings: Settings) -> tuple[tuple[int, int], int]:
    """Returns both runs' copies, and how few the longer may shrink to, to fit L1 or to avoid a fault."""
    reloads = reloaded.bit_count()
    size, count = len(block.code) + reloads * core.RELOAD_BYTES, block.instruction_count + reloads
    if settings.unroll:
        if size * settings.unroll[1] > core.MAX_UNROLLED_BYTES:
            raise NotTimeableError(
                Status.REJECTED,
                f"{settings.unroll[1]} copies of it take over {core.MAX_UNROLLED_BYTES} bytes, the limit",
            )
        return settings.unroll, settings.unroll[1]
    if settings.mode == "loop":
        long = max(min(_LOOP_INSTRUCTIONS // count, _MAX_LOOP_ITERATIONS), _MIN_LOOP_ITERATIONS)
    else:
        long = max(min(_LONG_INSTRUCTIONS // count, _LONG_BYTES // size), _MIN_COPIES)
    least = max(_MIN_INSTRUCTIONS // count, _MIN_COPIES)
    return (long // _SHORT_SHARE, long), min(least, long)
