"""The points of a comparison: each old one is joined to its new one by an arrow."""

import math
from typing import Any

import numpy as np

from roofbench._base.errors import InputError
from roofbench._blocks.placement import clock_hertz
from roofbench._compare.changes import COLUMNS
from roofbench._readers.tables import frames
from roofbench._report.picture.cloud import About, Cloud, Sample
from roofbench._roofline.model import RooflineModel


def is_comparison(item: Any) -> bool:
    return frames.recognise(item) and hasattr(item, "iter_rows") and set(COLUMNS) <= set(item.columns)


def _add_side(cloud: Cloud, row: dict[str, Any], side: str, model: RooflineModel) -> Sample | None:
    time, flops, moved = row[side], row[f"{side}_flops"], row[f"{side}_bytes"]
    if not time or flops is None or moved is None or not flops + moved:
        cloud.left_out.update(["without counts"] * (time is not None))
        return None
    if row["unit"].startswith("cycles"):
        if not (hertz := clock_hertz(model)):
            raise InputError(f"{model.target} has no clock rate to turn cycles into seconds: use host-1")
        time /= hertz
    facts = (
        ("Verdict", row["verdict"] or "no partner"),
        ("Time, new over old", f"{row['ratio'] or 1:.3g}" * bool(row["ratio"])),
    )
    # A pair needs only one label.
    about = About(name=row["name"] if side == "new" or row["new"] is None else None, series=side, more=facts)
    intensity = flops / moved if moved else math.inf
    cloud.add(intensity, flops / time, lambda _: about, np.array([moved / time]))
    return Sample(intensity, (flops or moved) / time, about)


def add_comparison(cloud: Cloud, frame: Any, model: RooflineModel) -> None:
    for row in frame.iter_rows(named=True):
        old, new = (_add_side(cloud, row, side, model) for side in ("old", "new"))
        if old and new:
            cloud.arrows.append((old, new))
