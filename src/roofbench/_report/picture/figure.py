"""Draws a scene with Matplotlib, outside pyplot and its global state."""

import io
import math
import textwrap
from collections import defaultdict
from pathlib import Path
from typing import Any, cast

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import XAxis, YAxis
from matplotlib.backend_bases import RendererBase
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.colors import LinearSegmentedColormap, LogNorm
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.markers import TICKDOWN, TICKLEFT
from matplotlib.text import Text
from matplotlib.ticker import EngFormatter, LogLocator, NullLocator, StrMethodFormatter
from matplotlib.transforms import offset_copy

from roofbench._report.names import cut_middle
from roofbench._report.picture.cloud import Density
from roofbench._report.picture.labels import ROOF_FONT, SMALL_FONT
from roofbench._report.picture.roofs import GREY, INK
from roofbench._report.picture.scene import (
    AXES_SIZE,
    DENSITY_COLOURS,
    DENSITY_TITLE,
    LEFT_SHAPE,
    RIGHT_SHAPE,
    SHAPES,
    LegendEntry,
    Scene,
)

DOTS_AN_INCH = 200
# The layout is fixed, in points. A layout engine would draw twice, and move the axes under the placed labels.
_LEFT, _RIGHT, _BELOW, _ABOVE, _LEGEND_ROW, _NOTE_ROW = 56, 14, 40, 28, 14, 10
_WIDTH = _LEFT + AXES_SIZE[0] + _RIGHT
_NOTE_LETTERS = 125

_MARKS = dict(zip((*SHAPES, LEFT_SHAPE, RIGHT_SHAPE), "osD^PXv*p<>", strict=True))
# Publishers refuse Type 3 fonts. Without dates and random names, equal pictures are equal files.
_SAVE_SETTINGS: dict[Any, Any] = {"pdf.fonttype": 42, "svg.hashsalt": "roofbench"}
_UNDATED = {"pdf": {"CreationDate": None}, "svg": {"Date": None}}
_LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}
_BACKING = {"boxstyle": "square,pad=0.15", "facecolor": "white", "edgecolor": "none", "alpha": 0.9}
_LABEL: dict[str, Any] = {"bbox": _BACKING, "in_layout": False, "clip_on": True, **_LITERAL}
_ARROW: dict[str, Any] = {"arrowstyle": "-|>", "color": INK, "linewidth": 0.8, "shrinkA": 3, "shrinkB": 3}
_LEADER: dict[str, Any] = {"arrowstyle": "-", "color": GREY, "linewidth": 0.5, "shrinkA": 0, "shrinkB": 3}


class _Picture(Figure):
    def _repr_png_(self) -> bytes:
        """Without this, a notebook would show the figure only after pyplot has been used."""
        stream = io.BytesIO()
        self.savefig(stream, format="png")
        return stream.getvalue()


class _MinorTicks(Line2D):
    """All minor ticks as one artist. Matplotlib makes five artists a tick, a quarter of a picture's time."""

    def __init__(self, axis: XAxis | YAxis) -> None:
        super().__init__([], [], linestyle="", markersize=2, markeredgewidth=0.6, color=INK, clip_on=False)
        self._axis, self._is_x = axis, isinstance(axis, XAxis)
        self.set_marker(cast(Any, TICKDOWN if self._is_x else TICKLEFT))
        self.set_transform(axis.axes.get_xaxis_transform() if self._is_x else axis.axes.get_yaxis_transform())

    def draw(self, renderer: RendererBase) -> None:
        low, high = sorted(self._axis.get_view_interval())
        if self._axis.get_scale() == "log":
            locator = LogLocator(subs="auto", numticks=99)
            ticks = [at for at in locator.tick_values(low, high) if low < at < high]
            self.set_data(*(ticks, [0] * len(ticks))[:: 1 if self._is_x else -1])
            super().draw(renderer)


class _SlopeLabel(Text):
    """Text that stays parallel to the slopes when the figure is resized or its limits change."""

    def get_rotation(self) -> float:
        return math.degrees(_slope_angle(self.axes)) if isinstance(self.axes, Axes) else 0


