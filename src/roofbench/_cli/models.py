"""`roofbench models`."""

from typing import Annotated

import typer

from roofbench import presets
from roofbench._catalog import load_model
from roofbench._cli.options import MODEL_HELP, Refresh


def models(
    model: Annotated[str | None, typer.Argument(metavar="MODEL", help=MODEL_HELP)] = None,
    refresh: Refresh = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """List the presets, or show one model."""
    from roofbench._report.roofline_text import print_model, print_presets

    if model is None:
        print_presets({name: presets.device(name) for name in presets.names()}, as_json=as_json)
    else:
        print_model(load_model(model, refresh=refresh), as_json=as_json)
