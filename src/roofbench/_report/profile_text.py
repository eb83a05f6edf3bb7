"""A profile for the terminal."""

import shlex
import shutil
import textwrap
from collections.abc import Iterator, Sequence
from pathlib import PurePath
from typing import Any

from roofbench._base.wording import counted
from roofbench._programs.diagnosis import does_arithmetic
from roofbench._programs.outputs import mpi_rank
from roofbench._programs.results import Profile
from roofbench._report.messages import printable, say, warn
from roofbench._report.names import cut_middle, shorten
from roofbench._report.terminal import names_last
from roofbench._roofline.units import format_rate

Row = dict[str, Any]

_MOST_ROWS, _LEAST_SHARE, _LEAST_OTHER_SHARE = 7, 0.01, 0.005
HEADERS = ("code", "time", "share", "to gain", "achieved", "roof", "of it")
_FLAG_NOTES = {
    "slowed_by_counters": "counters may have slowed it; --passes 2 times an untouched run",
    "extrapolated": "much of it ran before it was counted; --passes 2 counts all of it",
    "passes_differ": "its counts may be of other work than its time",
    "counts_inexact": "some of its paths could not be counted",
    "above_roof": "above its roof, so some of its data came from a faster level",
}
_MARKS = dict(zip(_FLAG_NOTES, "*~!?^", strict=True))


def label(row: Row, width: int = 200) -> str:
    if not row["function"]:
        return str(row["name"])
    offset = row["name"].removeprefix(row["function"])
    where = PurePath(row["source"] or row["module"]).name
    where = "" if row["function"].startswith(where) else f"  {cut_middle(where, 28)}"
    room = max(width - len(offset) - len(where), 24)
    return f"{shorten(row['function'], room)}{offset}{where}"


def figures(row: Row) -> list[str]:
    cells = [f"{row['seconds']:.2f} s", f"{row['share']:.1%}"]
    if row["efficiency"] is None:
        return [*cells, "", "", "", ""]
    amount, unit = (row["flops"], "FLOP/s") if does_arithmetic(row) else (row["bytes"], "B/s")
    roof = row["bound_precision"] if row["bound"] == "compute" else row["bound_level"]
    rate = format_rate(amount / row["seconds"], unit, 3) if amount else ""
    return [*cells, f"{row['seconds_to_gain']:.2f} s", rate, roof, f"{row['efficiency']:.0%}"]


def headline(result: Profile) -> str:
    rows = result.rows
    user = rows.filter(rows["function"].is_not_null() | (rows["kind"] == "other"))
    text = f"{result.seconds:.2f} s, and {rows['seconds'].sum():.2f} s of CPU time"
    with_counts = float(user.filter(user["instructions"].is_not_null())["seconds"].sum())
    if with_counts:
        text += f"; {with_counts / float(user['seconds'].sum()):.0%} of the user time has counts"
    return text + (f"; exit status {result.returncode}" if result.returncode > 0 else "")


def _marks(row: Row) -> list[str]:
    return [flag for flag in _FLAG_NOTES if flag in (row["flags"] or "").split()]


def _table(shown: Sequence[Row], rest: Sequence[Row], width: int) -> Iterator[str]:
    cells = [figures(row) for row in [*shown, *rest]]
    kept = len(HEADERS) - 1 if any(row[-1] for row in cells) else 2
    heading, *lines = names_last(HEADERS[: kept + 1], [["", *row[:kept]] for row in cells])
    yield heading
    for row, line in zip([*shown, *rest], lines, strict=True):
        marks = "".join(_MARKS[flag] for flag in _marks(row))
        yield (
            line + printable(label(row, width - len(line) - len(marks) - 1)) + (f" {marks}" if marks else "")
        )
        if row in shown and row["diagnosis"]:
            yield from textwrap.wrap(
                row["diagnosis"], width, initial_indent=" " * 4, subsequent_indent=" " * 4
            )


def profile_lines(result: Profile) -> Iterator[str]:
    width, (rank, has_others) = max(shutil.get_terminal_size((120, 24)).columns, 60), mpi_rank()
    command = textwrap.shorten(printable(shlex.join(result.command)), 48, placeholder=" ...")
    yield f"{f'Rank {rank}: ' if has_others else ''}{command}: {headline(result)}"
    rows = result.rows.to_dicts()
    code = [row for row in rows if row["function"]]
    if not (code or any(row["seconds"] >= 0.01 for row in rows)):
        return
    # In a flat profile, the hottest rows have little of the time.
    least = min(_LEAST_SHARE, max((row["share"] for row in code), default=0) / 4)
    shown = [row for row in code if row["share"] >= least][:_MOST_ROWS]
    rest = [row for row in rows if not row["function"] and row["share"] >= _LEAST_OTHER_SHARE]
    if hidden := [row for row in code if row not in shown]:
        sums = {name: sum(row[name] for row in hidden) for name in ("seconds", "share")}
        rest.insert(
            0, dict.fromkeys(hidden[0]) | sums | {"name": f"{counted(len(hidden), 'more row')}, as -o lists"}
        )
    yield ""
    yield from _table(shown, rest, width)
    for flag in dict.fromkeys(flag for row in shown for flag in _marks(row)):
        yield f"{_MARKS[flag]} {_FLAG_NOTES[flag]}"


def report_profile(result: Profile) -> None:
    """It goes to standard error, since standard output is the program's."""
    say("\n".join(["", *profile_lines(result)]))
    for warning in result.warnings:
        warn(warning)