def _slope_angle(axes: Axes) -> float:
    (x0, y0), (x1, y1) = axes.transData.transform([(1, 1), (10, 10)])
    return math.atan2(y1 - y0, x1 - x0)


def _draw_roofs(axes: Axes, scene: Scene) -> None:
    for roof in scene.roofs:
        x, y = zip(*scene.view.ends(roof), strict=True)
        if scene.density:
            axes.plot(x, y, color="white", linewidth=3, alpha=0.85, zorder=2.5)
        width, style = (1.1, "--") if roof.is_vendor else (1.7, "-")
        axes.plot(x, y, color=roof.colour, linewidth=width, linestyle=style, zorder=3)
    for ridge in scene.ridges:
        axes.plot(ridge.intensity, ridge.rate, "|", markersize=8, markeredgewidth=1.4, color=INK, zorder=4)


def _draw_density(figure: Figure, axes: Axes, density: Density) -> None:
    counts = np.ma.masked_equal(density.counts, 0)
    scale = LogNorm(1, max(int(counts.max()), 10))
    colours = LinearSegmentedColormap.from_list("density", DENSITY_COLOURS)
    mesh = axes.pcolormesh(
        density.intensities, density.rates, counts, norm=scale, cmap=colours, rasterized=True, zorder=1
    )
    box = axes.get_position()
    bar = figure.add_axes((box.x1 + 10 / _WIDTH, box.y0, 8 / _WIDTH, box.height))
    figure.colorbar(mesh, cax=bar, format=EngFormatter(sep="")).set_label(DENSITY_TITLE, fontsize=ROOF_FONT)
    bar.yaxis.set_minor_locator(NullLocator())
    bar.tick_params(labelsize=ROOF_FONT)


def _draw_markers(axes: Axes, scene: Scene) -> None:
    size, opacity = (12, 0.6) if scene.is_crowded else (32, 1)
    if scene.links:
        left, right, rate = zip(*scene.links, strict=True)
        axes.hlines(rate, left, right, GREY, linewidth=0.6, alpha=opacity**2, zorder=4.8)
    for arrow in scene.arrows:
        start, end = (scene.markers[number].place(scene.view) for number in arrow)
        axes.annotate("", end, start, arrowprops=_ARROW, zorder=4.9)
    groups = defaultdict(list)
    for marker in scene.markers:
        groups[not marker.is_hollow, marker.shape, marker.colour].append(marker.place(scene.view))
    for (is_solid, shape, colour), places in sorted(groups.items()):
        x, y = zip(*places, strict=True)
        axes.scatter(
            x,
            y,
            s=size * (1 if is_solid else 0.65) * (1 if shape == "circle" else 0.85),
            marker=_MARKS[shape],
            facecolors=colour if is_solid else "white",
            edgecolors="white" if is_solid else colour,
            linewidths=0.4 if is_solid else 0.9,
            alpha=opacity,
            clip_on=shape not in (LEFT_SHAPE, RIGHT_SHAPE),
            zorder=5,
        )


def _draw_roof_labels(figure: Figure, axes: Axes, scene: Scene) -> None:
    for roof, label in zip(scene.roofs, scene.roof_labels, strict=True):
        start, end = np.array(scene.view.ends(roof))
        x, y = start * (end / start) ** label.share
        kind, angle = (_SlopeLabel, _slope_angle(axes)) if roof.is_slope else (Text, 0)
        right, up = -label.offset * math.sin(angle), label.offset * math.cos(angle)
        text = kind(x, y, label.words, color=label.colour, fontsize=ROOF_FONT, zorder=3.5, **_LABEL)
        text.set(ha="center", va="center", transform=offset_copy(axes.transData, figure, right, up, "points"))
        axes.add_artist(text)


def _draw_point_labels(axes: Axes, scene: Scene) -> None:
    for point, label in zip(scene.labelled_points(), scene.point_labels, strict=True):
        if label.fits:
            right, up = np.sign(label.offset).astype(int)
            leader = _LEADER | {"relpos": ((1 - right) / 2, (1 - up) / 2)} if label.has_leader else None
            text = axes.annotate(label.words, point, label.offset, "data", "offset points", leader, **_LABEL)
            text.set(ha=("right", "center", "left")[right + 1], va=("top", "center", "bottom")[up + 1])
            text.set(color=label.colour, fontsize=SMALL_FONT, zorder=4.5)


