"""What every command that takes a model shares."""

from typing import Annotated

import typer

MODEL_HELP = "A preset, host or host-1 (this machine, measured), or roofbench's, ERT's or cgp's JSON."

Refresh = Annotated[
    bool, typer.Option("--refresh", help="Measure host or host-N again, in place of the cached model.")
]
