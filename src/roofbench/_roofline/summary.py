"""The summary of any number of classified samples, in constant memory."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from roofbench._base.errors import InputError
from roofbench._base.frozen import FrozenDict
from roofbench._native.core import BIN_BITS, LOWEST_OCTAVE
from roofbench._roofline.point import Bound

if TYPE_CHECKING:
    from numpy.typing import NDArray

_BINS_PER_OCTAVE = 1 << BIN_BITS
_FIRST_BIN_ABOVE_ONE = 1 - LOWEST_OCTAVE * _BINS_PER_OCTAVE


@dataclass(frozen=True)
class Summary:
    """Counts by bound, and the spread of efficiency. `Summary()` is empty, and `+` merges exactly."""

    counts: Mapping[Bound, int] = field(default_factory=lambda: FrozenDict(dict.fromkeys(Bound, 0)))
    _lowest: float = field(default=math.inf, repr=False)
    _highest: float = field(default=-math.inf, repr=False)
    # csrc/classify/classify.h describes the histogram. As bytes it is immutable and can be compared.
    _bins: bytes = field(default=b"", repr=False)

    @property
    def total(self) -> int:
        """All samples, invalid ones included."""
        return sum(self.counts.values())

    @property
    def with_efficiency(self) -> int:
        """The samples that have an efficiency, which the quantiles describe."""
        return int(self._histogram().sum())

    @property
    def above_roof(self) -> int:
        """The exact number of samples whose efficiency exceeds 1."""
        return int(self._histogram()[_FIRST_BIN_ABOVE_ONE:].sum())

    def efficiency_quantile(self, q: float) -> float:
        """What `numpy.nanquantile` would give, within 0.2% of its value; NaN if no sample has an efficiency.

        The least and the greatest (q of 0 and 1) are exact. Efficiencies under 1e-12 all count as the
        least, and those over 1.6e7 as the greatest.
        """
        if not 0 <= q <= 1:
            raise InputError(f"a quantile lies between 0 and 1, not at {q!r}")
        if not self._bins:
            return math.nan
        cumulative = self._histogram().cumsum()
        position = q * (int(cumulative[-1]) - 1)
        below, above = (self._ranked(rank(position), cumulative) for rank in (math.floor, math.ceil))
        return below if below == above else below + (above - below) * (position % 1)

    def __add__(self, other: Summary) -> Summary:
        if not isinstance(other, Summary):
            return NotImplemented
        both = self._bins and other._bins
        return Summary(
            FrozenDict({bound: self.counts[bound] + other.counts[bound] for bound in Bound}),
            min(self._lowest, other._lowest),
            max(self._highest, other._highest),
            (self._histogram() + other._histogram()).tobytes() if both else self._bins or other._bins,
        )

    def __radd__(self, other: int) -> Summary:
        """Lets `sum` start from 0."""
        return self if other == 0 else NotImplemented

    def __hash__(self) -> int:
        return hash((*self.counts.values(), self._bins))

    def _histogram(self) -> NDArray[np.int64]:
        return np.frombuffer(self._bins, np.int64)

    def _ranked(self, rank: int, cumulative: NDArray[np.int64]) -> float:
        """The efficiency that has `rank` others below it, taken as the middle of its bin."""
        index = int(cumulative.searchsorted(rank, side="right"))
        if rank == 0:
            return self._lowest
        if rank == cumulative[-1] - 1 or index == len(cumulative) - 1:
            return self._highest
        if index == 0:
            return self._lowest
        octave, step = divmod(index - 1, _BINS_PER_OCTAVE)
        middle = math.ldexp(1 + (step + 0.5) / _BINS_PER_OCTAVE, LOWEST_OCTAVE + octave)
        return min(max(middle, self._lowest), self._highest)


def summary_from_native(counts: list[int], lowest: float, highest: float, bins: bytes) -> Summary:
    return Summary(
        FrozenDict(zip(Bound, counts, strict=True)), lowest, highest, bins if lowest <= highest else b""
    )
