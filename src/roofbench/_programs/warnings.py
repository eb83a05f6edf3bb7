"""What a user must know before trusting a profile."""

import signal
from collections import defaultdict
from collections.abc import Iterator, Sequence

from roofbench._code.linked.binutils import has_binutils
from roofbench._programs.recording import Recording
from roofbench._programs.roofs import Row
from roofbench._programs.spaces import GENERATED

_LEAST_SECONDS = 0.1
_NOTABLE_SHARE = 0.05


def describe_end(returncode: int) -> str:
    if returncode >= 0:
        return f"exited with status {returncode}"
    names = {one.value: one.name for one in signal.Signals}
    return f"was killed by {names.get(-returncode, f'signal {-returncode}')}"


def profile_warnings(timing: Recording, rows: Sequence[Row], returncode: int) -> Iterator[str]:
    totals = timing.totals
    if totals.outlived:
        yield "the program went on after Ctrl-C, and the profile ends there"
    elif timing.was_interrupted:
        yield "the program was interrupted, and this is its profile so far"
    elif returncode < 0:
        yield f"the program {describe_end(returncode)}, and this is its profile up to then"
    if totals.left_running and not totals.outlived:
        yield f"the profile ends with the program, but {totals.left_running} of its children ran on"
    if totals.cpu_seconds < _LEAST_SECONDS:
        yield (
            f"the program is too short to profile: it used {1000 * totals.cpu_seconds:.0f} ms of CPU time, "
            "and samples are 1 or 2 ms apart. Give it a second or more of work"
        )
    yield from timing.warnings
    if totals.cpu_seconds > _LEAST_SECONDS / 4:
        yield from _missing_counts(rows)
    if differing := [row["name"] for row in rows if "passes_differ" in (row["flags"] or "")]:
        more = f" and {len(differing) - 1} more" if len(differing) > 1 else ""
        yield f"the two passes seem to have done different work, by the time of {differing[0]:.60}{more}"
    if not has_binutils():
        yield "c++filt or addr2line (binutils) is not on PATH, so names stay mangled or lines are missing"


def _missing_counts(rows: Sequence[Row]) -> Iterator[str]:
    shares: defaultdict[str, float] = defaultdict(float)
    for row in rows:
        if "uncounted" in (row["flags"] or ""):
            shares[row["diagnosis"].partition("since ")[2].rstrip(".")] += row["share"]
        elif row["name"] == GENERATED:
            shares["it is generated code, such as a JIT's"] += row["share"]
    for reason, share in sorted(shares.items(), key=lambda item: -item[1]):
        if share >= _NOTABLE_SHARE:
            yield f"counts are missing for code with {share:.0%} of the time, since {reason}"


def difference_between(
    first: Recording, first_status: int, second: Recording, second_status: int, *, could_reread: bool
) -> Iterator[str]:
    advice = "" if could_reread else "; the second cannot read a pipe or a terminal again"
    if second.was_interrupted:
        yield "there are no counts, since the second pass was interrupted"
    elif first_status != second_status:
        ends = f"the first {describe_end(first_status)}, and the second {describe_end(second_status)}"
        yield f"the two passes did different work: {ends}{advice}"
    elif first.spaces != second.spaces:
        yield f"the two passes did different work: they started different numbers of processes{advice}"
