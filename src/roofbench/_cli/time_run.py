"""A run of `roofbench time`: from the inputs, through the journal, to the output."""

import hashlib
import signal
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor
from contextlib import ExitStack, closing, contextmanager, nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import typer
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn

from roofbench._base.errors import InputError, RoofbenchError
from roofbench._blocks.api import in_order, time_indexed
from roofbench._blocks.journal import Journal
from roofbench._blocks.placement import CoreRoof
from roofbench._blocks.rows import Row, to_row
from roofbench._blocks.settings import Job, JobMaker
from roofbench._catalog import load_model
from roofbench._cli.messages import say
from roofbench._cli.time_inputs import Entries, Entry, Inputs
from roofbench._cli.time_outputs import Destination, deliver, draw_blocks
from roofbench._report.timing_text import (
    print_roof,
    print_timing,
    print_timing_header,
)

_INTERRUPTED = 130


class Cores(NamedTuple):
    most: int | None
    executor: Executor | None


def run(
    inputs: Inputs, make_job: JobMaker, cores: Cores, to: Destination, model: str | None, refresh: bool
) -> None:
    """With a model, blocks are put on its roofline."""
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(TemporaryDirectory(prefix="roofbench-")))
        entries = Entries(inputs, make_job, scratch)
        total, digest = _survey(entries)
        if total == 0:
            raise InputError(f"there are no blocks in {', '.join(inputs.files)}")
        roof = None if model is None else CoreRoof(load_model(model, refresh=refresh))
        digest += roof.signature() if roof else ""
        journal_path = to.output.with_name(to.output.name + ".partial") if to.output else scratch / "journal"
        journal = Journal(journal_path, digest, resume=to.resume)
        is_delivered = False
        stack.callback(lambda: journal.close(remove=is_delivered or journal.count == 0))

        try:
            lists = not (to.output or to.as_bhive or to.as_json)
            _measure(entries, total, journal, make_job.settings.clock, cores, roof, lists)
            if journal.count < total and to.output:
                _say_how_to_resume(journal, total)
                raise typer.Exit(_INTERRUPTED)
            deliver(journal, to, roof)
        except RoofbenchError:
            if to.output and journal.count:
                _say_how_to_resume(journal, total)
            raise
        is_delivered = True
        if roof and to.picture:
            draw_blocks(journal, to.picture, roof)
        if journal.count < total:
            say(f"stopped after {journal.count:,} of {total:,} blocks")
            raise typer.Exit(_INTERRUPTED)


def _say_how_to_resume(journal: Journal, total: int) -> None:
    say(f"stopped after {journal.count:,} of {total:,} blocks. Add --resume to continue from there.")


def _survey(entries: Iterable[Entry]) -> tuple[int, str]:
    """Counts the jobs, finding a bad file before any time is spent, and names the run for --resume."""
    total, digest, settings = 0, hashlib.sha256(), None
    for job, name, is_own_name in entries:
        total += 1
        if job.settings is not settings:
            settings = job.settings
            digest.update(settings.signature().encode())
        digest.update(f"{(name, job.block) if is_own_name else job.block!a}\n".encode())
    return total, digest.hexdigest()


@contextmanager
def _stop_signals() -> Iterator[Callable[[], bool]]:
    """Turns Ctrl-C and SIGTERM into a request to stop, so that every result reaches the journal."""
    received: list[int] = []
    with ExitStack() as stack:
        for number in (signal.SIGINT, signal.SIGTERM):
            if threading.current_thread() is threading.main_thread():
                earlier = signal.signal(number, lambda number, _: received.append(number))
                stack.callback(signal.signal, number, earlier)
        yield lambda: bool(received)


def _measure(
    entries: Iterable[Entry],
    total: int,
    journal: Journal,
    clock: str,
    cores: Cores,
    roof: CoreRoof | None,
    lists: bool,
) -> None:
    """`lists` prints each row as its turn comes."""
    console = Console(stderr=True)
    progress = Progress(
        "timing",
        BarColumn(),
        MofNCompleteColumn(),
        TimeRemainingColumn(),
        console=console,
        transient=True,
        refresh_per_second=4,
        redirect_stdout=False,
        disable=not console.is_terminal or (lists and sys.stdout.isatty()),
    )
    named: dict[int, tuple[str | None, bool]] = {}  # of the blocks in progress

    def remaining() -> Iterator[tuple[int, Job]]:
        for index, (job, name, is_own_name) in enumerate(entries):
            if index not in journal:
                if name:
                    named[index] = name, is_own_name
                yield index, job

    with (
        _stop_signals() as should_stop,
        nullcontext() if progress.disable else progress,  # older Rich prints a line even so
        closing(time_indexed(remaining(), clock, cores.most, should_stop, cores.executor)) as results,
    ):
        task = progress.add_task("", total=total, completed=journal.count)

        def recorded() -> Iterator[tuple[int, tuple[Row, bool]]]:
            for index, timing in results:
                name, is_own_name = named.pop(index, (None, False))
                row = to_row(timing, name)
                if roof:
                    row = roof.place(row)
                journal.append(index, row)
                if not progress.disable:
                    progress.advance(task)
                yield index, (row, is_own_name)

        if not lists:
            deque(recorded(), maxlen=0)
            return
        for number, (row, is_own_name) in enumerate(in_order(recorded())):
            if number == 0:
                if roof:
                    print_roof(roof)
                print_timing_header()
            print_timing(row, shows_name=is_own_name)
