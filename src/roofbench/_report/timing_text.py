"""Block timings and the host's diagnosis for the terminal."""

import shutil
from collections import Counter

from roofbench._report.terminal import print_parts, printable, text_table
from roofbench._timing.diagnosis import QUIET_SHARE, Diagnosis
from roofbench._timing.results import Status
from roofbench._timing.rows import Row

_LEFT = "{:>9} {:>8}  {:<8}  "
_INDENT = " " * len(_LEFT.format("", "", ""))
_CLOCK_NAMES = {"tsc": "time-stamp counter with a reference chain", "counter": "the core's cycle counter"}


def print_timing_header() -> None:
    print(_LEFT.format("cycles", "+/-", "status") + "block")


def print_timing(row: Row) -> None:
    """Rows stream, so the columns have fixed widths."""
    from roofbench._timing.x86.block import disassemble

    shown = row["hex"]
    if row["status"] != Status.INVALID and row["status"] != Status.REJECTED:
        shown = "; ".join(text for _, text in disassemble(bytes.fromhex(shown)))
    room = max(shutil.get_terminal_size((120, 24)).columns - len(_INDENT), 20)
    shown = printable(shown if len(shown) <= room else shown[: room - 3] + "...")
    figures = ("-", "") if row["cycles"] is None else (f"{row['cycles']:.2f}", f"{row['uncertainty']:.3f}")
    print(_LEFT.format(*figures, row["status"]) + shown)
    if row["flags"]:
        print(f"{_INDENT}flags: {row['flags']}")
    if row["detail"]:
        print(_INDENT + printable(row["detail"]))


def describe_counts(statuses: Counter[str]) -> str:
    total = statuses.total()
    counts = ", ".join(f"{statuses[status]:,} {status}" for status in Status if statuses[status])
    return f"{total:,} block{'' if total == 1 else 's'}: {counts}"


def print_diagnosis(diagnosis: Diagnosis) -> None:
    print_parts(
        f"Processor:       {diagnosis.cpu}", f"Classification:  {diagnosis.classification_kernel} kernel"
    )
    if diagnosis.timing_problem:
        print_parts(f"Block timing:    not possible: {diagnosis.timing_problem}")
        return
    first = diagnosis.cores[0]
    print_parts("Block timing:    works", f"Clock:           {_CLOCK_NAMES[first.clock]}")
    if first.counter_problem:
        print_parts(f"Cycle counter:   not used, as {first.counter_problem}")
    rows = [
        [
            str(report.core),
            report.clock,
            f"passed, {report.check_error:+.2%}",
            f"{report.hertz / 1e9:.2f}" if report.hertz else "-",
            f"{report.clean_share:.0%}",
            "quiet" if report.clean_share >= QUIET_SHARE else "busy",
        ]
        for report in diagnosis.cores
    ]
    print_parts("", text_table(["CPU", "clock", "self-check", "GHz", "clean", "phase"], rows), "")
    print_parts(*(diagnosis.advice or ["Nothing to change."]))
