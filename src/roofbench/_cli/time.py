"""`roofbench time`: its options. time_inputs.py, time_run.py and time_outputs.py do the work."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from roofbench._base.errors import InputError
from roofbench._base.options import DEFAULT_TOLERANCE
from roofbench._blocks.settings import DEFAULT_BUDGET, DEFAULT_TIMEOUT, JobMaker
from roofbench._cli.cluster_option import Cluster, executor_for
from roofbench._cli.messages import bad_usage
from roofbench._cli.model_options import Refresh
from roofbench._cli.streams import outlast_reader
from roofbench._host.support import require_timing
from roofbench._report.plot import PICTURE_SUFFIXES
from roofbench._roofline.units import parse_share


class Mode(StrEnum):
    UNROLL = "unroll"
    LOOP = "loop"


class Memory(StrEnum):
    SEPARATE = "separate"
    BHIVE = "bhive"


class Clock(StrEnum):
    AUTO = "auto"
    TSC = "tsc"
    CNTVCT = "cntvct"


class Format(StrEnum):
    ROOFBENCH = "roofbench"
    BHIVE = "bhive"


class Syntax(StrEnum):
    ATT = "att"
    INTEL = "intel"


def time(
    blocks: Annotated[
        list[str] | None, typer.Argument(metavar="HEX", help="Machine code, such as 480fafc0.")
    ] = None,
    inputs: Annotated[
        list[str] | None,
        typer.Option(
            "--input",
            "-i",
            metavar="FILE",
            help="Assembly (.s), an ELF file, hex lines, BHive's CSV, or a CSV with a hex column; "
            "- is standard input. Repeatable.",
        ),
    ] = None,
    assembly: Annotated[
        list[str] | None,
        typer.Option("--asm", metavar="TEXT", help="Assembly, with ; between instructions. Repeatable."),
    ] = None,
    symbols: Annotated[
        list[str] | None,
        typer.Option("--symbol", metavar="NAME", help="A function of the input, or a glob. Repeatable."),
    ] = None,
    list_symbols: Annotated[
        bool, typer.Option("--list-symbols", help="List the input's functions, and time nothing.")
    ] = False,
    syntax: Annotated[
        Syntax | None,
        typer.Option(help="Read every input as assembly in this syntax; by default, the text tells which."),
    ] = None,
    roofline: Annotated[
        bool,
        typer.Option("--roofline", help="Add FLOPs, bytes, the bound and the efficiency under the L1 roof."),
    ] = False,
    model: Annotated[
        str | None,
        typer.Option(
            "--model", "-m", metavar="MODEL", help="One core's ceilings for --roofline; by default, host-1."
        ),
    ] = None,
    refresh: Refresh = False,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", metavar="OUT", help="Write a row a block: .csv, .parquet, .json or .jsonl."
        ),
    ] = None,
    picture: Annotated[
        Path | None,
        typer.Option(
            "--plot",
            metavar="PICTURE",
            help=f"Draw the blocks; implies --roofline. Ends in {PICTURE_SUFFIXES}.",
        ),
    ] = None,
    form: Annotated[
        Format, typer.Option("--format", help="bhive: hex and cycles per 100 iterations, for ok blocks only.")
    ] = Format.ROOFBENCH,
    as_json: Annotated[bool, typer.Option("--json", help="Print the rows as JSON.")] = False,
    resume: Annotated[bool, typer.Option("--resume", help="Continue the run that left OUT.partial.")] = False,
    workers: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="The most cores to use; by default, all.")
    ] = None,
    cluster: Cluster = None,
    tolerance: Annotated[
        str, typer.Option(metavar="SHARE", help="The uncertainty to reach, as 2% or 0.02.")
    ] = f"{DEFAULT_TOLERANCE:.0%}",
    budget: Annotated[
        float, typer.Option(metavar="SECONDS", help="Time for one block, waiting for a quiet core included.")
    ] = DEFAULT_BUDGET,
    timeout: Annotated[
        float, typer.Option(metavar="SECONDS", help="CPU time after which a running block is stopped.")
    ] = DEFAULT_TIMEOUT,
    mode: Annotated[
        Mode | None,
        typer.Option(help="Copies in a row, or one copy in a counted loop; by default, loop for loops only."),
    ] = None,
    memory: Annotated[
        Memory, typer.Option(help="A region for each pointer, or BHive's one value and one page.")
    ] = Memory.SEPARATE,
    clock: Annotated[
        Clock, typer.Option(help="tsc, or cntvct on Arm, never uses the core's cycle counter.")
    ] = Clock.AUTO,
    unroll: Annotated[
        str | None, typer.Option(metavar="SHORT,LONG", help="The two numbers of copies, as 100,200.")
    ] = None,
    registers: Annotated[
        list[str] | None,
        typer.Option("--register", metavar="NAME=VALUE", help="A start value, as rax=0x40. Repeatable."),
    ] = None,
    memory_fill: Annotated[
        str | None, typer.Option(metavar="WORD", help="The 64-bit word that all memory holds.")
    ] = None,
    memory_values: Annotated[
        list[str] | None,
        typer.Option("--memory-value", metavar="ADDRESS=WORD", help="One 64-bit word of memory. Repeatable."),
    ] = None,
) -> None:
    """Measure the cycles per iteration of basic blocks: x86-64 code, or AArch64 code on Arm.

    A block that faults, hangs or makes a system call gets its status, and the run goes on.
    """
    require_timing()
    from roofbench._cli.time_inputs import Inputs
    from roofbench._cli.time_outputs import Destination, print_symbols
    from roofbench._cli.time_run import Cores, run

    given = Inputs(blocks or [], assembly or [], inputs or [], symbols or [], syntax and syntax.value)
    if (symbols or list_symbols) and (blocks or not (inputs or assembly)):
        raise typer.BadParameter("symbols come from assembly or an ELF file: give it with -i")
    if not (blocks or inputs or assembly):
        raise typer.BadParameter("give blocks in hex, assembly with --asm, or a file with -i")
    if list_symbols:
        if output or picture:
            raise typer.BadParameter("--list-symbols prints its list; add --json for a program to read")
        print_symbols(given, as_json)
        return
    if (roofline or model or picture) and form is Format.BHIVE:
        raise typer.BadParameter("--format bhive has no place for the roofline's columns")
    if resume and output is None:
        raise typer.BadParameter("--resume needs the -o of the run to continue")
    if form is Format.BHIVE and (as_json or (output and output.suffix.lower() != ".csv")):
        raise typer.BadParameter(
            "--format bhive is CSV: use it with -o FILE.csv, or alone for standard output"
        )
    with bad_usage():
        make_job = JobMaker(
            tolerance=parse_share(tolerance, "--tolerance"),
            budget=budget,
            timeout=timeout,
            memory=memory.value,
            clock=clock.value,
            unroll=None if unroll is None else _pair(unroll),
            registers=dict(_assignment(text, "--register") for text in registers or ()),
            memory_fill=None if memory_fill is None else _integer(memory_fill),
            memory_values={
                _integer(address): word
                for address, word in (_assignment(text, "--memory-value") for text in memory_values or ())
            },
            **({"mode": mode.value} if mode else {}),
        )
    destination = Destination(output, form is Format.BHIVE, as_json, resume, picture)
    model = model or ("host-1" if roofline or picture else None)
    destination.check([*given.files, model])
    if output or picture:
        outlast_reader()
    with executor_for(cluster) as executor:
        run(given, make_job, Cores(workers, executor), destination, model, refresh)


def _integer(text: str) -> int:
    try:
        return int(text, 0)
    except ValueError:
        raise InputError(f"{text!r} is not an integer such as 64, -1 or 0x40") from None


def _pair(text: str) -> tuple[int, int]:
    short, comma, long = text.partition(",")
    if not comma:
        raise InputError(f"--unroll takes two numbers, as in 100,200, not {text!r}")
    return _integer(short), _integer(long)


def _assignment(text: str, option: str) -> tuple[str, int]:
    name, equals, value = text.partition("=")
    if not equals:
        raise InputError(f"{option} needs an equals sign and a value after {text!r}")
    return name, _integer(value)
