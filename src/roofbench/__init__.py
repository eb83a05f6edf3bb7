"""How fast code runs, how fast it could run, and what bounds it."""

from roofbench._base.errors import InputError, RoofbenchError, UnsupportedHostError
from roofbench._timing.blocks import iter_block_timings, time_block, time_blocks
from roofbench._timing.results import BlockTiming, Conditions, Status

__version__ = "0.1.0"

__all__ = [
    "BlockTiming",
    "Conditions",
    "InputError",
    "RoofbenchError",
    "Status",
    "UnsupportedHostError",
    "iter_block_timings",
    "time_block",
    "time_blocks",
]
