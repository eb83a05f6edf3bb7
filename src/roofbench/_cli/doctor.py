"""`roofbench doctor`."""

from typing import Annotated

import typer

from roofbench._base.options import positive
from roofbench._cli.options import bad_usage


def doctor(
    seconds: Annotated[
        float, typer.Option("--seconds", metavar="SECONDS", help="How long to watch each core.")
    ] = 0.5,
    as_json: Annotated[bool, typer.Option("--json", help="Print the findings as JSON.")] = False,
) -> None:
    """Show what this host can measure, how noisy it is, and what to change."""
    from roofbench._blocks.diagnosis import diagnose
    from roofbench._report.diagnosis_text import print_diagnosis

    with bad_usage():
        positive("--seconds", seconds, 600)
    diagnosis = diagnose(seconds=seconds)
    print_diagnosis(diagnosis, as_json=as_json)
    if diagnosis.timing_problem:
        raise typer.Exit(1)
