"""A scene is everything that a picture shows. It is decided once, and each format only draws it."""

import math
from collections.abc import Sequence
from itertools import chain, cycle, repeat
from typing import NamedTuple

import numpy as np

from roofbench._report.names import cut_middle, shorten_apart
from roofbench._report.picture import labels
from roofbench._report.picture.cloud import MOST_MARKERS, About, Cloud, Density, Sample
from roofbench._report.picture.roofs import GREY, INK, Ridge, RoofLine, Roofs, display_label
from roofbench._roofline.labels import FLOP
from roofbench._roofline.units import format_rate

DENSITY_TITLE = "samples in a cell"
# A figure's axes, in points, without and with a colour bar. A page stretches them to its window.
AXES_SIZE, _AXES_SIZE_WITH_BAR = (506, 306), (456, 306)
# This is Cynthia Brewer's YlGnBu scale. It darkens steadily, so reading it needs no colour vision.
DENSITY_COLOURS = ("#C7E9B4", "#7FCDBB", "#41B6C4", "#1D91C0", "#225EA8", "#253494", "#081D58")
# Shapes go by Plotly's names. The triangles that point sideways are kept for samples at the edges.
SHAPES = ("circle", "square", "diamond", "triangle-up", "cross", "x", "triangle-down", "star", "pentagon")
LEFT_SHAPE, RIGHT_SHAPE = "triangle-left", "triangle-right"
_MOST_NAMES, _MOST_REPEATS, _MOST_CAPTIONS = 24, 2, 3
_NEAR = 3  # Samples of one name share a label if they lie within this factor of each other.
_FEW_SAMPLES = 100
_RIDGE_LABEL_GAPS, _NAME_GAPS = [5, 12], [5, 14, 24, 36, 50]  # in points, from a point to its label
# At least this share of the width lies right of every ridge, for the labels of the flat roofs.
_FLAT_SHARE = 0.3
# At least this share of the height lies above the highest roof, for its label.
_HEADROOM = 0.07


class View(NamedTuple):
    left: float
    right: float
    bottom: float
    top: float

    def ends(self, roof: RoofLine) -> list[tuple[float, float]]:
        if not roof.is_slope:
            return [(roof.corner, roof.rate), (self.right, roof.rate)]
        return [(x, x * roof.rate) for x in (max(self.left, self.bottom / roof.rate), roof.corner)]


class Marker(NamedTuple):
    """A sample at one level. With an intensity of 0 or infinity it stays at an edge of the view."""

    intensity: float
    rate: float  # FLOP/s, or bytes/s if the intensity is 0
    shape: str
    colour: str
    is_hollow: bool
    name: str | None
    facts: list[tuple[str, str]]

    def place(self, view: View) -> tuple[float, float]:
        if self.intensity == 0:
            return view.left, view.left * self.rate
        return min(self.intensity, view.right), self.rate


class Link(NamedTuple):
    """A line that joins the markers of one sample."""

    left: float
    right: float
    rate: float


class Name(NamedTuple):
    words: str
    marker: int


class LegendEntry(NamedTuple):
    """An entry shows a marker, or a line if it has no shape."""

    words: str
    colour: str
    shape: str | None = None
    is_hollow: bool = False


class Scene(NamedTuple):
    title: str | None
    view: View
    roofs: list[RoofLine]
    ridges: list[Ridge]
    markers: list[Marker]
    is_crowded: bool
    links: list[Link]
    names: list[Name]
    density: Density | None
    legend: list[LegendEntry]
    note: str
    axes_size: tuple[int, int]  # for which the labels were placed
    roof_labels: Sequence[labels.RoofLabel] = ()  # one for each roof
    point_labels: Sequence[labels.PointLabel] = ()  # one for each of the `labelled_points`
    arrows: Sequence[tuple[int, int]] = ()  # from one marker to another
    work_unit: str = FLOP

    @property
    def axis_titles(self) -> tuple[str, str]:
        return f"Arithmetic intensity ({self.work_unit}/byte)", f"Performance ({self.work_unit}/s)"

    def labelled_points(self) -> list[tuple[float, float]]:
        ridges = [(ridge.intensity, ridge.rate) for ridge in self.ridges]
        return ridges + [self.markers[name.marker].place(self.view) for name in self.names]


def _group(about: About, shows_precision: bool) -> str:
    """Samples of one group share a shape."""
    precision = about.precision if shows_precision else None
    return ", ".join(filter(None, [about.series, precision and display_label(precision)]))


