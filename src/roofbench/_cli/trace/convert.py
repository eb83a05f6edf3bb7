"""`roofbench trace convert`."""

import sys
from pathlib import Path
from typing import Annotated, Literal

import typer

from roofbench._base.files import check_outputs
from roofbench._base.wording import counted
from roofbench._report.messages import say
from roofbench.chakra import read
from roofbench.chakra._files import output_form
from roofbench.chakra._json_forms.writing import chunks
from roofbench.chakra._trace import records_of


def convert(
    source: Annotated[Path, typer.Argument(metavar="IN", help="A binary or JSON trace, gzipped or not.")],
    output: Annotated[
        Path | None,
        typer.Argument(metavar="OUT", help=".et, .json or .jsonl; add .gz to compress it."),
    ] = None,
    form: Annotated[
        Literal["array", "lines", "jsonizer", "node"] | None,
        typer.Option(
            help="The layout of JSON: one array (the default for .json), a record a line, objects run "
            "together as chakra_jsonizer writes them, or a single node without the header."
        ),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Convert a trace between binary, gzip and JSON."""
    if output is None and not as_json:
        raise typer.BadParameter("name a file to write, or give --json", param_hint="OUT")
    if output is not None:
        output_form(output, form)
        check_outputs([output])
    trace = read(source)
    if output is not None:
        trace.write(output, form=form)
        say(f"wrote {counted(len(trace), 'node')} to {output}")
    if as_json:
        sys.stdout.writelines(chunk.decode() for chunk in chunks(records_of(trace), form or "array"))
