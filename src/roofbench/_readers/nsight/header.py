"""Recognising what ncu wrote, and finding its table under the program's own output."""

import csv
import re
from dataclasses import dataclass
from pathlib import Path

from roofbench._base.errors import InputError

_OPTIONS = "--csv --page raw --print-units base"
COLLECT_COMMAND = f"ncu --set roofline {_OPTIONS} --log-file profile.csv ./program"
EXPORT_COMMAND = f"ncu --import report.ncu-rep {_OPTIONS} > profile.csv"

_REPORT_MAGIC = "NVR\0"
_KERNEL_NAME = re.compile("kernel name", re.IGNORECASE)
_METRIC = re.compile(r"[a-z]\w*__\w+\.\w+")
_FLOP_COUNTER = re.compile(r"sm(sp)?__(sass_thread_inst|ops_path)_\w+\.sum")
_PROFILER_LINE = re.compile(r"^\ufeff?==PROF== Connected to process", re.MULTILINE)
_COMPLAINT = re.compile(r"==(ERROR|WARNING)==")


@dataclass(frozen=True)
class Header:
    lines_above: int
    separator: str
    columns: tuple[str, ...]
    """In lower case."""

    @property
    def is_long(self) -> bool:
        """A row for each launch and metric; the wide form has a column for each metric."""
        return "metric name" in self.columns


def is_nsight(head: str) -> bool:
    """Whether a file came from ncu, even if it is unusable, so that the error can say what it lacks."""
    return (
        head.startswith(_REPORT_MAGIC)
        or _COMPLAINT.match(head) is not None
        or _PROFILER_LINE.search(head) is not None
        or any(_as_header(line, 0) for line in re.split("[\r\n]", head))
    )


def find_header(path: Path, name: str) -> Header:
    complaint = ""
    with path.open(encoding="utf-8-sig", errors="replace", newline="\n") as lines:
        for number, line in enumerate(lines):
            if number == 0 and line.startswith(_REPORT_MAGIC):
                raise InputError(f"{name} is an Nsight Compute report; export it first:\n  {EXPORT_COMMAND}")
            if header := _as_header(line, number):
                return _checked(header, name)
            if not complaint and _COMPLAINT.match(line):
                complaint = f" ({line.strip():.300})"
    raise InputError(
        f"{name} holds Nsight Compute's output but no CSV table{complaint}. "
        f"Collect one with:\n  {COLLECT_COMMAND}"
    )


def _as_header(line: str, lines_above: int) -> Header | None:
    if not _KERNEL_NAME.search(line):
        return None
    first_line = line.lstrip("\ufeff").rstrip()
    separator = max(",;\t|", key=first_line.count)
    try:
        cells = next(csv.reader([first_line], delimiter=separator, skipinitialspace=True), [])
    except csv.Error:
        return None
    columns = tuple(cell.strip().lower() for cell in cells)
    is_long = {"metric name", "metric unit"} <= set(columns)
    # People's own tables borrow a metric or two, but seldom with ncu's bookkeeping or its FLOP counters.
    telltale = _METRIC if "process id" in columns else _FLOP_COUNTER
    is_wide = "id" in columns and any(map(telltale.match, columns))
    return (
        Header(lines_above, separator, columns) if "kernel name" in columns and (is_long or is_wide) else None
    )


def _checked(header: Header, name: str) -> Header:
    if "invocations" in header.columns:
        raise InputError(
            f"{name} holds Nsight Compute's summary of each kernel, not its launches. "
            f"Export them without --print-summary:\n  {EXPORT_COMMAND}"
        )
    for column in ("ID", "Metric Unit", "Metric Value") if header.is_long else ():
        if column.lower() not in header.columns:
            raise InputError(f"{name} is an Nsight Compute export that has lost its column {column!r}")
    return header
