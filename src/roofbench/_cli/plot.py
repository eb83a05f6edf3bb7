"""`roofbench plot`."""

from pathlib import Path
from typing import Annotated

import typer

from roofbench._catalog import load_model
from roofbench._cli.options import MODEL_HELP, PICTURE_SUFFIXES, Refresh
from roofbench._report.plot import check_picture, write_picture


def plot(
    models: Annotated[list[str], typer.Argument(metavar="MODEL", help=MODEL_HELP)],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="PICTURE", help=f"{PICTURE_SUFFIXES}.")],
    precision: Annotated[
        str | None, typer.Option(metavar="NAME", help="Draw only this compute ceiling.")
    ] = None,
    level: Annotated[
        str | None, typer.Option(metavar="NAME", help="Draw only this bandwidth ceiling.")
    ] = None,
    title: Annotated[str | None, typer.Option(metavar="TEXT", help="In place of the model's name.")] = None,
    refresh: Refresh = False,
) -> None:
    """Draw a model's roofs, or compare several models."""
    check_picture(output, models)
    loaded = [load_model(name, refresh=refresh) for name in models]
    write_picture(output, loaded, precision=precision, level=level, title=title)
