"""A scene as one HTML file that needs no network. page.js draws it, with Plotly."""

import base64
import hashlib
import math
from collections.abc import Iterator, Sequence
from importlib.resources import files
from string import Template
from typing import TYPE_CHECKING, Any

import msgspec
from plotly.offline import get_plotlyjs  # type: ignore[import-untyped]

from roofbench._programs.results import Profile
from roofbench._report.messages import printable
from roofbench._report.picture.labels import ROOF_FONT, SMALL_FONT
from roofbench._report.picture.markup import row_of, text
from roofbench._report.picture.profile_page import profile_parts
from roofbench._report.picture.roofs import GREY, INK
from roofbench._report.picture.scene import DENSITY_COLOURS, DENSITY_TITLE, Scene
from roofbench._report.summary_tables import TextTable, summary_lines, summary_tables, summary_warnings

if TYPE_CHECKING:
    from roofbench._classify.api import TableResult

Part = str | TextTable | Profile
Tables = Sequence[tuple[str | None, "TableResult | Profile"]]


def _table(table: TextTable) -> str:
    body = "\n".join(row_of(cells, "td") for cells in table.rows)
    return (
        f"<section><table><caption>{text(table.title)}</caption>\n"
        f"<thead>{row_of(table.headers, 'th')}</thead>\n<tbody>{body}</tbody></table></section>"
    )


def _part(part: Part) -> str:
    if isinstance(part, Profile):
        return "\n".join(_summaries([(None, part)]))
    return f"<p>{text(part)}</p>" if isinstance(part, str) else _table(part)


def _summaries(tables: Tables) -> Iterator[str]:
    for index, (key, item) in enumerate(tables):
        if isinstance(item, Profile):
            yield f"<h2>{text(key or ' '.join(item.command))}</h2>"
            yield from profile_parts(item, f"row-{index}-")
            continue
        yield f"<h2>{text(key or 'Summary')}</h2>"
        yield from map(_part, summary_lines(item))
        for warning in (*item.warnings, *summary_warnings(item)):
            lines = "<br>".join(map(text, warning.split("\n")))
            yield f'<p class="warning">Warning: {lines}</p>'
        yield from map(_table, summary_tables(item))


def _scene_json(scene: Scene) -> str:
    # Kernel names run to kilobytes and repeat with each launch, so markers refer to a list of them.
    full_names = {name: index for index, name in enumerate(dict.fromkeys(m.name for m in scene.markers))}
    markers = [
        marker._asdict()
        | {
            "intensity": None if marker.intensity == math.inf else marker.intensity,
            "name": full_names[marker.name],
            "facts": [list(map(printable, fact)) for fact in marker.facts],
        }
        for marker in scene.markers
    ]
    content: dict[str, Any] = {
        "titles": {"x": scene.axis_titles[0], "y": scene.axis_titles[1], "density": DENSITY_TITLE},
        "work_unit": scene.work_unit,
        "density_colours": DENSITY_COLOURS,
        "fonts": {"roof": ROOF_FONT, "small": SMALL_FONT},
        "axes_size": scene.axes_size,
        "ink": INK,
        "grey": GREY,
        "view": scene.view._asdict(),
        "markers": markers,
        "full_names": [name and printable(name) for name in full_names],
        "arrows": scene.arrows,
        "is_crowded": scene.is_crowded,
        "density": scene.density and {key: array.tolist() for key, array in scene.density._asdict().items()},
    }
    for field in ("roofs", "ridges", "links", "names", "legend", "roof_labels", "point_labels"):
        content[field] = [item._asdict() for item in getattr(scene, field)]
    # With no "<", nothing in it can end its element or open a comment.
    return msgspec.json.encode(content).decode().replace("<", "\\u003c")


def _permit(script: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()}'"


def page_text(scene: Scene, tables: Tables, more: Sequence[Part]) -> str:
    """The summaries of `tables` follow the picture, and then `more`."""
    here = files("roofbench._report.picture")
    plotly = get_plotlyjs()
    script = (here / "page.js").read_text(encoding="utf-8")
    return Template((here / "page.html").read_text(encoding="utf-8")).substitute(
        title=text(scene.title or "Roofline"),
        note=text(scene.note),
        tables="\n".join([*_summaries(tables), *map(_part, more)]),
        scene=_scene_json(scene),
        permitted=f"{_permit(plotly)} {_permit(script)}",
        plotly=plotly,
        script=script,
    )
