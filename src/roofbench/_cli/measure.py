"""`roofbench measure`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from roofbench._base.documents import json_text
from roofbench._base.files import check_outputs
from roofbench._catalog import load_model
from roofbench._cli.streams import survive_closed_pipe
from roofbench._report.messages import say
from roofbench._roofline.ert import ErtReport
from roofbench._roofline.model import model_to_document


def measure(
    threads: Annotated[
        int | None,
        typer.Option(
            min=1, max=999_999_999, metavar="N", help="By default, one for each CPU that may be used."
        ),
    ] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="MODEL", help="Write the model as JSON.")
    ] = None,
    ert: Annotated[Path | None, typer.Option(metavar="FILE", help="Write ERT's roofline.json.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the model as JSON.")] = False,
) -> None:
    """Measure this machine's ceilings, in a few seconds.

    Other commands then know the result as the model host, or host-N for N threads.
    """
    from roofbench._report.host_text import print_measurement

    check_outputs([output, ert])
    survive_closed_pipe()
    if sys.stderr.isatty():
        say("measuring...")
    model = load_model(f"host-{threads}" if threads else "host", refresh=True)
    # Printed first, so that a full disk does not lose the measurement.
    if as_json:
        print(json_text(model_to_document(model)), end="")
    else:
        print_measurement(model)
    if output:
        model.save(output)
    if ert:
        ErtReport.from_model(model).to_json(ert)
