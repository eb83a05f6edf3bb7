"""A block's floating-point operations and the bytes that it moves. docs/sources.md has the rules."""

from collections.abc import Set
from typing import NamedTuple

from roofbench._roofline.labels import FlopKind, Precision

UNCOUNTED_FLAG = "flops_uncounted"


class Work(NamedTuple):
    """What one iteration does."""

    flops: dict[Precision, int] | None  # None if some instruction's cannot be told
    bytes_loaded: int | None  # None if only running it would tell, as for `rep movsb`
    bytes_stored: int | None
    flop_kind: FlopKind | None = None  # None without FLOPs, or if it is not known

    @property
    def total_flops(self) -> int | None:
        return None if self.flops is None else sum(self.flops.values())


def overall_kind(kinds: Set[FlopKind]) -> FlopKind | None:
    """The kind of a block's FLOPs, from those of its arithmetic instructions."""
    return next((kind for kind in (FlopKind.MATRIX, FlopKind.OTHER, FlopKind.FMA) if kind in kinds), None)


class Load(NamedTuple):
    """A load of a floating-point value from a fixed address."""

    address: int  # in the program
    size: int
    timed_address: int  # where the block will look for it when it is timed


FLOPS_BY_WIDTH = {0: "flops_scalar", 128: "flops_128_bit", 256: "flops_256_bit", 512: "flops_512_bit"}
FLOPS_BY_PRECISION = tuple(
    f"{one}_flops" for one in (Precision.FP64, Precision.FP32, Precision.FP16, Precision.BF16)
)
# What is summed over the blocks of a running program.
COUNTED = (
    *("instructions", "bytes_loaded", "bytes_stored", *FLOPS_BY_PRECISION, *FLOPS_BY_WIDTH.values()),
    *(f"{FlopKind.FMA}_flops", f"{FlopKind.MATRIX}_flops"),
)
