"""Draws roofs and points with Matplotlib, outside pyplot and its global state."""

import math
import re
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.text import Text
from matplotlib.ticker import EngFormatter, FuncFormatter, NullFormatter
from matplotlib.transforms import Bbox

from roofbench._report.cloud import CELLS_AN_OCTAVE, INTENSITY_OCTAVES, MOST_MARKERS, RATE_OCTAVES, Cloud
from roofbench._report.roofs import Roofs
from roofbench._report.terminal import printable
from roofbench._roofline.labels import Precision
from roofbench._roofline.units import format_rate

# Okabe and Ito's colours, which stay apart under the common kinds of colour blindness.
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
_VENDOR_COLOUR, _POINT_COLOUR = "#777777", "#222222"
_MOST_NAMED_POINTS, _LONGEST_NAME = 24, 32
_NAME_OFFSETS = [(dx, dy) for dy in (0, -9, 9, -18, 18) for dx in (6, -6)]
_BACKING = {"boxstyle": "square,pad=0.12", "facecolor": "white", "edgecolor": "none", "alpha": 0.92}
_WORDS: dict[str, Any] = {"parse_math": False, "usetex": False}


def shorten(name: str, longest: int = _LONGEST_NAME) -> str:
    """A long C++ name loses its arguments, then its namespaces, then its middle."""
    name = printable(name)
    for noise in (r"^void\s+", r"\([^()]*\)", r"<[^<>]*>", r"\w*::"):
        while len(name) > longest and (shorter := re.sub(noise, "", name).strip()) and shorter != name:
            name = shorter
    half = (longest - 1) // 2
    return name if len(name) <= longest else f"{name[:half]}…{name[-half:]}"


class _View(NamedTuple):
    left: float
    right: float
    bottom: float
    top: float

    def fractions(self, intensity: float, rate: float) -> tuple[float, float]:
        return (
            math.log(intensity / self.left) / math.log(self.right / self.left),
            math.log(rate / self.bottom) / math.log(self.top / self.bottom),
        )


def _cell_edges(counts: Any, octaves: tuple[int, int]) -> tuple[slice, Any]:
    """The cells from the first to the last that is in use, and their edges."""
    used = np.flatnonzero(counts)
    first, last = (used[0], used[-1] + 1) if used.size else (0, -1)
    return slice(first, last), 2 ** (octaves[0] + np.arange(first, last + 1) / CELLS_AN_OCTAVE)


def _choose_view(roofs: Sequence[Roofs], cloud: Cloud) -> _View:
    peaks = [peak for machine in roofs for peak in machine.compute.values()]
    slopes = [slope for machine in roofs for slope in machine.bandwidth.values()]
    _, intensities = _cell_edges(cloud.grid.sum(axis=0), INTENSITY_OCTAVES)
    _, rates = _cell_edges(cloud.grid.sum(axis=1) + cloud.without_traffic, RATE_OCTAVES)
    left = min([min(peaks) / max(slopes) / 12, *intensities[:1] / 2])
    right = max([max(peaks) / min(slopes) * 80, *intensities[-1:] * 2])
    bottom = min([max(left * min(slopes), min(peaks) / 300), *rates[:1] / 2])
    return _View(left, right, bottom, max([*peaks, *rates[-1:]]) * 2.5)


class _Labeller:
    """Places each text at the first of its places that is free and inside the axes."""

    def __init__(self, axes: Axes) -> None:
        self._axes = axes
        self._taken: list[Bbox] = []

    def _boxes(self, text: Text) -> list[Bbox]:
        """Slanted text is covered by a row of small boxes, since its own box is mostly empty."""
        box = text.get_window_extent()
        if not text.get_rotation():
            return [box]
        side = float(text.get_fontsize()) * self._axes.figure.dpi / 72 * 1.1
        corners = np.linspace(
            (box.x0 + side / 4, box.y0 + side / 4), (box.x1 - 1.25 * side, box.y1 - 1.25 * side), 16
        )
        return [Bbox.from_bounds(x, y, side, side) for x, y in corners]

    def reserve(self, box: Bbox) -> None:
        self._taken.append(box)

    def place(self, candidates: Iterable[Text], *, required: bool) -> None:
        """A label that is required stays in its last place if none is free."""
        inside, text = self._axes.bbox, None
        for candidate in candidates:
            if text:
                text.remove()
            text, boxes = candidate, self._boxes(candidate)
            fits = all(inside.contains(*box.min) and inside.contains(*box.max) for box in boxes)
            if fits and not any(box.count_overlaps(self._taken) for box in boxes):
                self._taken += boxes
                return
        if text and not required:
            text.remove()


