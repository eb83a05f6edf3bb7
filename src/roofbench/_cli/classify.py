"""`roofbench classify`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from roofbench._catalog import load_model
from roofbench._cli.options import (
    MODEL_HELP,
    PICTURE_SUFFIXES,
    Cluster,
    Refresh,
    TableOutput,
    bad_usage,
    check_table_and_picture,
    executor_for,
)
from roofbench._cli.streams import survive_closed_pipe
from roofbench._report.messages import say
from roofbench._report.plot import write_picture
from roofbench._roofline.model import RooflineModel
from roofbench._roofline.units import parse_peak, parse_rate, parse_share


def classify(
    files: Annotated[
        list[str],
        typer.Argument(
            metavar="FILE",
            help="Tables (CSV, TSV, JSON, Parquet, xlsx); the output of Nsight Compute, LIKWID, "
            "rocprofiler-compute or the PyTorch profiler; or Chakra traces. - is standard input.",
        ),
    ],
    model: Annotated[
        str | None,
        typer.Option("--model", "-m", metavar="MODEL", help=MODEL_HELP),
    ] = None,
    precision: Annotated[
        str | None, typer.Option(metavar="NAME", help="The compute ceiling, if the model has several.")
    ] = None,
    level: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="The bandwidth ceiling; by default, every level in the table, or main memory.",
        ),
    ] = None,
    peak: Annotated[
        str | None,
        typer.Option(metavar="RATE", help="In place of a model: peak compute, as in 15TFLOP/s or 5GLUP/s."),
    ] = None,
    bandwidth: Annotated[
        str | None, typer.Option(metavar="RATE", help="With --peak: memory bandwidth, as in 900GB/s.")
    ] = None,
    column: Annotated[
        list[str] | None,
        typer.Option(
            metavar="ROLE=NAME",
            help="A role's column, as in 'time (ms)=elapsed'; or a sum or constant, as in bytes=in+out. "
            "Repeatable.",
        ),
    ] = None,
    clock: Annotated[
        str | None, typer.Option(metavar="RATE", help="Turns a column of cycles into time, as in 3GHz.")
    ] = None,
    sheet: Annotated[str | None, typer.Option(metavar="NAME", help="The sheet of a workbook.")] = None,
    decimal: Annotated[
        Literal["point", "comma"] | None, typer.Option(help="The decimal mark, where numbers do not tell.")
    ] = None,
    by: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="Rank the groups that this column names.")
    ] = None,
    forecast: Annotated[
        str | None, typer.Option(metavar="MODEL", help="Forecast a PyTorch profile's time on this model.")
    ] = None,
    fail_under: Annotated[
        str | None,
        typer.Option(
            metavar="EFFICIENCY",
            help="Exit with 1 unless every sample, or with --by every group, reaches this: 0.4 or 40%.",
        ),
    ] = None,
    output: TableOutput = None,
    picture: Annotated[
        Path | None,
        typer.Option("--plot", metavar="PICTURE", help=f"Draw the samples: {PICTURE_SUFFIXES}."),
    ] = None,
    cluster: Cluster = None,
    refresh: Refresh = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print the summary and the rows as JSON.")] = False,
) -> None:
    """Find what bounds each sample, and how close it comes to the roof.

    A table needs columns that place each row, such as flops, bytes and "time (ms)", or intensity and GFLOP/s.
    """
    from roofbench._classify.api import classify_table
    from roofbench._report.classification import report_classification

    with bad_usage():
        least = None if fail_under is None else parse_share(fail_under, "--fail-under")
        hertz = None if clock is None else parse_rate(clock, "Hz")
    columns = _columns(column or [])
    roofline = None
    if model is None and peak is not None and bandwidth is not None:
        with bad_usage("--peak"):
            rate, unit = parse_peak(peak)
        with bad_usage("--bandwidth"):
            memory = {level or "dram": parse_rate(bandwidth, "B/s")}
        roofline = RooflineModel("the given roofline", {precision or "peak": rate}, memory, work_unit=unit)
    elif peak is not None or bandwidth is not None:
        raise typer.BadParameter("give either --model, or both --peak and --bandwidth")
    check_table_and_picture(output, picture, [*files, model, forecast])
    if picture or least is not None:
        survive_closed_pipe()
    if model is not None:
        roofline = load_model(model, refresh=refresh)

    with executor_for(cluster) as executor:
        result = classify_table(
            files,
            roofline,
            precision,
            level,
            output=output,
            executor=executor,
            columns=columns,
            by=by,
            decimal=decimal,
            clock_hertz=hertz,
            sheet=sheet,
            forecast=forecast,
        )
    report_classification(result, as_json=as_json)
    if picture:
        write_picture(picture, result.model, result, level=level)
    if least is not None and (why := result.shortfall(least, by_group=by is not None)):
        say(f"failed: {why}")
        raise typer.Exit(1)


def _columns(options: list[str]) -> dict[str, str | None]:
    columns: dict[str, str | None] = {}
    for option in options:
        role, equals, name = option.partition("=")
        if not equals or role in columns:
            raise typer.BadParameter(f"{option!r} is not ROLE=NAME for a new role", param_hint="--column")
        columns[role] = name or None
    return columns