def _facts(sample: Sample, unit: str) -> list[tuple[str, str]]:
    intensity, rate, about = sample
    levels = [(about.level, intensity), *about.other_levels]
    facts = {
        "Series": about.series,
        "Achieved": format_rate(rate, f"{unit}/s" if intensity else "B/s", 4),
        **{
            f"Intensity at {display_label(level)}" if level else "Intensity": f"{value:.4g} {unit}/byte"
            if value < math.inf
            else "no traffic"
            for level, value in levels
        },
        "Precision": about.precision and display_label(about.precision),
        "Bound": about.bound,
        "Tightest level": about.level and about.other_levels and display_label(about.level),
        "Attainable": about.attainable and format_rate(about.attainable, f"{unit}/s", 4),
        "Efficiency": about.efficiency and f"{100 * about.efficiency:.3g}%",
        **dict(about.more),
    }
    return [(key, value) for key, value in facts.items() if value and isinstance(value, str)]


def _markers_and_legend(
    samples: Sequence[Sample], roofs: Roofs
) -> tuple[list[Marker], list[Link], list[LegendEntry]]:
    """Shape shows the series and precision. Colour shows the level, or the series if there is one level."""
    abouts = [sample.about for sample in samples]
    shows_precision = len({about.precision for about in abouts} - {None}) > 1
    groups = {_group(about, shows_precision): about.series for about in abouts}
    shapes = dict(zip(groups, cycle(SHAPES)))
    levels = {level for about in abouts for level in (about.level, *dict(about.other_levels)) if level}
    series = dict.fromkeys(filter(None, groups.values())) if len(levels) < 2 else {}
    series_colours: dict[str | None, str] = dict(
        zip(series, chain(roofs.spare_colours(), repeat(GREY)), strict=False)
    )

    markers, links = [], []
    for sample in samples:
        intensity, rate, about = sample
        shape, facts = shapes[_group(about, shows_precision)], _facts(sample, roofs.work_unit)
        places = [(level, value) for level, value in about.other_levels if 0 < value < math.inf]
        # The level that binds comes last, so that it lies on top.
        for level, value in [*places, (about.level, intensity)]:
            own_shape = {0: LEFT_SHAPE, math.inf: RIGHT_SHAPE}.get(value, shape)
            colour = series_colours.get(about.series) or roofs.level_colours.get(level or "", INK)
            markers.append(Marker(value, rate, own_shape, colour, level != about.level, about.name, facts))
        if places:
            values = [value for _, value in places] + [intensity] * (0 < intensity < math.inf)
            links.append(Link(min(values), max(values), rate))

    legend = [
        LegendEntry(cut_middle(display_label(level), 40), colour, SHAPES[0])
        for level, colour in roofs.level_colours.items()
        if level in levels and len(levels) > 1
    ]
    if links:
        legend.append(LegendEntry("a level that does not bind", GREY, SHAPES[0], is_hollow=True))
    legend += [
        LegendEntry(cut_middle(group, 40), series_colours.get(own_series, INK), shapes[group])
        for group, own_series in groups.items()
        if group
    ]
    return markers, links, legend


def _is_near(one: Marker, other: Marker) -> bool:
    pairs = (one.intensity, other.intensity), (one.rate, other.rate)
    return all(min(pair) * _NEAR >= max(pair) for pair in pairs)


