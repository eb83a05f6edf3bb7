"""A classified table's answers as rows of text, for the terminal and for HTML."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from roofbench._base.wording import counted
from roofbench._report.messages import printable
from roofbench._report.names import shorten_apart
from roofbench._report.pytorch_tables import account_cells, forecast_cells
from roofbench._roofline.labels import compute_unit, read_label
from roofbench._roofline.model import RooflineModel
from roofbench._roofline.point import Bound
from roofbench._roofline.units import format_rate, format_seconds

if TYPE_CHECKING:
    import polars as pl

    from roofbench._classify.api import TableResult

QUANTILES = {"min": 0.0, "p10": 0.1, "median": 0.5, "p90": 0.9, "max": 1.0}

_GROUPS_SHOWN, _LONGEST_NAME, _LONGEST_SHAPE = 10, 48, 96


class TextTable(NamedTuple):
    """The cells are users' text, not yet escaped. The first column names the row; the others are figures."""

    title: str
    headers: list[str]
    rows: list[list[str]]
    has_long_names: bool = False


def compute_rate(model: RooflineModel, precision: str) -> str:
    return format_rate(model.peak_compute[precision], compute_unit(precision, model.work_unit))


def summary_lines(result: TableResult) -> list[str]:
    """Sentences that go above the tables."""
    from roofbench._classify.api import read_only_levels  # It loads Polars, which `models` does not need.

    model, total = result.model, result.summary.total
    ceilings = [f"{label} {compute_rate(model, label)}" for label in result.precisions]
    ceilings += [f"{label} {format_rate(model.peak_bandwidth[label], 'B/s')}" for label in result.levels]
    ceilings += [
        f"{read_label(level)} {format_rate(model.peak_read_bandwidth[level], 'B/s')}"
        for level in read_only_levels(result)
    ]
    if len(result.precisions) == len(result.levels) == 1:
        ceilings.append(
            f"ridge at {model.ridge_point(*result.precisions, *result.levels):.4g} {model.work_unit}/byte"
        )
    return [f"{counted(total, 'sample')} on {model.target}", ", ".join(ceilings), *result.notes]


def summary_warnings(result: TableResult) -> list[str]:
    """Warnings about invalid samples and samples above the roof, which add to `result.warnings`."""
    summary, found = result.summary, []
    if invalid := summary.counts[Bound.INVALID]:
        places = [
            f"\n  {printable(f'{file}, row {row:,}: {why}')}" for file, row, why in result.first_invalid
        ]
        more = "\n  The output's column invalid_reason has the others." * (invalid > len(places))
        found.append(f"{invalid:,} of {summary.total:,} samples are invalid:{''.join(places)}{more}")
    if summary.above_roof:
        found.append(
            f"{summary.above_roof:,} of {summary.total:,} samples are above the roof: check the model, "
            "--precision and the units, or try a cache with --level"
        )
    return found


def summary_tables(result: TableResult) -> list[TextTable]:
    tables = [_by_bound(result), _efficiency(result), _groups(result.groups, result.by)]
    if (account := result.time_account) is not None:
        tables += [_groups(result.groups_by_shape, "shape")] * (result.by != "shape")
        tables.append(TextTable(*account_cells(account), has_long_names=True))
        if forecast := result.forecast:
            tables.append(TextTable(*forecast_cells(forecast, account), has_long_names=True))
    return [table for table in tables if table.rows]


def _percent(share: float) -> str:
    return f"{100 * share:.3g}%" if not 9.995 <= share < 1e4 else f"{100 * share:,.0f}%"


def _table(title: str, columns: dict[str, tuple[Sequence[Any], Callable[[Any], str]]]) -> TextTable:
    """A table that leaves out the columns that have no figure at all."""
    shown = {
        header: ["-" if value is None else write(value) for value in values]
        for index, (header, (values, write)) in enumerate(columns.items())
        if index == 0 or any(value is not None for value in values)
    }
    return TextTable(title, list(shown), [list(row) for row in zip(*shown.values(), strict=True)])


def _shares(values: Sequence[float | None]) -> list[float | None]:
    total = sum(value or 0 for value in values)
    return [value / total if value is not None and total else None for value in values]


def _by_bound(result: TableResult) -> TextTable:
    limits = result.limits.to_dict(as_series=False)
    has_several = {"memory": len(result.levels) > 1, "compute": len(result.precisions) > 1}
    pairs = zip(limits["bound"], limits["ceiling"], strict=True)
    names = [f"{bound} ({ceiling})" if has_several[bound] else bound for bound, ceiling in pairs]
    samples, seconds, ideal = limits["samples"], limits["seconds"], limits["ideal_seconds"]
    for bound, count in result.summary.counts.items():
        if bound.label not in limits["bound"] and (count or bound != Bound.INVALID):
            at = 0 if bound == Bound.MEMORY else len(names)
            for column, value in zip(
                (names, samples, seconds, ideal), (bound.label, count, None, None), strict=True
            ):
                column.insert(at, value)
    return _table(
        "By bound",
        {
            "bound": (names, str),
            "samples": (samples, "{:,}".format),
            "share": (_shares(samples), "{:.1%}".format),
            "time": (seconds, format_seconds),
            "share of time": (_shares(seconds), "{:.1%}".format),
            "ideal time": (ideal, format_seconds),
        },
    )


def _efficiency(result: TableResult) -> TextTable:
    summary = result.summary
    quantiles = [_percent(summary.efficiency_quantile(q)) for q in QUANTILES.values()]
    rows = [["efficiency", *quantiles, f"{summary.above_roof:,}"]] if summary.with_efficiency else []
    return TextTable("Efficiency", ["", *QUANTILES, "above the roof"], rows)


def _groups(groups: pl.DataFrame | None, by: str | None) -> TextTable:
    if groups is None or by is None:
        return TextTable("", [], [])
    top = groups.head(_GROUPS_SHOWN).to_dict(as_series=False)
    orders = {"seconds_to_gain": "Most time to gain", "ideal_seconds": "Most ideal time"}
    order = next((title for name, title in orders.items() if any(top[name])), "Least efficient")
    names = shorten_apart(
        [name or "(no name)" for name in top["name"]], _LONGEST_SHAPE if by == "shape" else _LONGEST_NAME
    )
    return _table(
        order + (f": {_GROUPS_SHOWN} of {len(groups):,}" if len(groups) > _GROUPS_SHOWN else ""),
        {
            f"by {by}": (names, str),
            "samples": (top["samples"], "{:,}".format),
            "bound": (top["bound"], str),
            "efficiency": (top["efficiency"], _percent),
            "time": (top["seconds"], format_seconds),
            "ideal time": (top["ideal_seconds"], format_seconds),
            "to gain": (top["seconds_to_gain"], format_seconds),
        },
    )._replace(has_long_names=True)