def _draw_roofs(
    axes: Axes, view: _View, labeller: _Labeller, machine: Roofs, own: Roofs, colour: str
) -> None:
    """A vendor's roof meets the machine's own where the vendor gives only one kind."""
    highest, fastest = (
        max((machine.compute or own.compute).values()),
        max((machine.bandwidth or own.bandwidth).values()),
    )
    style: dict[str, Any] = {"color": colour, "linewidth": 1.1 if machine.is_vendor else 1.7, "zorder": 3}
    style["linestyle"] = "--" if machine.is_vendor else "-"

    def along(words: str, x: float, y: float, **layout: Any) -> Text:
        """On its line, not beside it, where a close neighbour could claim it."""
        layout |= {"transform": axes.transAxes, "va": "center", "in_layout": False, "bbox": _BACKING}
        return axes.text(x, y, words, color=colour, fontsize=8, zorder=3.5, **layout, **_WORDS)

    for label, peak in machine.compute.items():
        axes.plot([peak / fastest, view.right], [peak, peak], **style)
        words = (
            f"{shorten(label)}  {format_rate(peak, 'OP/s' if label == Precision.INT8.name else 'FLOP/s', 4)}"
        )
        height = view.fractions(view.right, peak)[1]
        labeller.place((along(words, x, height, ha="right") for x in (0.97, 0.73, 0.85, 0.5)), required=True)
    for label, slope in machine.bandwidth.items():
        start, end = max(view.left, view.bottom / slope), highest / slope
        axes.plot([start, end], [start * slope, highest], **style)
        (x0, y0), (x1, y1) = view.fractions(start, start * slope), view.fractions(end, highest)
        words = f"{shorten(label)}  {format_rate(slope, 'B/s', 4)}"
        angle = math.degrees(math.atan2(y1 - y0, x1 - x0))
        slant = {"rotation": angle, "rotation_mode": "anchor", "transform_rotates_text": True}
        places = np.linspace((x0, y0), (x1, y1), 20)[2:14]
        labeller.place((along(words, x, y, **slant) for x, y in places), required=True)
    for peak in () if machine.is_vendor else machine.compute.values():
        ridge = peak / machine.ridge_bandwidth
        axes.plot(ridge, peak, "o", markersize=5, color=colour, markerfacecolor="white", zorder=4)
        labeller.place(
            [_beside(axes, f"{ridge:.3g}" if ridge < 1000 else f"{ridge:.0f}", ridge, peak, (4, -8), colour)],
            required=False,
        )


def _beside(axes: Axes, words: str, x: float, y: float, offset: tuple[int, int], colour: str) -> Text:
    side = "left" if offset[0] > 0 else "right"
    layout: dict[str, Any] = {"textcoords": "offset points", "ha": side, "va": "center", "in_layout": False}
    return axes.annotate(
        words, (x, y), offset, fontsize=7.5, color=colour, zorder=4.5, bbox=_BACKING, **layout, **_WORDS
    )


def _draw_density(axes: Axes, view: _View, cloud: Cloud) -> None:
    columns, intensities = _cell_edges(cloud.grid.sum(axis=0), INTENSITY_OCTAVES)
    rows, rates = _cell_edges(cloud.grid.sum(axis=1), RATE_OCTAVES)
    if rates.size:
        counts = np.ma.masked_equal(cloud.grid[rows, columns], 0)
        scale = LogNorm(1, max(int(counts.max()), 10))
        mesh = axes.pcolormesh(
            intensities, rates, counts, norm=scale, cmap="cividis_r", rasterized=True, zorder=1
        )
        axes.figure.colorbar(mesh, ax=axes, label="samples in a cell", pad=0.015, aspect=35)
    edge_rates = 2 ** (RATE_OCTAVES[0] + (np.flatnonzero(cloud.without_traffic) + 0.5) / CELLS_AN_OCTAVE)
    _draw_at_edge(axes, view, edge_rates.tolist())


