"""Follows a timing run in the terminal: a progress bar or the rows as they come, and then the totals."""

import signal
import sys
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from roofbench._base.errors import RoofbenchError
from roofbench._base.status import Status
from roofbench._base.wording import counted
from roofbench._blocks.placement import FOREIGN_FLAG, CoreRoof
from roofbench._blocks.rows import TABLE_KIND, Row, bhive_lines
from roofbench._blocks.run import TimingRun, batches_of_run, blocks_left_out, hex_file_names
from roofbench._host.processor import host_name
from roofbench._report.loops_text import print_loop, print_loops_header
from roofbench._report.messages import say, warn
from roofbench._report.timing_text import print_roof, print_timing, print_timing_header

_MOST_HOSTS_LISTED = 3


def report_run(
    run: TimingRun, *, to_file: bool, as_bhive: bool, as_json: bool, as_loops: bool = False
) -> None:
    """Iterates over the run to its end, or until a signal stops it."""
    progress = "stopped after {:,} of {:,} blocks" + ". Add --resume to continue from there." * to_file
    try:
        with _stop_on_signals(run):
            _follow(run, to_file, as_bhive, as_json, as_loops)
    except RoofbenchError:
        if to_file and run.timed:
            say(progress.format(run.timed, len(run)))
        raise
    if run.timed < len(run):
        say(progress.format(run.timed, len(run)))


def _follow(run: TimingRun, to_file: bool, as_bhive: bool, as_json: bool, as_loops: bool) -> None:
    lists = not (to_file or as_bhive or as_json)
    nameless = {None, *hex_file_names(run)}  # A whole file's name says nothing of one block.
    statuses: Counter[str] = Counter()
    other_machines: Counter[tuple[str, str]] = Counter()
    for row in _with_progress(run, is_hidden=lists and sys.stdout.isatty()):
        if lists and not statuses:
            if run.model:
                print_roof(CoreRoof(run.model))
            (print_loops_header if as_loops else print_timing_header)()
        if lists and as_loops:
            print_loop(row)
        elif lists:
            print_timing(row, shows_name=row["name"] not in nameless)
        statuses[row["status"]] += 1
        if (
            run.model
            and row["cycles"] is not None
            and (row["host"] != host_name() or FOREIGN_FLAG in (row["flags"] or ""))
        ):
            other_machines[row["host"], row["cpu"]] += 1
    if to_file and run.timed < len(run):
        return
    if as_bhive and not to_file:
        sys.stdout.writelines(bhive_lines(run.rows()))
    if as_json:
        from roofbench._base.tables import json_table  # Polars is slow to load.

        sys.stdout.writelines(json_table(batches_of_run(run, run.rows()), TABLE_KIND, {}))
    if to_file or run.timed > 1:
        counts = ", ".join(f"{statuses[status]:,} {status}" for status in Status if statuses[status])
        say(f"{counted(run.timed, 'loop' if as_loops else 'block')}: {counts}")
    if left_out := blocks_left_out(run):
        say(
            f"Left out {counted(left_out, 'block')} outside innermost loops; --no-loops shows all, with "
            f"their code."
        )
    _warn_of_statuses(statuses, as_bhive)
    if run.model and other_machines:
        _warn_of_other_machines(other_machines, run.model.target)


@contextmanager
def _stop_on_signals(run: TimingRun) -> Iterator[None]:
    """Turns Ctrl-C, SIGTERM and SIGHUP into a request to stop, so that every result reaches the journal."""
    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
                if signal.getsignal(number) == signal.SIG_IGN:  # as under nohup
                    continue
                stack.callback(signal.signal, number, signal.signal(number, lambda *_: run.stop()))
        yield


def _with_progress(run: TimingRun, *, is_hidden: bool) -> Iterator[Row]:
    if is_hidden or not sys.stderr.isatty():
        yield from run
        return
    from rich.console import Console  # It is slow to load.
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn

    console = Console(stderr=True)
    columns = "timing", BarColumn(), MofNCompleteColumn(), TimeRemainingColumn()
    with Progress(
        *columns, console=console, transient=True, refresh_per_second=4, redirect_stdout=False
    ) as bar:
        task = bar.add_task("", total=len(run), completed=run.timed)
        for row in run:
            bar.update(task, completed=run.timed)
            yield row


def _warn_of_statuses(statuses: Counter[str], as_bhive: bool) -> None:
    if statuses.keys() == {Status.INVALID}:
        warn(
            "no block is machine code in hex. A file goes with -i, assembly with --asm, "
            "and a file of assembly needs the suffix .s or --syntax"
        )
    if as_bhive and (left_out := statuses.total() - statuses[Status.OK]):
        warn(f"BHive's format leaves out the {left_out:,} that are not ok")
    if statuses[Status.NOISY] > 0.1 * statuses.total():
        warn("many results are noisy; `roofbench doctor` shows whether the host is to blame")


def _warn_of_other_machines(counts: Counter[tuple[str, str]], target: str) -> None:
    listed = [f"{count:,} on {host} ({cpu})" for (host, cpu), count in counts.most_common(_MOST_HOSTS_LISTED)]
    if len(counts) > len(listed):
        listed.append(f"and more on {len(counts) - len(listed):,} other hosts")
    warn(
        f"every block is under the roof of {target}, which may not be that of the machine that ran it: "
        f"{', '.join(listed)}. Rows from another kind of processor have the flag {FOREIGN_FLAG}. "
        "For a machine's own roof, run `roofbench measure --threads 1 -o MODEL` there, and give --model MODEL"
    )
