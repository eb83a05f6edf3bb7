"""`roofbench time`: its options. time_run.py does the work."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from roofbench._base.errors import InputError
from roofbench._timing.settings import DEFAULT_BUDGET, DEFAULT_TIMEOUT, DEFAULT_TOLERANCE, Settings


class Mode(StrEnum):
    UNROLL = "unroll"
    LOOP = "loop"


class Memory(StrEnum):
    SEPARATE = "separate"
    BHIVE = "bhive"


class Clock(StrEnum):
    AUTO = "auto"
    TSC = "tsc"


class Format(StrEnum):
    ROOFBENCH = "roofbench"
    BHIVE = "bhive"


def time(
    blocks: Annotated[
        list[str] | None, typer.Argument(metavar="[HEX]...", help="Machine code, such as 480fafc0.")
    ] = None,
    inputs: Annotated[
        list[str] | None,
        typer.Option(
            "--input",
            "-i",
            metavar="FILE",
            help="Hex lines, BHive's CSV, or a CSV with a hex column; - is standard input. Repeatable.",
        ),
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="Write a row a block: .csv, .parquet, .json or .jsonl."),
    ] = None,
    form: Annotated[
        Format, typer.Option("--format", help="bhive: hex and cycles per 100 iterations, for ok blocks only.")
    ] = Format.ROOFBENCH,
    as_json: Annotated[bool, typer.Option("--json", help="Print the rows as JSON.")] = False,
    resume: Annotated[
        bool, typer.Option("--resume", help="Continue the run that left OUTPUT.partial.")
    ] = False,
    workers: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="The most cores to use; by default, all.")
    ] = None,
    tolerance: Annotated[
        str, typer.Option(metavar="SHARE", help="The uncertainty to reach, as 2% or 0.02.")
    ] = f"{DEFAULT_TOLERANCE:.0%}",
    budget: Annotated[
        float, typer.Option(metavar="SECONDS", help="Time for one block, waiting for a quiet core included.")
    ] = DEFAULT_BUDGET,
    timeout: Annotated[
        float, typer.Option(metavar="SECONDS", help="CPU time after which a running block is stopped.")
    ] = DEFAULT_TIMEOUT,
    mode: Annotated[Mode, typer.Option(help="Copies in a row, or one copy in a counted loop.")] = Mode.UNROLL,
    memory: Annotated[
        Memory, typer.Option(help="A region for each pointer, or BHive's one value and one page.")
    ] = Memory.SEPARATE,
    clock: Annotated[Clock, typer.Option(help="tsc never uses the core's cycle counter.")] = Clock.AUTO,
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
    """Measure the cycles per iteration of x86-64 basic blocks.

    A block that faults, hangs or makes a system call gets its status, and the run goes on.
    """
    from roofbench._timing.monitor import require_timing

    require_timing()
    from roofbench._cli.time_run import Destination, run

    if not blocks and not inputs:
        raise typer.BadParameter("give blocks in hex, or a file of them with -i")
    if resume and output is None:
        raise typer.BadParameter("--resume needs the -o of the run to continue")
    if form is Format.BHIVE and (as_json or (output and output.suffix.lower() != ".csv")):
        raise typer.BadParameter(
            "--format bhive is CSV: use it with -o FILE.csv, or alone for standard output"
        )
    try:
        settings = Settings(
            tolerance=_share(tolerance),
            budget=budget,
            timeout=timeout,
            mode=mode.value,
            memory=memory.value,
            clock=clock.value,
            unroll=None if unroll is None else _pair(unroll),
            registers=dict(_assignment(text, "--register") for text in registers or ()),
            memory_fill=None if memory_fill is None else _integer(memory_fill),
            memory_values={
                _integer(address): word
                for address, word in (_assignment(text, "--memory-value") for text in memory_values or ())
            },
        )
    except InputError as error:
        raise typer.BadParameter(str(error)) from error
    run(
        blocks or [],
        inputs or [],
        settings,
        workers,
        Destination(output, form is Format.BHIVE, as_json, resume),
    )


def _share(text: str) -> float:
    number = text.strip().removesuffix("%")
    try:
        return float(number) / (1 if number == text.strip() else 100)
    except ValueError:
        raise InputError(f"--tolerance is a share such as 2% or 0.02, not {text!r}") from None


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
