"""Roofline pictures, in any format. What draws them loads on first use."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from roofbench._base.files import StrPath, atomic_output, check_outputs
from roofbench._base.options import PICTURE_FORMATS, checks_option_names, output_format
from roofbench._catalog import load_model
from roofbench._roofline.model import RooflineModel

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from roofbench._report.picture.page import Part, Tables
    from roofbench._report.picture.scene import Scene

Models = RooflineModel | StrPath | Sequence[RooflineModel | StrPath]


@checks_option_names()
def plot(
    model: Models,
    points: object = None,
    *,
    precision: str | None = None,
    level: str | None = None,
    title: str | None = None,
    output: StrPath | None = None,
) -> Figure:
    """Draws a model's roofs, or compares several models, with points under them.

    Args:
        points: timed blocks or calls, a `Profile`, a `TableResult`, a frame as from `time_table` or
            `compare`, a `KernelRooflinePoint`, a tuple of intensities and achieved rates, a list of these,
            or a mapping from names to them. Timings and frames are placed under the first model.
        precision, level: draw only these roofs, and place calls and frames of samples under them.
        output: receives the picture: .png, .svg, .pdf, or .html for a page with hover, zoom and summaries.
    """
    from roofbench._report.picture.figure import draw

    if output is not None:
        check_picture(output, _listed(model))
    scene, tables = _compose(model, points, precision, level, title)
    figure = draw(scene)
    if output is not None:
        _write(output, scene, tables, figure)
    return figure


def write_picture(
    path: StrPath,
    model: Models,
    points: object = None,
    *,
    precision: str | None = None,
    level: str | None = None,
    title: str | None = None,
    more: Sequence[Part] = (),
) -> None:
    """Writes what `plot` would, but loads no Matplotlib for a page. A page ends with the parts in `more`."""
    _write(path, *_compose(model, points, precision, level, title), more=more)


def check_picture(path: StrPath, inputs: Sequence[object] = ()) -> None:
    output_format(path, PICTURE_FORMATS)
    check_outputs([path], inputs)


def _listed(model: Models) -> Sequence[RooflineModel | StrPath]:
    return model if isinstance(model, Sequence) and not isinstance(model, str) else [model]


def _compose(
    model: Models, points: object, precision: str | None, level: str | None, title: str | None
) -> tuple[Scene, Tables]:
    """The scene, and the user's own tables, which a page summarises."""
    from roofbench._report.picture.cloud import Cloud
    from roofbench._report.picture.roofs import choose_roofs
    from roofbench._report.picture.scene import compose

    models = [load_model(one) for one in _listed(model)]
    title = models[0].target if len(models) == 1 and title is None else title
    if points is None or not models:
        return compose(choose_roofs(models, precision, level), Cloud(), title), []
    from roofbench._report.picture.points import gather

    found = gather(points, models, precision, level)
    roofs = choose_roofs(
        found.models, precision, level, found.precisions, found.levels, found.read_only_levels
    )
    return compose(roofs, found.cloud, title), found.users_tables


def _write(
    path: StrPath,
    scene: Scene,
    tables: Tables,
    figure: Figure | None = None,
    more: Sequence[Part] = (),
) -> None:
    form = output_format(path, PICTURE_FORMATS)
    with atomic_output(path) as scratch:
        if form == "html":
            from roofbench._report.picture.page import page_text

            scratch.write_text(page_text(scene, tables, more), encoding="utf-8", newline="\n")
        else:
            from roofbench._report.picture.figure import draw, save

            save(figure or draw(scene), scratch, form)
