"""A classified table's answers as JSON. docs/formats.md has the keys."""

import math
from typing import Any

from roofbench._classify.api import TableResult
from roofbench._report.summary_tables import QUANTILES
from roofbench._roofline.model import model_to_document

_GROUPS_IN_JSON = 1000


def describe_result(result: TableResult) -> dict[str, object]:
    """The keys that go before the rows."""

    def spelt(figures: dict[str, Any]) -> dict[str, Any]:
        return {name: "Infinity" if value == math.inf else value for name, value in figures.items()}

    summary, groups = result.summary, result.groups
    return {
        "model": model_to_document(result.model),
        "precisions": result.precisions,
        "levels": result.levels,
        "summary": {
            "total": summary.total,
            "counts": {bound.label: count for bound, count in summary.counts.items()},
            "with_efficiency": summary.with_efficiency,
            "above_roof": summary.above_roof,
            "efficiency": spelt({name: summary.efficiency_quantile(q) for name, q in QUANTILES.items()}),
        },
        "limits": [spelt(limit) for limit in result.limits.to_dicts()],
        "by": result.by,
        "groups": []
        if groups is None
        else [spelt(group) for group in groups.head(_GROUPS_IN_JSON).to_dicts()],
        "notes": result.notes,
        "warnings": result.warnings,
    }
