"""`roofbench run`."""

import os
import signal
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from roofbench._base.errors import RoofbenchError
from roofbench._base.options import TABLE_FORMATS, suffixes
from roofbench._cli.options import PICTURE_SUFFIXES, check_table_and_picture
from roofbench._host.support import require_timing
from roofbench._programs.api import profile_so_far, save_rows
from roofbench._programs.outputs import own_path
from roofbench._report.messages import say

_FORWARDED = ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGUSR1", "SIGUSR2")


def run(
    command: Annotated[
        list[str], typer.Argument(metavar="-- COMMAND...", help="The program and its arguments.")
    ],
    output: Annotated[
        Path | None,
        typer.Option(
            "--output",
            "-o",
            metavar="OUT",
            help=f"Write the rows: {suffixes(TABLE_FORMATS)}. {{rank}} is MPI's rank.",
        ),
    ] = None,
    plot: Annotated[
        Path | None,
        typer.Option(metavar="PICTURE", help=f"Draw the rows: {PICTURE_SUFFIXES}. A page lists their code."),
    ] = None,
    passes: Annotated[
        int, typer.Option(min=1, max=2, metavar="N", help="With 2, time an untouched run and count a second.")
    ] = 1,
    no_count: Annotated[bool, typer.Option("--no-count", help="Only sample.")] = False,
    model: Annotated[
        str | None, typer.Option("--model", metavar="MODEL", help="Roofs to use in place of this machine's.")
    ] = None,
) -> None:
    """Profile a program: where its time goes, what it does there, and what bounds it.

    The program keeps its streams and its exit status. The report goes to standard error.
    """
    require_timing()
    from roofbench._programs.launch import CannotRunError
    from roofbench._report.profile_text import report_profile

    if no_count and passes == 2:
        raise typer.BadParameter(
            "the second pass only counts, so leave out --no-count", param_hint="--passes"
        )
    picture = plot and own_path(plot)
    check_table_and_picture(output and own_path(output), picture, [command[0], model])
    forwarded = [signal.Signals[name] for name in _FORWARDED]
    try:
        result, wait = profile_so_far(command, passes, not no_count, model, output, forwarded)
    except CannotRunError as error:
        say(f"error: {error}")
        raise typer.Exit(error.exit_status) from error
    report_profile(result)
    try:
        save_rows(result, output)
        if picture:
            from roofbench._report.plot import write_picture

            write_picture(picture, result.model or model or "host-1", result)
    except RoofbenchError as error:
        say(f"error: {error}")
        _end_as(wait() or 1)
    _end_as(wait())


def _end_as(returncode: int) -> None:
    """Dies of the program's signal, if it did, so that a shell or a job scheduler sees the same."""
    if returncode < 0:
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # The program's own core file must not be replaced.
        with suppress(OSError):
            signal.signal(-returncode, signal.SIG_DFL)
        os.kill(os.getpid(), -returncode)
    raise typer.Exit(returncode if returncode >= 0 else 128 - returncode)
