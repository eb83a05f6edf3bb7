"""Chooses where each label goes, once for every format. Matplotlib and page.js only draw the result.

Lengths are typographic points. A position is a complex number, x + iy, from the axes' lower left corner.
"""

import math
from collections.abc import Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from roofbench._report.picture.roofs import RoofLine

ROOF_FONT, SMALL_FONT = 8.0, 7.5
# The cost of covering one square point of each kind of thing.
_LABEL_COST, MARKER_COST, LINK_COST, LINE_COST, DENSITY_COST = 100.0, 20.0, 4.0, 1.0, 0.2
_CLEAR_GAP = 20  # A label between two roofs that are closer than this could belong to either.
_SIDES = (1, -1, 1 - 1j, -1j, 1j, -1 + 1j, 1 + 1j, -1 - 1j)  # of a marker, best first
# The letters that are much narrower or wider than most, in ems. The widths are those of DejaVu Sans,
# Matplotlib's font, which is wider than browsers' fonts.
_LETTER_WIDTHS = {
    **dict.fromkeys(" ijlIJ.,'", 0.32),
    **dict.fromkeys("frt:;/\\|()[]-!", 0.4),
    **dict.fromkeys("ABCDGHNOQRUVXZ", 0.78),
    **dict.fromkeys("mwMW@%&#<>+=^~", 1.0),
}


class RoofLabel(NamedTuple):
    words: str
    colour: str
    width: float
    share: float  # how far along the visible part of the roof its centre is, from the left
    offset: float  # from the roof up to its centre, at a right angle


class PointLabel(NamedTuple):
    words: str
    colour: str
    width: float
    offset: tuple[float, float]  # right and up, from the point to the label's nearest side or corner
    has_leader: bool  # whether a thin line joins the two
    fits: bool  # If not, it would cover another label, so only a page shows it, once zooming makes room.


def _text_width(words: str, font: float) -> float:
    """Estimates the width without loading a font, which a page could not know anyway."""
    return font * sum(_LETTER_WIDTHS.get(letter, 0.64 if letter < "\u0250" else 1.0) for letter in words)


def _darker(colour: str) -> str:
    """Darkens a line's colour, since the lighter ones are too faint for small letters."""
    return "#" + bytes(round(0.8 * part) for part in bytes.fromhex(colour[1:])).hex()


def _line(start: complex, end: complex) -> Any:
    return np.linspace(start, end, int(abs(end - start)) + 2)


def _box(width: float, height: float) -> Any:
    """Returns positions all over a rectangle that is centred on 0."""
    along, across = (np.arange(-side / 2, side / 2 + 1) for side in (width, height))
    return np.add.outer(along, 1j * across).ravel()


class LabelPlacer:
    """Gives each label in turn the place where it hides the least. Its arguments are in data coordinates."""

    def __init__(self, view: Sequence[float], size: tuple[int, int]) -> None:
        """`view` is left, right, bottom and top, and `size` is the axes' width and height."""
        low, high = np.log([view[::2], view[1::2]])
        self._origin, self._scale = low, size / (high - low)
        # This holds the cost of covering each square point. Its border stands for all that is off the axes.
        self._costs = np.pad(np.zeros(size), 1, constant_values=10 * _LABEL_COST)

    def _positions(self, places: Any) -> Any:
        x, y = ((np.log(places) - self._origin) * self._scale).T
        return x + 1j * y

    def _cells(self, positions: Any) -> tuple[Any, ...]:
        return tuple(
            np.clip(values + 1, 0, size - 1).astype(np.intp)
            for values, size in zip((positions.real, positions.imag), self._costs.shape, strict=True)
        )

    def _mark(self, positions: Any, cost: float, radius: int = 1) -> None:
        cells = self._cells(np.add.outer(positions, _box(2 * radius, 2 * radius)))
        self._costs[cells] = np.maximum(self._costs[cells], cost)

    def avoid_points(self, places: Any, cost: float, radius: int) -> None:
        self._mark(self._positions(places), cost, radius)

    def avoid_line(self, ends: Sequence[tuple[float, float]], cost: float) -> None:
        self._mark(_line(*self._positions(ends)), cost)

    def _offsets(self, roof: RoofLine, roofs: Sequence[RoofLine], cosine: float) -> list[float]:
        """A label may lie above or below its roof, unless a parallel roof is close on that side, or on it."""
        rates = [other.rate for other in roofs if other.is_slope == roof.is_slope]
        gaps = [math.log(rate / roof.rate) * self._scale[1] * cosine for rate in rates]
        sides = [side for side in (1, -1) if not any(0 < side * gap < _CLEAR_GAP for gap in gaps)]
        rows = range(rates.count(roof.rate))  # The labels of equal roofs stack up.
        return [side * (ROOF_FONT + row * (ROOF_FONT + 3)) for row in rows for side in sides] + [0]

    def along(
        self, roof: RoofLine, ends: Sequence[tuple[float, float]], roofs: Sequence[RoofLine]
    ) -> RoofLabel:
        """Places a roof's label, even if it must cover another."""
        start, end = self._positions(ends)
        direction = np.exp(1j * math.atan2(*self._scale[::-1])) if roof.is_slope else 1 + 0j
        length, width = abs(end - start), _text_width(roof.words, ROOF_FONT)
        # It needs room at both ends, or it would seem to name a marker there.
        box = _box(width + 24, ROOF_FONT + 1) * direction
        margin = min(width / 2 + 13, length / 2)
        # The best place is at the end that is away from the ridge: a slope's left, and a flat roof's right.
        choices = [
            (distance if roof.is_slope else length - distance, offset, distance / 4 + 30 * order)
            for order, offset in enumerate(self._offsets(roof, roofs, direction.real))
            for distance in np.arange(margin, length - margin + 1, 6)
        ]
        distances, offsets, penalties = np.array(choices).T
        boxes = np.add.outer(start + (distances + 1j * offsets) * direction, box)
        best = (self._costs[self._cells(boxes)].sum(axis=1) + penalties).argmin()
        self._mark(boxes[best], _LABEL_COST)
        share = float(distances[best] / length)
        return RoofLabel(roof.words, _darker(roof.colour), width, share, float(offsets[best]))

    def beside(self, place: tuple[float, float], words: str, colour: str, gaps: Sequence[int]) -> PointLabel:
        """Places a point's label at one of the `gaps` from it. All but the first get a leader line."""
        point, width = self._positions(place), _text_width(words, SMALL_FONT)
        size = width + 2, SMALL_FONT + 1
        offsets, centres, penalties = [], [], []
        for gap, (order, side) in product(gaps, enumerate(_SIDES)):
            offset = complex(side * gap * (0.6 if side.real and side.imag else 1))
            leader = _line(point, point + offset)[5:]  # The rest lies within the point's own marker.
            offsets.append(offset)
            centres.append(point + offset + complex(side.real * size[0], side.imag * size[1]) / 2)
            penalties.append(order + 9 * (gap - gaps[0]) + self._costs[self._cells(leader)].sum())
        boxes = np.add.outer(centres, _box(*size))
        covered = self._costs[self._cells(boxes)]
        is_blocked = (covered >= _LABEL_COST).any(axis=1)
        best = int(np.lexsort([covered.sum(axis=1) + penalties, is_blocked])[0])
        offset, has_leader, fits = offsets[best], best >= len(_SIDES), not is_blocked[best]
        if fits:
            self._mark(boxes[best], _LABEL_COST)
            if has_leader:
                self._mark(_line(point, point + offset), MARKER_COST)
        return PointLabel(words, _darker(colour), width, (offset.real, offset.imag), has_leader, fits)
