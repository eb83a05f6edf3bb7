"""What timing a block gives."""

import msgspec

from roofbench._base.status import Status


class Conditions(msgspec.Struct, frozen=True, kw_only=True, gc=False):
    """Where and how a block was run."""

    host: str
    """The name of the machine."""
    cpu: str
    """The processor's model name."""
    core: int
    """The number of the CPU that ran it last."""
    clock: str
    """`counter` for the core's cycle counter; `tsc`, or `cntvct` on Arm, for a scaled timer."""
    mode: str
    memory: str
    tolerance: float
    unroll: tuple[int, int] | None
    """The two numbers of copies, or of iterations in loop mode."""
    start: str
    """The name of the start state."""
    start_values: str
    """What the registers and memory that the block reads held at the start."""
    clean_share: float | None
    """The share of the sampling time in which no other thread was seen on the core."""
    loop_branch: str | None = None
    """What closed the loop: its `own` branch, an `assumed` one, a `counter` or a `memory_counter`."""
    line_offset: int | None = None
    """Where the loop started in its 64-byte line of code."""


class BlockTiming(msgspec.Struct, frozen=True, kw_only=True, gc=False):
    """The result for one block."""

    hex: str
    status: Status
    cycles: float | None = None
    """Per iteration; None unless the status is `ok` or `noisy`."""
    uncertainty: float | None = None
    """Half a 95% interval, in cycles."""
    pages: int | None = None
    """Pages of data that the longer run touched."""
    flags: tuple[str, ...] = ()
    """What else the figure depends on, such as `aliasing` or `misaligned`."""
    detail: str = ""
    """Why the status is not `ok`."""
    conditions: Conditions | None = None
    """None if the block was never run."""
    name: str | None = None
    """Where the block came from, such as `saxpy+0x30` or a file of hex; None for bare hex."""
