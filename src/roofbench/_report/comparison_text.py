"""A comparison for the terminal and for a page."""

from collections import Counter
from typing import Any

import polars as pl

from roofbench._base.verdict import Verdict
from roofbench._report.messages import printable, say
from roofbench._report.names import shorten
from roofbench._report.summary_tables import TextTable
from roofbench._report.terminal import names_last

_MOST_ROWS, _MOST_NAMES = 60, 8
_ORDER = [Verdict.SLOWER, Verdict.FASTER, Verdict.INCONCLUSIVE, Verdict.SAME]


def _cells(row: dict[str, Any]) -> list[str]:
    figures = ("-" if row[name] is None else f"{row[name]:.4g}" for name in ("old", "new"))
    ratio = ["-", "-"] if row["ratio"] is None else [f"{row['ratio']:.3f}", f"{row['uncertainty']:.3f}"]
    name = shorten(row["name"], 60) + (f"  [{printable(row['flags'])}]" if row["flags"] else "")
    return [name, *figures, row["unit"], *ratio, row["verdict"]]


def some_names(rows: pl.DataFrame) -> str:
    more = f" and {len(rows) - _MOST_NAMES:,} more" * (len(rows) > _MOST_NAMES)
    return ", ".join(shorten(name, 60) for name in rows["name"][:_MOST_NAMES]) + more


def comparison_table(frame: pl.DataFrame) -> TextTable:
    rows = sorted(frame.drop_nulls("verdict").to_dicts(), key=lambda row: _ORDER.index(row["verdict"]))
    headers = ["name", "old", "new", "unit", "ratio", "+/-", "verdict"]
    return TextTable("Changes", headers, [_cells(row) for row in rows[:_MOST_ROWS]])


def print_comparison(frame: pl.DataFrame) -> None:
    table, verdicts = comparison_table(frame), Counter(frame["verdict"].drop_nulls())
    if table.rows:
        print(*names_last(table.headers, table.rows), sep="\n")
    for side in ("old", "new"):
        if len(alone := frame.filter(pl.col("flags") == f"only_{side}")):
            print(f"Only in the {side}: {some_names(alone)}")
    if verdicts.total() > 1:
        rest = "; -o writes every row" * (verdicts.total() > len(table.rows))
        say(", ".join(f"{verdicts[verdict]:,} {verdict}" for verdict in _ORDER if verdicts[verdict]) + rest)
