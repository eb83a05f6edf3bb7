"""Timed blocks as points under their core's roofline."""

from collections import Counter
from collections.abc import Iterable

from roofbench._base.status import Status
from roofbench._blocks.placement import CoreRoof
from roofbench._blocks.rows import Row
from roofbench._report.picture.cloud import About, Sample
from roofbench._report.picture.points import Samples
from roofbench._roofline.labels import MemoryLevel
from roofbench._roofline.model import RooflineModel


def core_model(roof: CoreRoof) -> RooflineModel:
    """The ceilings at the one clock rate that turned the blocks' cycles into seconds."""
    return RooflineModel(roof.target, roof.compute, {MemoryLevel.L1: roof.bandwidth})


def _why_left_out(row: Row, roof: CoreRoof) -> str | None:
    if not row["cycles"]:
        return "that could not be timed"
    if roof.is_foreign(row):
        return "timed on another kind of processor"
    if row.get("flops") is None or row.get("bytes") is None:
        return "whose work is unknown"
    return None if row["flops"] or row["bytes"] else "with neither FLOPs nor traffic"


def _sample(row: Row, roof: CoreRoof) -> Sample:
    counts = {precision: row[f"{precision}_flops"] for precision in roof.compute}
    about = About(
        name=row["name"] or row["hex"],
        precision=max(counts, key=counts.__getitem__) if any(counts.values()) else None,
        level=MemoryLevel.L1,
        bound=row.get("bound"),
        attainable=row.get("peak_throughput"),
        efficiency=row.get("efficiency"),
        more=(("Cycles", f"{row['cycles']:.2f} ± {row['uncertainty']:.3f}, {row['status']}"),),
    )
    # The journal's JSON has no infinity, so the intensity is taken anew.
    intensity = row["flops"] / row["bytes"] if row["bytes"] else float("inf")
    return Sample(intensity, (row["flops"] or row["bytes"]) / row["seconds"], about)


def block_points(rows: Iterable[Row], roof: CoreRoof) -> Samples:
    samples, noisy = [], 0
    left_out: Counter[str] = Counter()
    for row in rows:
        if reason := _why_left_out(row, roof):
            left_out[reason] += 1
        else:
            samples.append(_sample(row, roof))
            noisy += row["status"] == Status.NOISY
    return Samples(samples, left_out, noisy)