def _draw_at_edge(axes: Axes, view: _View, rates: list[float]) -> None:
    if rates:
        axes.scatter([view.right] * len(rates), rates, 22, _POINT_COLOUR, marker=">", clip_on=False, zorder=5)


def _draw_markers(axes: Axes, view: _View, cloud: Cloud) -> None:
    finite = np.array([(x, y) for x, y, _ in cloud.markers if x < math.inf]).reshape(-1, 2)
    size, opacity = (26, 1) if cloud.count <= 100 else (10, 0.5)
    axes.scatter(
        finite[:, 0],
        finite[:, 1],
        size,
        _POINT_COLOUR,
        alpha=opacity,
        edgecolors="white",
        linewidths=0.4,
        zorder=5,
    )
    _draw_at_edge(axes, view, [y for x, y, _ in cloud.markers if x == math.inf])


def _name_points(axes: Axes, view: _View, labeller: _Labeller, cloud: Cloud) -> None:
    named = [(min(x, view.right), y, name) for x, y, name in cloud.markers if name]
    if len(named) > _MOST_NAMED_POINTS:
        return
    for x, y, _ in named:
        left, bottom = axes.transData.transform((x, y)) - 3
        labeller.reserve(Bbox.from_bounds(left, bottom, 6, 6))
    for x, y, name in named:
        places = (_beside(axes, shorten(name), x, y, offset, _POINT_COLOUR) for offset in _NAME_OFFSETS)
        labeller.place(places, required=False)


def _footnote(cloud: Cloud) -> str:
    notes = []
    if without_traffic := int(cloud.without_traffic.sum()):
        notes.append(f"At the right edge: {without_traffic:,} with no traffic.")
    if cloud.left_out:
        notes.append(f"Not drawn: {', '.join(f'{count:,} {why}' for why, count in cloud.left_out.items())}.")
    return " ".join(notes)


def draw(roofs: Sequence[Roofs], cloud: Cloud, title: str | None) -> Figure:
    figure = Figure(figsize=(8, 5.2), layout="constrained")
    FigureCanvasAgg(figure)
    view = _choose_view(roofs, cloud)
    axes = figure.add_subplot(xscale="log", yscale="log", xlim=view[:2], ylim=view[2:])
    axes.set_xlabel("Arithmetic intensity (FLOP/byte)")
    axes.set_ylabel("Performance (FLOP/s)")
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axes.yaxis.set_major_formatter(EngFormatter())
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_minor_formatter(NullFormatter())
    axes.grid(color="#e4e4e4", linewidth=0.6)
    axes.set_axisbelow(True)
    axes.spines[["top", "right"]].set_visible(False)
    if title:
        axes.set_title(shorten(title, 80), loc="left", **_WORDS)
    if note := _footnote(cloud):
        figure.supxlabel(note, fontsize=7.5, color=_VENDOR_COLOUR, wrap=True)
    colours = [
        _VENDOR_COLOUR if machine.is_vendor else colour
        for machine, colour in zip(roofs, _COLOURS, strict=False)
    ]
    if sum(not machine.is_vendor for machine in roofs) > 1:
        names = [shorten(machine.name, 48) for machine in roofs]
        legend = axes.legend(
            [Line2D([], [], color=colour) for colour in colours], names, loc="lower right", fontsize=8
        )
        for text in legend.get_texts():
            text.set(**_WORDS)
    (_draw_markers if cloud.count <= MOST_MARKERS else _draw_density)(axes, view, cloud)

    # Labels avoid each other by their extents, which are known only once the layout is.
    figure.draw_without_rendering()
    labeller = _Labeller(axes)
    for machine, colour in zip(roofs, colours, strict=True):
        _draw_roofs(axes, view, labeller, machine, roofs[0], colour)
    if cloud.count <= MOST_MARKERS:
        _name_points(axes, view, labeller, cloud)
    return figure
