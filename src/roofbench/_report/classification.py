"""A classified table's answers, for the terminal or as JSON. docs/formats.md has the keys."""

import math
import sys
from typing import Any

import polars as pl

from roofbench._base.streaming import batches_of
from roofbench._base.tables import json_table
from roofbench._classify.api import TableResult
from roofbench._classify.passes import TABLE_KIND
from roofbench._report.messages import warn
from roofbench._report.summary_tables import QUANTILES, summary_lines, summary_tables, summary_warnings
from roofbench._report.terminal import names_last, print_parts, text_table
from roofbench._roofline.model import model_to_document

_GROUPS_IN_JSON = 1000


def report_classification(result: TableResult, *, as_json: bool = False) -> None:
    if as_json:
        sys.stdout.writelines(json_table(batches_of(result.rows), TABLE_KIND, _describe(result)))
    else:
        print_parts(*summary_lines(result))
        for table in summary_tables(result):
            if table.has_long_names:
                print_parts("", table.title, *names_last(table.headers, table.rows))
            else:
                print_parts("", text_table(table.headers, table.rows))
    for warning in summary_warnings(result):
        warn(warning)


def _describe(result: TableResult) -> dict[str, object]:
    """The keys that go before the rows."""

    def with_infinity(figures: dict[str, Any]) -> dict[str, Any]:
        return {name: "Infinity" if value == math.inf else value for name, value in figures.items()}

    def listed(groups: pl.DataFrame | None) -> list[dict[str, Any]]:
        return [] if groups is None else list(map(with_infinity, groups.head(_GROUPS_IN_JSON).to_dicts()))

    summary, of_profiles = result.summary, dict[str, object]()
    if (account := result.time_account) is not None:
        of_profiles = {"groups_by_shape": listed(result.groups_by_shape), "time_account": account.to_dicts()}
    if forecast := result.forecast:
        of_profiles["forecast"] = forecast._asdict() | {"model": model_to_document(forecast.model)}
    return {
        "model": model_to_document(result.model),
        "precisions": result.precisions,
        "levels": result.levels,
        "summary": {
            "total": summary.total,
            "counts": {bound.label: count for bound, count in summary.counts.items()},
            "with_efficiency": summary.with_efficiency,
            "above_roof": summary.above_roof,
            "efficiency": with_infinity(
                {name: summary.efficiency_quantile(q) for name, q in QUANTILES.items()}
            ),
        },
        "limits": [with_infinity(limit) for limit in result.limits.to_dicts()],
        "by": result.by,
        "groups": listed(result.groups),
        **of_profiles,
        "notes": result.notes,
        "warnings": result.warnings,
    }
