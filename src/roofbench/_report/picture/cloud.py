"""The points of a picture, in constant memory: markers while they are few, and counts on a grid."""

import math
from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from roofbench._roofline.batch import as_operands

MOST_MARKERS = 2000
_CELLS_AN_OCTAVE = 16
# Powers of two between which the grid lies: of FLOP/byte, and of FLOP/s.
_INTENSITY_OCTAVES, _RATE_OCTAVES = (-24, 32), (0, 76)
_COLUMNS, _ROWS = ((high - low) * _CELLS_AN_OCTAVE for low, high in (_INTENSITY_OCTAVES, _RATE_OCTAVES))
# With more cells along a side, each would be under two pixels wide and the page would grow.
_MOST_CELLS = 400
_CHUNK = 1 << 15  # its temporaries stay in L2


class About(NamedTuple):
    """What is known of a sample beside its place."""

    name: str | None = None
    series: str | None = None
    """The key under which it came with other samples."""
    precision: str | None = None
    level: str | None = None
    other_levels: tuple[tuple[str, float], ...] = ()
    """The levels that do not bind, each with the sample's intensity there."""
    bound: str | None = None
    attainable: float | None = None
    efficiency: float | None = None
    more: tuple[tuple[str, str], ...] = ()
    """Other facts, in words."""


class Sample(NamedTuple):
    intensity: float
    rate: float
    """FLOP/s, or bytes/s if the intensity is 0."""
    about: About


class Density(NamedTuple):
    counts: NDArray[np.int64]  # a row for each rate
    intensities: NDArray[np.float64]  # the cells' edges
    rates: NDArray[np.float64]


def _cell(values: NDArray[Any], octaves: tuple[int, int]) -> NDArray[np.float32]:
    """The fractional index of each value's cell."""
    with np.errstate(all="ignore"):
        cells: NDArray[np.float32] = values.astype(np.float32)
        np.log(cells, out=cells)  # Unlike log2, it has an AVX2 kernel.
    cells *= _CELLS_AN_OCTAVE / math.log(2)
    cells -= octaves[0] * _CELLS_AN_OCTAVE
    return cells


def _value(cells: Any, octaves: tuple[int, int]) -> Any:
    return np.exp2(octaves[0] + cells / _CELLS_AN_OCTAVE)


class Cloud:
    def __init__(self) -> None:
        self.count = 0
        self.left_out: Counter[str] = Counter()  # by reason
        self.noisy = 0  # timings that missed their tolerance
        self.captions: list[str] = []
        self.arrows: list[tuple[Sample, Sample]] = []  # from an old place to a new one
        self.notable: list[str] = []  # the names to label if not all can be
        self.without_flops: NDArray[np.int64] = np.zeros(_ROWS, np.int64)  # by bytes/s
        self.without_traffic: NDArray[np.int64] = np.zeros(_ROWS, np.int64)  # by FLOP/s
        self._samples: list[Sample] = []
        self._cells: NDArray[np.int64] = np.zeros(_ROWS * _COLUMNS, np.int64)

    def add(
        self,
        intensities: ArrayLike,
        achieved: ArrayLike,
        describe: Callable[[int], About] = lambda _: About(),
        byte_rates: NDArray[Any] | None = None,
    ) -> None:
        """`describe` takes an index. `byte_rates` place the samples that have no FLOPs."""
        intensity, rate = (array.reshape(-1) for array in as_operands(intensities, achieved))
        for start in range(0, intensity.size, _CHUNK):
            part = slice(start, start + _CHUNK)
            shown, rates = self._count(
                intensity[part], rate[part], None if byte_rates is None else byte_rates[part]
            )
            self.count += int(np.count_nonzero(shown))
            if self.count <= MOST_MARKERS:
                self._samples += [
                    Sample(float(intensity[start + index]), float(rates[index]), describe(start + index))
                    for index in np.flatnonzero(shown).tolist()
                ]

    def _count(
        self, intensity: NDArray[Any], rate: NDArray[Any], byte_rate: NDArray[Any] | None
    ) -> tuple[NDArray[np.bool_], NDArray[Any]]:
        """Which samples have a place, and the rates that give it."""
        column, row = _cell(intensity, _INTENSITY_OCTAVES), _cell(rate, _RATE_OCTAVES)
        on_grid = shown = (row >= 0) & (row < _ROWS) & (column >= 0) & (column < _COLUMNS)
        if not on_grid.all():
            if byte_rate is not None:
                rate = np.where(intensity == 0, byte_rate, rate)
            shown = on_grid.copy()
            shown[~on_grid] = self._count_off_grid(intensity[~on_grid], rate[~on_grid], byte_rate is not None)
            row, column = row[on_grid], column[on_grid]
        np.add.at(self._cells, (row.astype(np.int32) * _COLUMNS + column.astype(np.int32)).astype(np.intp), 1)
        return shown, rate

    def _count_off_grid(
        self, intensity: NDArray[Any], rate: NDArray[Any], has_byte_rates: bool
    ) -> NDArray[np.bool_]:
        row = _cell(rate, _RATE_OCTAVES)
        has_row = (row >= 0) & (row < _ROWS)
        left, right = has_row & (intensity == 0) & has_byte_rates, has_row & np.isposinf(intensity)
        np.add.at(self.without_flops, row[left].astype(np.intp), 1)
        np.add.at(self.without_traffic, row[right].astype(np.intp), 1)
        reasons = {
            "invalid": ~(intensity >= 0) | (rate < 0),
            "with no FLOPs (memory-bound)": intensity == 0,
            "with no measured rate": ~(rate > 0),
            "beyond the range of the axes": np.True_,
        }
        shown: NDArray[np.bool_] = left | right
        found = np.select(list(reasons.values()), range(len(reasons)))[~shown]
        self.left_out += dict(zip(reasons, np.bincount(found).tolist(), strict=False))
        return shown

    def samples(self) -> list[Sample]:
        """Every sample if they are few; otherwise one for each occupied cell at the edges."""
        if self.count <= MOST_MARKERS:
            return self._samples
        return [
            Sample(intensity, float(_value(row + 0.5, _RATE_OCTAVES)), About(f"{counts[row]:,} in this cell"))
            for intensity, counts in ((0.0, self.without_flops), (np.inf, self.without_traffic))
            for row in np.flatnonzero(counts)
        ]

    def density(self) -> Density | None:
        """The part of the grid that is in use, if the samples are too many for markers."""
        if self.count <= MOST_MARKERS:
            return None
        grid = self._cells.reshape(_ROWS, _COLUMNS)
        rows, columns = np.flatnonzero(grid.any(axis=1)), np.flatnonzero(grid.any(axis=0))
        if not rows.size:
            return None
        counts = grid[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
        step = -(-max(counts.shape) // _MOST_CELLS)
        for axis in (0, 1):
            counts = np.add.reduceat(counts, range(0, counts.shape[axis], step), axis)
        return Density(
            counts,
            _value(columns[0] + step * np.arange(counts.shape[1] + 1), _INTENSITY_OCTAVES),
            _value(rows[0] + step * np.arange(counts.shape[0] + 1), _RATE_OCTAVES),
        )
