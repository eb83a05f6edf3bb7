"""What explaining a block gives."""

from collections.abc import Mapping
from enum import StrEnum

import msgspec

from roofbench._base.frozen import FrozenDict
from roofbench._blocks.results import BlockTiming


class Bottleneck(StrEnum):
    """What bounds a block. `FLOATING_POINT` includes vector integer arithmetic, which shares its pipes."""

    LATENCY = "latency"
    FRONT_END = "front_end"
    INTEGER = "integer"
    MULTIPLY = "multiply"
    DIVIDE = "divide"
    FLOATING_POINT = "floating_point"
    SHUFFLE = "shuffle"
    LOAD = "load"
    STORE = "store"
    UNKNOWN = "unknown"


class ExplainedInstruction(msgspec.Struct, frozen=True, kw_only=True):
    """One instruction's part in a block's time."""

    text: str
    on_chain: bool = False
    """It is on a dependency chain that takes all of the block's time, or nearly all."""
    cycles_saved: float | None = None
    """By removing it alone. None if it counts the loop, or if the block without it gave no sure figure."""


class Explanation(msgspec.Struct, frozen=True, kw_only=True):
    """Why a block takes the time that it does."""

    timing: BlockTiming
    bottleneck: Bottleneck = Bottleneck.UNKNOWN
    also: tuple[Bottleneck, ...] = ()
    """What else is nearly saturated, the fullest first."""
    instructions: tuple[ExplainedInstruction, ...] = ()
    lifted_cycles: float | None = None
    """What an iteration would take without the bottleneck."""
    advice: str = ""
    """One sentence on what to try, or on why the bottleneck is unknown."""
    cycles_alone: Mapping[Bottleneck, float] = FrozenDict()
    """What the work of each kind takes by itself. These are the measurements behind the answer."""
