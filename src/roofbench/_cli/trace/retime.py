"""`roofbench trace retime`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from roofbench._catalog import load_model
from roofbench._cli.options import MODEL_HELP, Refresh, WorkloadPrefix


def retime(
    prefix: WorkloadPrefix,
    model: Annotated[str, typer.Option("--model", "-m", metavar="MODEL", help=MODEL_HELP)],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="The folder to write to.")],
    from_model: Annotated[
        str | None,
        typer.Option(
            "--from",
            metavar="MODEL",
            help="Where the trace was recorded. Each node then keeps its efficiency.",
        ),
    ] = None,
    precision: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help="For nodes without an element type, and for the simulator's one peak."
        ),
    ] = None,
    cpu: Annotated[
        Literal["keep", "drop"], typer.Option(help="What becomes of the host's own nodes.")
    ] = "keep",
    system: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="A system file of ASTRA-sim, to copy with the roofline keys set."),
    ] = None,
    refresh: Refresh = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print the report as JSON.")] = False,
) -> None:
    """Rewrite a workload for other hardware.

    Compute nodes get num_ops, tensor_size and durations from the model, ready for ASTRA-sim's roofline mode.
    """
    from roofbench import chakra
    from roofbench._report.retiming_text import print_retiming, retiming_json

    target = load_model(model, refresh=refresh)
    source = None if from_model is None else load_model(from_model, refresh=refresh)
    result = chakra.retime(
        prefix, target, output, from_model=source, precision=precision, cpu=cpu, system=system
    )
    if as_json:
        print(retiming_json(result), end="")
    else:
        print_retiming(result)
