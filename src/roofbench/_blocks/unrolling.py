"""How many copies of a block to time, and whether in a row or in a loop."""

from msgspec import Struct

from roofbench._base.status import NotTimeableError, Status
from roofbench._blocks.settings import Settings
from roofbench._blocks.starts import Start
from roofbench._code.isa.block import Block
from roofbench._code.isa.registers import NO_REGISTER, members
from roofbench._code.isa.trips import LoopExit, OwnBranch, own_branch
from roofbench._native import core

# Both runs and the probes together fit the smallest op cache in use, Skylake's 1,536 entries.
_LONG_INSTRUCTIONS, _LONG_BYTES = 800, 4096
_SHORT_SHARE = 4
# Below this the pipeline's filling and draining no longer cancel.
_MIN_INSTRUCTIONS, _MIN_COPIES = 96, 4
# A block too large for that many copies runs in a loop, whose counting is lost among its instructions.
_LARGE_BLOCK_ITERATIONS, _LARGE_BODY_INSTRUCTIONS = (4, 12), 400
# Even a loop's shorter run fills the largest window of instructions several times, as a real loop does.
_LOOP_INSTRUCTIONS, _MIN_LOOP_ITERATIONS, _MAX_LOOP_ITERATIONS = 8192, 16, 1024
# Three arrays of this size fit any L1.
_LOOP_ARRAY_BYTES = 8192


class Unrolling(Struct, gc=False):
    """See rb_method in csrc/blocks/protocol.h."""

    copies: tuple[int, int]
    least_copies: int  # how few the longer run may shrink to, to fit L1 or to avoid a fault
    is_loop: bool = False
    line_offset: int = 0
    copies_per_iteration: int = 0
    varies_trips: bool = False
    replaced_bytes: int = 0
    own_branch: OwnBranch | None = None


def _least_copies(count: int, long: int) -> int:
    return min(max(_MIN_INSTRUCTIONS // count, _MIN_COPIES), long)


def _sizes(block: Block, start: Start, settings: Settings) -> tuple[int, int]:
    """Returns the bytes and the instructions of a copy."""
    reloads = start.reloaded.bit_count()
    size = len(block.code) + reloads * core.RELOAD_BYTES
    if settings.unroll and size * settings.unroll[1] > core.MAX_UNROLLED_BYTES:
        raise NotTimeableError(
            Status.REJECTED,
            f"{settings.unroll[1]} copies of it take over {core.MAX_UNROLLED_BYTES} bytes, the limit",
        )
    return size, block.instruction_count + reloads


def in_a_row(block: Block, start: Start, settings: Settings) -> Unrolling:
    size, count = _sizes(block, start, settings)
    if settings.unroll:
        return Unrolling(settings.unroll, settings.unroll[1])
    fitting = max(min(_LONG_INSTRUCTIONS // count, _LONG_BYTES // size), 1)
    if fitting >= _MIN_COPIES:
        return Unrolling((fitting // _SHORT_SHARE, fitting), _least_copies(count, fitting))
    body = max(_LARGE_BODY_INSTRUCTIONS // count, 1)
    short, long = (body * iterations for iterations in _LARGE_BLOCK_ITERATIONS)
    return Unrolling((short, long), _MIN_COPIES, is_loop=True, copies_per_iteration=body)


def _trip_registers(block: Block, settings: Settings) -> list[int]:
    """Returns the registers that may set the trip count. A bound that is in no address comes first."""
    roles = block.roles
    in_addresses = roles.offsets | sum(1 << pointer for pointer in roles.pointers)
    bounds, counters = block.inputs & ~block.carried & ~in_addresses, block.carried
    kept = {*settings.general_registers, block.registers.stack}
    return [register for register in members(bounds) + members(counters) if register not in kept]


def in_a_loop(
    block: Block, start: Start, settings: Settings, loop: LoopExit | None, line_offset: int
) -> Unrolling:
    """The loop keeps its own branch if its trip count can be set. Otherwise the monitor counts."""
    size, count = _sizes(block, start, settings)
    if settings.unroll:
        unrolling = Unrolling(settings.unroll, settings.unroll[1])
    else:
        widest = max((operand.size for _, operand in block.accesses), default=1)
        long = min(_LOOP_INSTRUCTIONS // count, _LOOP_ARRAY_BYTES // widest, _MAX_LOOP_ITERATIONS)
        long = max(long, _MIN_LOOP_ITERATIONS)
        long = min(long, core.MAX_UNROLLED_BYTES // size)
        unrolling = Unrolling((long // 2, long), _least_copies(count, long), varies_trips=True)
    unrolling.is_loop, unrolling.line_offset = True, line_offset
    if loop and not start.reloaded and unrolling.copies[1] <= core.MAX_OWN_TRIPS:
        unrolling.own_branch = own_branch(loop, start.registers, _trip_registers(block, settings))
    if loop and not unrolling.own_branch and block.free_register != NO_REGISTER:
        # A comparison fuses with its branch, and so does the count that takes their place.
        unrolling.replaced_bytes = loop.comparison_bytes
    return unrolling
