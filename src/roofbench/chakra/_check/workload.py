"""`check`, which works on all ranks of a workload."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from pathlib import Path

from roofbench._base.errors import InputError, RoofbenchError
from roofbench._base.files import StrPath
from roofbench._base.options import checks_option_names
from roofbench.chakra._check.findings import CheckResult, Fault, Findings, Severity
from roofbench.chakra._check.groups import GroupFile
from roofbench.chakra._check.matching import pair
from roofbench.chakra._check.rank import check_rank, open_rank
from roofbench.chakra._check.stalls import find_stalls
from roofbench.chakra._check.summary import RankSummary
from roofbench.chakra._generate import MAX_NPUS, whole_number
from roofbench.chakra._ranks import (
    prefix_name,
    rank_files,
)


@checks_option_names()
def check(
    prefix: StrPath, *, roofline: bool = False, comm_groups: StrPath | None = None, ranks: int | None = None
) -> CheckResult:
    """Finds what would abort or stall ASTRA-sim in the files `<prefix>.<rank>.et`.

    `prefix` may also be one of the files, or a folder with one workload. `roofline` adds what roofline mode
    needs. `comm_groups` is the JSON file of communicator groups, by default `<prefix>.json` if a collective
    names a group. `ranks` is the number of NPUs, by default the highest rank plus one; like the simulator,
    the check ignores files beyond it. A damaged file gives a finding, not an exception.
    """
    return check_files(rank_files(prefix), roofline, comm_groups, ranks)


def check_files(
    found: Mapping[int, Path], roofline: bool, comm_groups: StrPath | None, ranks: int | None
) -> CheckResult:
    rank_count, files = choose_ranks(found, ranks)
    groups = GroupFile(comm_groups, sibling(files, "json"))
    faults = list(_missing_ranks(files, rank_count))
    summaries = []
    for rank, file in files.items():
        try:
            checker = open_rank(file, rank, roofline=roofline)
        except RoofbenchError as error:
            cause = str(error).removeprefix(f"{file}: ")
            faults.append(Fault("unreadable", file, cause, "write or convert the trace again"))
        else:
            summaries.append(check_rank(checker, groups))
            faults += checker.faults
            del checker  # Frees the trace before the next is read.
    if summaries:
        faults += _across_ranks(summaries, rank_count)
    faults += groups.faults
    faults.sort(key=lambda fault: fault.severity != Severity.ERROR)
    node_count = sum(len(summary.ids) for summary in summaries)
    notes = tuple(dict.fromkeys(note for summary in summaries for note in summary.notes))
    return CheckResult(tuple(files.values()), node_count, roofline, groups.path, Findings(faults), notes)


def choose_ranks(found: Mapping[int, Path], ranks: int | None) -> tuple[int, dict[int, Path]]:
    """Returns the number of NPUs, and the files of the ranks below it."""
    rank_count = max(found) + 1 if ranks is None else whole_number("ranks", ranks, 1, MAX_NPUS)
    files = {rank: file for rank, file in sorted(found.items()) if rank < rank_count}
    if not files:
        raise InputError(f"the first file is {found[min(found)]}, so none is of a rank below {rank_count}")
    return rank_count, files


def sibling(files: Mapping[int, Path], suffix: str) -> Path:
    """Returns the path `<prefix>.<suffix>` of the same workload."""
    first = next(iter(files.values()))
    return first.with_name(f"{prefix_name(first)}.{suffix}")


def _missing_ranks(files: Mapping[int, Path], rank_count: int) -> Iterator[Fault]:
    for before, after in pairwise([-1, *files, rank_count]):
        if after - before > 1:
            gap = (
                f"rank {before + 1} has" if after - before == 2 else f"ranks {before + 1} to {after - 1} have"
            )
            yield Fault(
                "missing-rank",
                sibling(files, f"{before + 1}.et"),
                f"{gap} no file, and the simulator needs one for each of the {rank_count} NPUs",
                "add the files; --fix --ranks N copies a single collected rank to all",
            )


def _across_ranks(summaries: Sequence[RankSummary], rank_count: int) -> list[Fault]:
    faults, member_counts = pair(summaries, rank_count)
    is_paired = len(summaries) == rank_count and all(fault.severity != Severity.ERROR for fault in faults)
    if is_paired and all(summary.can_simulate for summary in summaries):
        faults += find_stalls(summaries, member_counts)
    if rank_count == 1:
        has_peers = len(summaries[0].messages.nodes) > 0
        faults.append(
            Fault(
                "single-rank",
                summaries[0].file,
                "this is the only rank, and the simulator's network needs two NPUs or more",
                "add the other ranks" + ("" if has_peers else ", or copy this one with --fix --ranks N"),
                # A trace without communication is valid, and any number of copies would take the same time.
                severity=Severity.ERROR if summaries[0].communicates else Severity.WARNING,
            )
        )
    return faults
