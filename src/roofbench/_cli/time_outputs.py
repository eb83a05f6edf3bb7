"""The outputs of `roofbench time`: tables, pictures, the list of symbols, and the closing warnings."""

import sys
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple, TextIO

import msgspec

from roofbench._base.files import atomic_output, check_outputs
from roofbench._base.status import Status
from roofbench._base.tables import table_format, write_json_document, write_table
from roofbench._blocks.journal import Journal
from roofbench._blocks.placement import COLUMNS as ROOFLINE_COLUMNS
from roofbench._blocks.placement import CoreRoof
from roofbench._blocks.rows import TABLE_KIND, Row
from roofbench._cli.messages import say, warn
from roofbench._cli.time_inputs import Inputs, list_symbols
from roofbench._host.processor import host_name
from roofbench._report.plot import picture_format, write_picture
from roofbench._report.timing_text import describe_counts, describe_other_machines, print_symbol_list


class Destination(NamedTuple):
    output: Path | None
    as_bhive: bool
    as_json: bool
    resume: bool
    picture: Path | None

    def check(self, inputs: Iterable[object]) -> None:
        if self.output:
            table_format(self.output)
        if self.picture:
            picture_format(self.picture)
        check_outputs([self.output, self.picture], inputs)


def print_symbols(inputs: Inputs, as_json: bool) -> None:
    with TemporaryDirectory(prefix="roofbench-") as scratch:
        symbols = list_symbols(inputs, Path(scratch))
    if as_json:
        rows = [{**msgspec.structs.asdict(symbol), "file": file} for file, symbol in symbols]
        print(msgspec.json.encode({"format": "roofbench.symbols", "version": 1, "rows": rows}).decode())
    else:
        print_symbol_list(symbols)


def deliver(journal: Journal, to: Destination, roof: CoreRoof | None) -> None:
    more_columns = ROOFLINE_COLUMNS if roof else {}
    if to.as_bhive and to.output:
        with atomic_output(to.output) as scratch, scratch.open("w", newline="\n") as stream:
            _write_bhive(journal.rows(), stream)
    elif to.as_bhive:
        _write_bhive(journal.rows(), sys.stdout)
    elif to.output:
        write_table(journal.frame(more_columns), to.output, kind=TABLE_KIND)
    if to.as_json:
        write_json_document(journal.frame(more_columns), sys.stdout, kind=TABLE_KIND)
    _print_verdict(journal, to)
    if roof:
        _warn_of_other_machines(journal.rows(), roof)


def draw_blocks(journal: Journal, picture: Path, roof: CoreRoof) -> None:
    from roofbench._report.picture.blocks import block_points, core_model

    write_picture(picture, core_model(roof), block_points(journal.rows(), roof))


def _print_verdict(journal: Journal, to: Destination) -> None:
    statuses = Counter(row["status"] for row in journal.rows())
    if to.output or journal.count > 1:
        say(describe_counts(statuses))
    if statuses.keys() == {Status.INVALID}:
        warn(
            "no block is machine code in hex. A file goes with -i, assembly with --asm, "
            "and a file of assembly needs the suffix .s or --syntax"
        )
    if to.as_bhive and statuses[Status.OK] < journal.count:
        warn(f"BHive's format leaves out the {journal.count - statuses[Status.OK]:,} that are not ok")
    if statuses[Status.NOISY] > 0.1 * journal.count:
        warn("many results are noisy; `roofbench doctor` shows whether the host is to blame")


def _warn_of_other_machines(rows: Iterable[Row], roof: CoreRoof) -> None:
    here = host_name()
    others = Counter(
        (row["host"], row["cpu"])
        for row in rows
        if row["cycles"] is not None and (row["host"] != here or roof.is_foreign(row))
    )
    if others:
        warn(describe_other_machines(others, roof))


def _write_bhive(rows: Iterable[Row], stream: TextIO) -> None:
    """BHive's CSV has no place for a doubt, so it gets only the figures that carry none."""
    stream.writelines(
        f"{row['hex']},{100 * row['cycles']:.6f}\n" for row in rows if row["status"] == Status.OK
    )
