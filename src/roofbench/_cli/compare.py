"""`roofbench compare`."""

import sys
from pathlib import Path
from typing import Annotated, Literal

import typer

from roofbench._blocks.settings import DEFAULT_BUDGET
from roofbench._cli.options import PICTURE_SUFFIXES, TableOutput, bad_usage, check_table_and_picture
from roofbench._cli.streams import survive_closed_pipe
from roofbench._report.messages import say
from roofbench._report.plot import write_picture
from roofbench._roofline.units import parse_share


def compare(
    old: Annotated[
        str,
        typer.Argument(
            metavar="OLD", help="An ELF or assembly file; or saved timings, a profile or a table."
        ),
    ],
    new: Annotated[str, typer.Argument(metavar="NEW", help="Another of the same kind.")],
    symbols: Annotated[
        list[str] | None,
        typer.Option("--symbol", metavar="NAME", help="A function, or a glob; by default, all. Repeatable."),
    ] = None,
    syntax: Annotated[
        Literal["att", "intel"] | None, typer.Option(help="Read both as assembly in this syntax.")
    ] = None,
    by: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="The column that names a table's samples.")
    ] = None,
    tolerance: Annotated[
        str | None,
        typer.Option(metavar="SHARE", help="The change that matters; by default 3%, or that of --fail-over."),
    ] = None,
    fail_over: Annotated[
        str | None,
        typer.Option(
            metavar="SHARE", help="Exit with 1 if anything is shown to be slower by more than this, as 5%."
        ),
    ] = None,
    budget: Annotated[
        float, typer.Option(metavar="SECONDS", help="Time for one loop of a build.")
    ] = DEFAULT_BUDGET,
    output: TableOutput = None,
    picture: Annotated[
        Path | None,
        typer.Option("--plot", metavar="PICTURE", help=f"Draw arrows from old to new: {PICTURE_SUFFIXES}."),
    ] = None,
    model: Annotated[
        str | None,
        typer.Option("--model", "-m", metavar="MODEL", help="The roofs for --plot; by default, host-1."),
    ] = None,
    precision: Annotated[
        str | None, typer.Option(metavar="NAME", help="The only compute ceiling to draw.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the rows as JSON.")] = False,
) -> None:
    """Say whether a change helped.

    The loops of two builds are timed here, and compared by the work of an iteration. Saved results are paired
    by name.
    """
    import polars as pl

    from roofbench._base.tables import json_table
    from roofbench._compare import api
    from roofbench._compare.changes import TABLE_KIND
    from roofbench._report.comparison_text import comparison_table, print_comparison, some_names

    with bad_usage():
        limit = None if fail_over is None else parse_share(fail_over, "--fail-over")
        matters = (
            min(limit or api.DEFAULT_TOLERANCE, 0.5)
            if tolerance is None
            else parse_share(tolerance, "--tolerance")
        )
    check_table_and_picture(output, picture, [old, new, model])
    if output or picture or limit is not None:
        survive_closed_pipe()
    frame = api.compare(
        old,
        new,
        symbol=symbols,
        syntax=syntax,
        by=by,
        model=model,
        tolerance=matters,
        budget=budget,
        output=output,
    )
    if as_json:
        sys.stdout.writelines(json_table([frame], TABLE_KIND, {}))
    else:
        print_comparison(frame)
    if picture:
        write_picture(picture, model or "host-1", frame, precision=precision, more=[comparison_table(frame)])
    if limit is None:
        return
    paired, ratio, doubt = frame.drop_nulls("verdict"), pl.col("ratio"), pl.col("uncertainty")
    is_slower = (ratio - doubt > 1 + limit).fill_null(False)
    if len(unsure := paired.filter(~is_slower & (ratio + doubt > 1 + limit).fill_null(True))):
        say(f"inconclusive, and so not failed: {some_names(unsure)}")
    if len(slower := paired.filter(is_slower)):
        say(f"failed: slower by over {100 * limit:g}%: {some_names(slower)}")
        raise typer.Exit(1)
