"""The options that several commands share."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from roofbench._base.errors import InputError
from roofbench._base.files import check_outputs
from roofbench._base.options import PICTURE_FORMATS, TABLE_FORMATS, output_format, suffixes

if TYPE_CHECKING:
    from concurrent.futures import Executor

MODEL_HELP = "A preset, host or host-1 (this machine, measured), or roofbench's, ERT's or cgp's JSON."
PICTURE_SUFFIXES = suffixes(PICTURE_FORMATS)

Refresh = Annotated[
    bool, typer.Option("--refresh", help="Measure host or host-N again, in place of the cached model.")
]
Cluster = Annotated[
    str | None,
    typer.Option(metavar="ADDRESS", help="Run on the workers of a Dask scheduler, as tcp://HOST:8786."),
]
TableOutput = Annotated[
    Path | None,
    typer.Option("--output", "-o", metavar="OUT", help=f"Write the rows: {suffixes(TABLE_FORMATS)}."),
]
WorkloadPrefix = Annotated[
    Path,
    typer.Argument(metavar="PREFIX", help="What comes before .0.et, .1.et and so on, or one of the files."),
]


@contextmanager
def bad_usage(option: str | None = None) -> Iterator[None]:
    """Gives a mistake in an option's value the exit status 2."""
    try:
        yield
    except InputError as error:
        raise typer.BadParameter(str(error), param_hint=option) from error


def check_table_and_picture(table: Path | None, picture: Path | None, inputs: Iterable[object]) -> None:
    for path, formats in ((table, TABLE_FORMATS), (picture, PICTURE_FORMATS)):
        if path:
            output_format(path, formats)
    check_outputs([table, picture], inputs)


@contextmanager
def executor_for(address: str | None) -> "Iterator[Executor | None]":
    """The cluster's executor, or None without --cluster."""
    if address is None:
        yield None
        return
    from roofbench._base.executors import connect

    # Dask logs a traceback for each lost connection. What matters to the run becomes an error of ours.
    logging.disable()
    try:
        with connect(address) as executor:
            yield executor
    finally:
        logging.disable(logging.NOTSET)
