"""`roofbench time`."""

import sys
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from roofbench._base.errors import InputError
from roofbench._base.options import DEFAULT_TOLERANCE
from roofbench._blocks.api import deadline_from_now
from roofbench._blocks.rows import from_row
from roofbench._blocks.run import NoLoopsError, TimingRun
from roofbench._blocks.settings import DEFAULT_BUDGET, DEFAULT_TIMEOUT, Settings
from roofbench._cli import INTERRUPTED
from roofbench._cli.options import (
    PICTURE_SUFFIXES,
    Cluster,
    Refresh,
    TableOutput,
    bad_usage,
    check_table_and_picture,
    executor_for,
)
from roofbench._cli.streams import survive_closed_pipe
from roofbench._code.inputs import Assembly, TypedPath, find_symbols, open_file
from roofbench._host.support import require_timing
from roofbench._report.plot import write_picture
from roofbench._roofline.units import parse_share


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
        typer.Option(
            "--symbol",
            metavar="NAME",
            help="A function of the input, a glob, or an address as 0x1140. Repeatable.",
        ),
    ] = None,
    loops: Annotated[
        bool | None,
        typer.Option(
            "--loops/--no-loops",
            help="Time only the loops, and print a line for each. A terminal gets this by default for "
            "symbols.",
            show_default=False,
        ),
    ] = None,
    take: Annotated[
        list[str] | None,
        typer.Option(metavar="BRANCH", help="A branch that a loop's path takes, as find+0x2c. Repeatable."),
    ] = None,
    explain: Annotated[
        bool, typer.Option("--explain", help="Find each block's bottleneck, by timing variants of it.")
    ] = False,
    list_symbols: Annotated[
        bool, typer.Option("--list-symbols", help="List the input's functions, and time nothing.")
    ] = False,
    syntax: Annotated[
        Literal["att", "intel"] | None,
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
    output: TableOutput = None,
    picture: Annotated[
        Path | None,
        typer.Option(
            "--plot",
            metavar="PICTURE",
            help=f"Draw the blocks; implies --roofline. Ends in {PICTURE_SUFFIXES}.",
        ),
    ] = None,
    form: Annotated[
        Literal["roofbench", "bhive"],
        typer.Option("--format", help="bhive: hex and cycles per 100 iterations, for ok blocks only."),
    ] = "roofbench",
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
    deadline: Annotated[
        float | None,
        typer.Option(
            metavar="SECONDS", help="Time for the whole run. Every block gets its best figure by then."
        ),
    ] = None,
    timeout: Annotated[
        float, typer.Option(metavar="SECONDS", help="CPU time after which a running block is stopped.")
    ] = DEFAULT_TIMEOUT,
    mode: Annotated[
        Literal["unroll", "loop"] | None,
        typer.Option(help="Copies in a row, or one copy in a counted loop; by default, loop for loops only."),
    ] = None,
    memory: Annotated[
        Literal["separate", "bhive"],
        typer.Option(help="A region for each pointer, or BHive's one value and one page."),
    ] = "separate",
    clock: Annotated[
        Literal["auto", "tsc", "cntvct"],
        typer.Option(help="tsc, or cntvct on Arm, never uses the core's cycle counter."),
    ] = "auto",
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
    from roofbench._report.timing_run import report_run
    from roofbench._report.timing_text import print_symbols

    files, texts = [TypedPath(name) for name in inputs or ()], assembly or []
    programs = [
        Assembly(text, f"asm#{number}" if len(texts) > 1 else "asm") for number, text in enumerate(texts, 1)
    ]
    model = model or ("host-1" if roofline or picture else None)
    if (symbols or list_symbols) and (blocks or not (files or programs)):
        raise typer.BadParameter("symbols come from assembly or an ELF file: give it with -i")
    if not (blocks or files or programs):
        raise typer.BadParameter("give blocks in hex, assembly with --asm, or a file with -i")
    if list_symbols:
        if output or picture:
            raise typer.BadParameter("--list-symbols prints its list; add --json for a program to read")
        found = find_symbols([*programs, *map(open_file, files)], symbols or "*", syntax)
        print_symbols(found, as_json=as_json)
        return
    if model and form == "bhive":
        raise typer.BadParameter("--format bhive has no place for the roofline's columns")
    if explain and (cluster or form == "bhive"):
        raise typer.BadParameter("--explain goes with neither --cluster nor --format bhive")
    if resume and output is None:
        raise typer.BadParameter("--resume needs the -o of the run to continue")
    if form == "bhive" and (as_json or (output and output.suffix.lower() != ".csv")):
        raise typer.BadParameter("--format bhive is CSV: use it with -o FILE.csv, or alone")
    with bad_usage():
        words = (_assignment(text, "--memory-value") for text in memory_values or ())
        options: dict[str, Any] = {
            "tolerance": parse_share(tolerance, "--tolerance"),
            "budget": budget,
            "timeout": timeout,
            "memory": memory,
            "clock": clock,
            "unroll": None if unroll is None else _pair(unroll),
            "registers": dict(_assignment(text, "--register") for text in registers or ()),
            "memory_fill": None if memory_fill is None else _integer(memory_fill),
            "memory_values": {_integer(address): word for address, word in words},
            **({"mode": mode} if mode else {}),
        }
        Settings(**options)
        deadline_from_now(deadline)
    options |= {"model": model, "refresh": refresh, "symbol": symbols, "syntax": syntax, "workers": workers}
    check_table_and_picture(output, picture, [*files, model])
    if output or picture:
        survive_closed_pipe()
    given = [*(blocks or ()), *programs, *files]
    options |= {"output": output, "resume": resume, "format": form, "deadline": deadline}
    options |= {"take": take, "explain": explain}
    only_prints = not (output or picture or as_json or form == "bhive" or "-" in files)
    as_loops = bool(symbols and only_prints and sys.stdout.isatty()) if loops is None else loops
    with executor_for(cluster) as executor, ExitStack() as stack:
        try:
            run = stack.enter_context(TimingRun(given, loops=as_loops, executor=executor, **options))
        except NoLoopsError:
            if loops:
                raise
            run, as_loops = stack.enter_context(TimingRun(given, executor=executor, **options)), False
        report_run(run, to_file=bool(output), as_bhive=form == "bhive", as_json=as_json, as_loops=as_loops)
        if picture and run.model and (run.timed == len(run) or not output):
            write_picture(picture, run.model, [from_row(row) for row in run.rows()], level="l1")
        if run.timed < len(run):
            raise typer.Exit(INTERRUPTED)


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