def _legend_columns(legend: list[LegendEntry]) -> int:
    """Returns the most columns that fit, by a generous estimate of the letters' widths."""

    def width(columns: int) -> float:
        parts = np.array_split([len(key.words) for key in legend], columns)
        return sum(30 + 5 * part.max() for part in parts)

    return max((n for n in range(1, len(legend) + 1) if width(n) <= AXES_SIZE[0]), default=1)


def _draw_legend(figure: Figure, legend: list[LegendEntry], columns: int, top: float) -> None:
    handles = [Line2D([], [], color=key.colour, linewidth=1.7) for key in legend]
    for handle, key in zip(handles, legend, strict=True):
        if key.shape:
            fill = "white" if key.is_hollow else key.colour
            handle.set(linestyle="", marker=_MARKS[key.shape], markersize=5, markerfacecolor=fill)
    # The words are set afterwards, since legend() skips those that start with an underscore.
    drawn = figure.legend(
        handles,
        [""] * len(legend),
        loc="upper left",
        bbox_to_anchor=(_LEFT / _WIDTH, top),
        ncols=columns,
        fontsize=ROOF_FONT,
        frameon=False,
        borderaxespad=0,
        borderpad=0,
        handlelength=1.3,
        handletextpad=0.4,
        columnspacing=1.6,
    )
    for text, key in zip(drawn.get_texts(), legend, strict=True):
        text.set(text=key.words, **_LITERAL)


def _frame(scene: Scene) -> tuple[Figure, Axes]:
    """Creates the empty axes, with their title, legend and note."""
    columns, note = _legend_columns(scene.legend), textwrap.wrap(scene.note, _NOTE_LETTERS)
    foot = math.ceil(len(scene.legend) / columns) * _LEGEND_ROW + len(note) * _NOTE_ROW
    foot += 6 if foot else 0
    width, axes_height = scene.axes_size
    height = foot + _BELOW + axes_height + _ABOVE
    figure = _Picture(figsize=(_WIDTH / 72, height / 72))
    figure.set_layout_engine("none")
    FigureCanvasAgg(figure)
    box = (_LEFT / _WIDTH, (foot + _BELOW) / height, width / _WIDTH, axes_height / height)
    axes = figure.add_axes(box, xscale="log", yscale="log", xlim=scene.view[:2], ylim=scene.view[2:])
    axes.set_xlabel(scene.axis_titles[0])
    axes.set_ylabel(scene.axis_titles[1])
    axes.xaxis.set_label_coords(0.5, -22 / axes_height)
    axes.yaxis.set_label_coords(-39 / width, 0.5)
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
    axes.yaxis.set_major_formatter(EngFormatter())
    axes.tick_params(labelsize=9)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_minor_locator(NullLocator())
        axes.add_artist(_MinorTicks(axis))
    axes.grid(color="#e4e4e4", linewidth=0.6)
    axes.set_axisbelow(True)
    axes.spines[["top", "right"]].set_visible(False)
    if scene.title:
        axes.set_title(cut_middle(scene.title, 80), loc="left", y=1, fontsize=11, **_LITERAL)
    if scene.legend:
        _draw_legend(figure, scene.legend, columns, foot / height)
    if note:
        figure.text(_LEFT / _WIDTH, 6 / height, "\n".join(note), fontsize=SMALL_FONT, color=GREY, **_LITERAL)
    return figure, axes


def draw(scene: Scene) -> Figure:
    figure, axes = _frame(scene)
    if scene.density:
        _draw_density(figure, axes, scene.density)
    _draw_roofs(axes, scene)
    _draw_markers(axes, scene)
    _draw_roof_labels(figure, axes, scene)
    _draw_point_labels(axes, scene)
    return figure


def save(figure: Figure, path: Path, form: str) -> None:
    # Given the path, Matplotlib would leave a PDF open when the disk fills.
    with mpl.rc_context(_SAVE_SETTINGS), path.open("wb") as file:
        figure.savefig(file, format=form, dpi=DOTS_AN_INCH, metadata=_UNDATED.get(form))
