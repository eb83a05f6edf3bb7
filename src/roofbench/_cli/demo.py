"""`roofbench demo`."""

from pathlib import Path
from typing import Annotated

import typer

from roofbench._cli.options import PICTURE_SUFFIXES
from roofbench._cli.streams import survive_closed_pipe


def demo(
    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", metavar="PICTURE", help=f"{PICTURE_SUFFIXES}; by default, roofbench-demo.html."
        ),
    ] = None,
) -> None:
    """Profile a small program, time built-in blocks and kernels, measure this machine and write a report."""
    from roofbench._demo import run

    survive_closed_pipe()
    run.demo(output=output)