def _choose_names(markers: Sequence[Marker], notable: Sequence[str]) -> list[Name]:
    """Labels each name at its median rate, and again far from there. Too many labels would hide points."""
    named: dict[str, list[int]] = {}
    for index, marker in enumerate(markers):
        if marker.name and not marker.is_hollow:
            named.setdefault(marker.name, []).append(index)
    if len(named) > _MOST_NAMES:
        named = {name: named[name] for name in notable if name in named}
    firsts, repeats = [], []
    for words, indices in zip(shorten_apart(list(named)), named.values(), strict=True):
        chosen = [sorted(indices, key=lambda index: markers[index].rate)[len(indices) // 2]]
        for index in indices:
            if len(chosen) <= _MOST_REPEATS and not any(
                _is_near(markers[index], markers[at]) for at in chosen
            ):
                chosen.append(index)
        firsts.append(Name(words, chosen[0]))
        repeats += [Name(words, index) for index in chosen[1:]]
    return (firsts + repeats)[:_MOST_NAMES]


def _choose_view(roofs: Sequence[RoofLine], markers: Sequence[Marker], density: Density | None) -> View:
    peaks = [roof.rate for roof in roofs if not roof.is_slope]
    slopes = [roof.rate for roof in roofs if roof.is_slope]
    intensities = [marker.intensity for marker in markers if 0 < marker.intensity < math.inf]
    rates = [marker.rate for marker in markers if marker.intensity]
    if density:
        intensities += density.intensities[[0, -1]].tolist()
        rates += density.rates[[0, -1]].tolist()
    left = min([min(peaks) / max(slopes) / 12, *(value / 2 for value in intensities)])
    ridge = max(peaks) / min(slopes)
    flat_span = max((ridge / left) ** (_FLAT_SHARE / (1 - _FLAT_SHARE)), 10)
    right = max([ridge * flat_span, *(value * 2 for value in intensities)])
    rates += [left * marker.rate for marker in markers if marker.intensity == 0]
    bottom = min([max(left * min(slopes), min(peaks) / 300), *(rate / 2 for rate in rates)])
    highest = max([*peaks, *rates])
    return View(left, right, bottom, highest * max(2, (highest / bottom) ** _HEADROOM))


def _note(cloud: Cloud) -> str:
    notes = []
    if count := int(cloud.without_flops.sum()):
        notes.append(f"At the left edge: {count:,} with no FLOPs, under the slopes by share of bandwidth.")
    if count := int(cloud.without_traffic.sum()):
        notes.append(f"At the right edge: {count:,} with no traffic.")
    if cloud.left_out:
        notes.append(f"Not drawn: {', '.join(f'{count:,} {why}' for why, count in cloud.left_out.items())}.")
    if cloud.noisy:
        notes.append(f"Noisy, and so less sure: {cloud.noisy:,} of the timings.")
    captions = list(dict.fromkeys(cloud.captions))
    notes += [cut_middle(caption, 200) for caption in captions[:_MOST_CAPTIONS]]
    if len(captions) > _MOST_CAPTIONS:
        notes.append(f"And {len(captions) - _MOST_CAPTIONS:,} more such notes.")
    return " ".join(notes)


def _with_labels(scene: Scene) -> Scene:
    view = scene.view
    placer = labels.LabelPlacer(view, scene.axes_size)
    if density := scene.density:
        rows, columns = np.nonzero(density.counts)
        cells = np.column_stack([density.intensities[columns], density.rates[rows]])
        placer.avoid_points(cells, labels.DENSITY_COST, radius=1)
    for roof in scene.roofs:
        placer.avoid_line(view.ends(roof), labels.LINE_COST)
    for link in scene.links:
        placer.avoid_line([(link.left, link.rate), (link.right, link.rate)], labels.LINK_COST)
    points = scene.labelled_points()
    placer.avoid_points(points + [one.place(view) for one in scene.markers], labels.MARKER_COST, radius=3)

    roof_labels = [placer.along(roof, view.ends(roof), scene.roofs) for roof in scene.roofs]
    texts = [(ridge.words, ridge.colour, _RIDGE_LABEL_GAPS) for ridge in scene.ridges]
    texts += [(name.words, INK, _NAME_GAPS) for name in scene.names]
    point_labels = [placer.beside(point, *text) for point, text in zip(points, texts, strict=True)]
    return scene._replace(roof_labels=roof_labels, point_labels=point_labels)


def _arrows(cloud: Cloud, markers: Sequence[Marker]) -> list[tuple[int, int]]:
    numbers = {(marker.intensity, marker.rate): number for number, marker in enumerate(markers)}
    pairs = ((numbers.get(old[:2]), numbers.get(new[:2])) for old, new in cloud.arrows)
    return [(old, new) for old, new in pairs if old is not None and new is not None and old != new]


def compose(roofs: Roofs, cloud: Cloud, title: str | None) -> Scene:
    markers, links, legend = _markers_and_legend(cloud.samples(), roofs)
    density = cloud.density()
    scene = Scene(
        title=title,
        view=_choose_view(roofs.lines, markers, density),
        roofs=roofs.lines,
        ridges=roofs.ridges,
        markers=markers,
        is_crowded=cloud.count > _FEW_SAMPLES,
        links=links,
        names=_choose_names(markers, cloud.notable) if cloud.count <= MOST_MARKERS else [],
        density=density,
        legend=[LegendEntry(*machine) for machine in roofs.machine_colours] + legend,
        note=_note(cloud).replace("no FLOPs", f"no {roofs.work_unit}s"),
        work_unit=roofs.work_unit,
        axes_size=_AXES_SIZE_WITH_BAR if density else AXES_SIZE,
        arrows=_arrows(cloud, markers),
    )
    return _with_labels(scene)
