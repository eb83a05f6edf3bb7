"""The tables that only a PyTorch profile has: where all of its time went, and a forecast."""

from __future__ import annotations

from typing import TYPE_CHECKING

from roofbench._report.names import shorten
from roofbench._roofline.units import format_seconds

if TYPE_CHECKING:
    import polars as pl

    from roofbench._readers.pytorch.forecast import Forecast

Cells = tuple[str, list[str], list[list[str]]]
"""A table's title, headers and rows."""

_DESCRIPTIONS = {
    "operators": "the samples above",
    "no_rule": "operators with no rule",
    "no_shapes": "operators without shapes",
    "no_operator": "kernels with no operator",
    "graph_launch": "kernels in CUDA graphs",
    "no_launch": "kernels launched before the profile began",
    "communication": "communication, with its waiting",
    "copies": "copies and memsets",
    "overhead": "views, allocation and dispatch",
    "idle": "idle, or between operators",
}
_NAMES_SHOWN, _LONGEST_NAME = 2, 28


def account_cells(account: pl.DataFrame) -> Cells:
    total, rows = float(account["seconds"].sum()), []
    for category, description in _DESCRIPTIONS.items():
        part = account.filter(category=category).sort("seconds", descending=True)
        if len(part):
            events, seconds = part["events"].sum(), float(part["seconds"].sum())
            chief = dict.fromkeys(shorten(name, _LONGEST_NAME) for name in part["chiefly"][0])
            examples = f": {', '.join([*chief][:_NAMES_SHOWN])}" * (bool(chief) and category != "operators")
            share = f"{seconds / total:.1%}" if total else "-"
            rows.append(
                [description + examples, f"{events:,}" if events else "-", format_seconds(seconds), share]
            )
    title = "All of the time, added over streams, threads and ranks"
    return title, ["spent in", "events", "time", "share"], rows


def forecast_cells(forecast: Forecast, account: pl.DataFrame) -> Cells:
    rest = float(account.filter(~account["category"].is_in(["operators", "idle"]))["seconds"].sum())
    times = forecast.measured_seconds, forecast.seconds, forecast.ideal_seconds
    floor = f"a floor of {format_seconds(forecast.floor_seconds)} for a kernel"
    return (
        f"On {forecast.model.target}, with "
        f"{floor if forecast.floor_seconds else 'no floor for small kernels'}",
        ["forecast for", "measured", "at that efficiency", "ideal"],
        [
            ["the samples above", *map(format_seconds, times)],
            ["those and the other work, unchanged", *(format_seconds(each + rest) for each in times)],
        ],
    )
