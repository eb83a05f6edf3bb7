"""Models and summaries for the terminal."""

from collections.abc import Iterable, Mapping, Sequence

from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from roofbench._roofline.labels import Precision
from roofbench._roofline.model import RooflineModel
from roofbench._roofline.point import Bound
from roofbench._roofline.summary import Summary
from roofbench._roofline.units import format_rate

QUANTILES = {"min": 0.0, "p10": 0.1, "median": 0.5, "p90": 0.9, "max": 1.0}


def print_presets(models: Mapping[str, RooflineModel]) -> None:
    shown = [Precision.FP64, Precision.FP32, Precision.FP16, Precision.BF16, Precision.FP8, Precision.INT8]
    rows = [
        [
            name,
            *(f"{model.peak_compute[key] / 1e12:g}" if key in model.peak_compute else "-" for key in shown),
            f"{model.peak_bandwidth[model.main_memory] / 1e9:g}",
        ]
        for name, model in models.items()
    ]
    _print(
        _table(["preset", *shown, "GB/s"], rows),
        "",
        "Dense TFLOP/s (TOP/s for int8). `roofbench models NAME` shows every ceiling and its source.",
    )


def print_model(model: RooflineModel) -> None:
    compute = [
        [precision, _compute_rate(peak, precision), f"{model.ridge_point(precision):.4g} FLOP/B"]
        for precision, peak in model.peak_compute.items()
    ]
    memory = [
        [f"{level} (main memory)" if level == model.main_memory else level, format_rate(rate, "B/s")]
        for level, rate in model.peak_bandwidth.items()
    ]
    notes = [f"{key.title()}: {model.metadata[key]}" for key in ("source", "note") if key in model.metadata]
    _print(
        model.target,
        "",
        _table(["precision", "peak", f"ridge at {model.main_memory}"], compute),
        "",
        _table(["level", "bandwidth"], memory),
        *(["", *notes] if notes else []),
    )


def print_summary(summary: Summary, model: RooflineModel, precision: str, level: str) -> None:
    counts = [
        [bound.label, f"{summary.counts[bound]:,}", f"{summary.counts[bound] / (summary.total or 1):.1%}"]
        for bound in Bound
    ]
    _print(
        f"{summary.total:,} sample{'' if summary.total == 1 else 's'} on {model.target}",
        f"{precision} {_compute_rate(model.peak_compute[precision], precision)}, "
        f"{level} {format_rate(model.peak_bandwidth[level], 'B/s')}, "
        f"ridge at {model.ridge_point(precision, level):.4g} FLOP/B",
        "",
        _table(["bound", "samples", "share"], counts),
    )
    if summary.with_efficiency:
        shares = [f"{100 * summary.efficiency_quantile(q):.3g}%" for q in QUANTILES.values()]
        _print("", _table(["", *QUANTILES], [["efficiency", *shares]]))


def _compute_rate(rate: float, precision: str) -> str:
    return format_rate(rate, "OP/s" if precision == Precision.INT8 else "FLOP/s")


def _table(headers: Sequence[str], rows: Iterable[Sequence[str]]) -> Table:
    columns = (
        Column(_literal(header), justify="right" if index else "left", overflow="fold")
        for index, header in enumerate(headers)
    )
    table = Table(*columns, box=None, pad_edge=False)
    for row in rows:
        table.add_row(*map(_literal, row))
    return table


def _literal(text: str) -> Text:
    """Names come from users' files, so neither Rich nor the terminal may find commands in them."""
    return Text("".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text))


def _print(*parts: str | Table) -> None:
    console = Console()
    for part in parts:
        console.print(_literal(part) if isinstance(part, str) else part, soft_wrap=isinstance(part, str))
