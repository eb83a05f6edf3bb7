"""`check` and `fix`, which work on all ranks of a workload."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from pathlib import Path

from roofbench._base.errors import InputError, RoofbenchError
from roofbench._base.files import StrPath
from roofbench._base.options import checks_option_names
from roofbench.chakra._check.findings import Change, CheckResult, Fault, Findings, FixResult, Severity
from roofbench.chakra._check.groups import GroupFile, Members, write_groups
from roofbench.chakra._check.matching import pair
from roofbench.chakra._check.rank import check_rank, open_rank, process_groups
from roofbench.chakra._check.stalls import find_stalls
from roofbench.chakra._check.summary import RankSummary
from roofbench.chakra._generate import MAX_NPUS, whole_number
from roofbench.chakra._ranks import (
    prefix_name,
    protect_inputs,
    rank_file,
    rank_files,
    staged_workload,
    warn_of_leftovers,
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
    return _check_files(rank_files(prefix), roofline, comm_groups, ranks)


@checks_option_names()
def fix(
    prefix: StrPath,
    output: StrPath,
    *,
    roofline: bool = False,
    comm_groups: StrPath | None = None,
    ranks: int | None = None,
) -> FixResult:
    """Copies a workload into the folder `output` with its fixable findings repaired, and checks the copy.

    The options are those of `check`, except that a single file is copied to all `ranks`. Communicator groups
    go to `<prefix>.json` there. The inputs are never changed, and nothing is written if one cannot be read.
    """
    found = rank_files(prefix)
    first = found[min(found)]
    is_copied = ranks is not None and len(found) == 1
    rank_count, files = _choose_ranks({0: first} if is_copied else found, ranks)
    groups = GroupFile(comm_groups, _sibling(found, "json"))
    new_prefix = Path(output, prefix_name(first))
    targets = {rank: rank_file(new_prefix, rank) for rank in (range(rank_count) if is_copied else files)}
    groups_target = Path(f"{new_prefix}.json")
    protect_inputs(found.values(), new_prefix.parent)
    if comm_groups is not None and Path(comm_groups).resolve() == groups_target.resolve():
        raise InputError(f"the output would replace {groups_target}: choose another folder")

    changes: list[Change] = []
    declared: dict[int, Members] = {}
    with staged_workload(new_prefix) as staging:
        for rank, file in (found if is_copied else files).items():
            checker = open_rank(file, rank, roofline=roofline)
            has_peers = len(check_rank(checker, groups).messages.nodes) > 0
            changes += checker.changes
            copies = list(targets.values()) if is_copied else [targets[rank]]
            if len(copies) > 1:
                if has_peers:
                    raise InputError(
                        f"{file} cannot stand for other ranks: its sends and receives name its own peers. "
                        "Collect a trace from each rank, or write them with rb.chakra.TraceBuilder"
                    )
                changes.append(Change("single-rank", file, "made copies for other ranks", len(copies) - 1))
            trace = checker.repaired()
            for copy in copies:
                trace.write(staging / copy.name)
            declared |= process_groups(checker)
        if declared:
            changes.append(Change("metadata-node", first, "moved process groups to a file", len(declared)))
        if known := {**groups.loaded, **declared}:
            write_groups(known, rank_count, staging / groups_target.name)
    warn_of_leftovers([new_prefix], targets)
    remaining = _check_files(targets, roofline, groups_target if known else None, rank_count)
    return FixResult(new_prefix, tuple(changes), remaining)


def _check_files(
    found: Mapping[int, Path], roofline: bool, comm_groups: StrPath | None, ranks: int | None
) -> CheckResult:
    rank_count, files = _choose_ranks(found, ranks)
    groups = GroupFile(comm_groups, _sibling(files, "json"))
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
    return CheckResult(tuple(files.values()), node_count, roofline, groups.path, Findings(faults))


def _choose_ranks(found: Mapping[int, Path], ranks: int | None) -> tuple[int, dict[int, Path]]:
    """Returns the number of NPUs, and the files of the ranks below it."""
    rank_count = max(found) + 1 if ranks is None else whole_number("ranks", ranks, 1, MAX_NPUS)
    files = {rank: file for rank, file in sorted(found.items()) if rank < rank_count}
    if not files:
        raise InputError(f"the first file is {found[min(found)]}, so none is of a rank below {rank_count}")
    return rank_count, files


def _sibling(files: Mapping[int, Path], suffix: str) -> Path:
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
                _sibling(files, f"{before + 1}.et"),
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
