"""`roofbench classify`."""

import math
import sys
from pathlib import Path
from typing import Annotated

import typer

from roofbench._base.errors import InputError
from roofbench._base.tables import write_json_document
from roofbench._catalog import load_model
from roofbench._cli.model_options import MODEL_HELP, Refresh
from roofbench._report.plot import picture_format, plot, save_picture
from roofbench._roofline.model import RooflineModel, model_to_document
from roofbench._roofline.point import Bound
from roofbench._roofline.units import RateUnit, parse_rate
from roofbench._samples.table import TABLE_KIND, TableResult, classify_table, first_invalid_row


def classify(
    files: Annotated[list[Path], typer.Argument(metavar="FILE...", help="CSV or Parquet tables of samples.")],
    model: Annotated[
        str | None,
        typer.Option("--model", "-m", metavar="MODEL", help=MODEL_HELP),
    ] = None,
    precision: Annotated[
        str | None, typer.Option(metavar="NAME", help="The compute ceiling, if the model has several.")
    ] = None,
    level: Annotated[
        str | None, typer.Option(metavar="NAME", help="The bandwidth ceiling; by default, main memory.")
    ] = None,
    peak: Annotated[
        str | None, typer.Option(metavar="RATE", help="In place of a model: peak compute, as in 15TFLOP/s.")
    ] = None,
    bandwidth: Annotated[
        str | None, typer.Option(metavar="RATE", help="With --peak: memory bandwidth, as in 900GB/s.")
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="Write the classified rows: .csv, .parquet, .json or .jsonl."),
    ] = None,
    picture: Annotated[
        Path | None, typer.Option("--plot", metavar="PICTURE", help="Draw the samples: .png, .svg or .pdf.")
    ] = None,
    refresh: Refresh = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print the summary and the rows as JSON.")] = False,
) -> None:
    """Find what bounds each sample, and how close it comes to the roof.

    A table needs the columns arithmetic_intensity (FLOP/byte) and achieved_throughput (FLOP/s), or flops,
    bytes and seconds.
    """
    from roofbench._report.roofline_text import print_summary

    if model is not None and peak is None and bandwidth is None:
        roofline = load_model(model, refresh=refresh)
    elif model is None and peak is not None and bandwidth is not None:
        roofline = RooflineModel(
            "the given ceilings",
            {precision or "peak": _rate(peak, "FLOP/s", "--peak")},
            {level or "dram": _rate(bandwidth, "B/s", "--bandwidth")},
        )
    else:
        raise typer.BadParameter("give either --model, or both --peak and --bandwidth")

    if picture:
        picture_format(picture)
    result = classify_table(files, roofline, precision, level, output=output)
    if picture:
        save_picture(plot(roofline, result, precision=result.precision, level=level), picture)
    if as_json:
        write_json_document(result.rows, sys.stdout, kind=TABLE_KIND, extra=_describe(result))
    else:
        print_summary(result.summary, roofline, result.precision, result.level)
    _warn(result)


def _rate(text: str, unit: RateUnit, option: str) -> float:
    try:
        return parse_rate(text, unit)
    except InputError as error:
        raise typer.BadParameter(str(error), param_hint=option) from error


def _describe(result: TableResult) -> dict[str, object]:
    from roofbench._report.roofline_text import QUANTILES

    summary = result.summary
    quantiles = {name: summary.efficiency_quantile(q) for name, q in QUANTILES.items()}
    return {
        "model": model_to_document(result.model),
        "precision": result.precision,
        "level": result.level,
        "summary": {
            "total": summary.total,
            "counts": {bound.label: count for bound, count in summary.counts.items()},
            "with_efficiency": summary.with_efficiency,
            "above_roof": summary.above_roof,
            "efficiency": {
                name: "Infinity" if math.isinf(value) else value for name, value in quantiles.items()
            },
        },
    }


def _warn(result: TableResult) -> None:
    summary = result.summary
    if invalid := summary.counts[Bound.INVALID]:
        print(
            f"warning: {invalid:,} of {summary.total:,} samples are invalid, the first in data row "
            f"{first_invalid_row(result):,}: a cell is negative or not a plain number (such as 1.5 or 2e9), "
            "or there is no intensity, as with neither FLOPs nor bytes",
            file=sys.stderr,
        )
    if summary.above_roof:
        print(
            f"warning: {summary.above_roof:,} of {summary.total:,} samples are above the roof: check the "
            "model, --precision and the units, or try a cache with --level",
            file=sys.stderr,
        )
