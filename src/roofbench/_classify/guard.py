"""`--fail-under`: whether a table's samples are all efficient enough."""

import polars as pl

from roofbench._roofline.point import Bound
from roofbench._roofline.summary import Summary

_MOST_NAMED = 5


def shortfall(
    summary: Summary, rows: pl.LazyFrame, by: str | None, groups: pl.DataFrame | None, least: float
) -> str | None:
    """Why the check fails, if it does. A sample that cannot be judged does not pass."""
    efficiency = pl.col("efficiency")
    if not summary.total:
        return "there are no samples"
    if invalid := summary.counts[Bound.INVALID]:
        return f"{invalid:,} of {summary.total:,} samples are invalid"
    if unmeasured := summary.total - summary.with_efficiency:
        return f"{unmeasured:,} of {summary.total:,} samples have no measured efficiency"
    if summary.efficiency_quantile(0) >= least:
        return None

    if groups is not None:
        what, total, judged = (
            "groups",
            len(groups),
            groups.lazy().select(pl.col("name").fill_null(""), efficiency),
        )
    else:
        names = rows.collect_schema().names()
        name = pl.nth(names.index(by)).cast(pl.String) if by in names else pl.lit(None, pl.String)
        numbered = rows.select(efficiency, name=name).with_row_index(offset=1)
        what, total = "samples", summary.total
        judged = numbered.select(pl.col("name").fill_null(pl.format("sample {}", "index")), efficiency)
    under = judged.filter(efficiency < least)
    count, lowest = pl.collect_all(
        [under.select(pl.len()), under.sort("efficiency", "name").head(_MOST_NAMED)], engine="streaming"
    )
    if lowest.is_empty():
        return None
    listed = ", ".join(f"{name!r:.80} at {100 * share:.4g}%" for name, share in lowest.iter_rows())
    return f"{count.item():,} of {total:,} {what} are under {100 * least:g}%; the lowest: {listed}"
