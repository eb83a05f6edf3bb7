"""`roofbench trace check`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from roofbench._cli.options import WorkloadPrefix
from roofbench._cli.streams import survive_closed_pipe


def check(
    prefix: WorkloadPrefix,
    roofline: Annotated[
        bool, typer.Option("--roofline", help="Check for the simulator's roofline mode too.")
    ] = False,
    comm_groups: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="Communicator groups as JSON. Default: PREFIX.json, if they are needed."
        ),
    ] = None,
    ranks: Annotated[
        int | None,
        typer.Option(
            metavar="N", min=1, help="The NPUs of the topology. With --fix, a single rank is copied to N."
        ),
    ] = None,
    fix: Annotated[bool, typer.Option("--fix", help="Write fixed copies, and check those.")] = False,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="DIR", help="The folder for --fix.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, with every finding.")] = False,
) -> None:
    """Find what would abort or stall ASTRA-sim.

    The exit status is 1 if there are errors, or if --fix leaves some.
    """
    from roofbench import chakra
    from roofbench._report.findings_text import check_lines, fix_lines, json_pieces

    if fix != (output is not None):
        raise typer.BadParameter("--fix and -o DIR go together, since the inputs are never changed")
    survive_closed_pipe()
    if output is None:
        fixed = None
        result = chakra.check(prefix, roofline=roofline, comm_groups=comm_groups, ranks=ranks)
    else:
        fixed = chakra.fix(prefix, output, roofline=roofline, comm_groups=comm_groups, ranks=ranks)
        result = fixed.remaining
    if as_json:
        sys.stdout.writelines(json_pieces(result, fixed))
    else:
        print(*(check_lines(result) if fixed is None else fix_lines(fixed)), sep="\n")
    if not result.ok:
        raise typer.Exit(1)
