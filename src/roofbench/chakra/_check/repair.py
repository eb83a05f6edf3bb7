"""`fix`, and the same repairs for a workload that `retime` is about to publish."""

from collections.abc import Mapping
from itertools import count
from pathlib import Path

import numpy as np

from roofbench._base.errors import InputError
from roofbench._base.files import StrPath
from roofbench._base.options import checks_option_names
from roofbench.chakra._check.communication import ENDS_ON_MESSAGE
from roofbench.chakra._check.findings import Change, CheckResult, FixResult
from roofbench.chakra._check.groups import GroupFile, Members, read_groups, write_groups
from roofbench.chakra._check.order import STREAM_COUNTER
from roofbench.chakra._check.rank import check_rank, open_rank, process_groups
from roofbench.chakra._check.workload import check_files, choose_ranks, sibling
from roofbench.chakra._encode import rewrite
from roofbench.chakra._ranks import (
    prefix_name,
    protect_inputs,
    rank_file,
    rank_files,
    staged_workload,
    warn_of_leftovers,
)

_NAMED_ALL = "gave collectives of all ranks a group of their own"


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
    rank_count, files = choose_ranks({0: first} if is_copied else found, ranks)
    groups = GroupFile(comm_groups, sibling(found, "json"))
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
            checker = open_rank(file, rank, roofline=roofline, for_repair=True)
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
            write_groups(known, rank_count, staged_groups := staging / groups_target.name)
            staged = {rank: staging / target.name for rank, target in targets.items()}
            if STREAM_COUNTER in check_files(staged, roofline, staged_groups, rank_count).counts:
                changes.append(
                    Change(STREAM_COUNTER, first, _NAMED_ALL, _name_all_ranks(staged, staged_groups))
                )
    warn_of_leftovers([new_prefix], targets)
    remaining = check_files(targets, roofline, groups_target if known else None, rank_count)
    return FixResult(new_prefix, tuple(changes), remaining)


def mend_in_place(files: Mapping[int, Path], groups_file: Path) -> tuple[list[str], CheckResult]:
    """Repairs our own staged files if they would not run. Returns what was done, and what is left."""

    def checked() -> CheckResult:
        return check_files(files, True, groups_file if groups_file.exists() else None, None)

    done, result = list[str](), checked()
    if not result.ok or ENDS_ON_MESSAGE in result.counts:
        groups = GroupFile(None, groups_file)
        for rank, file in files.items():
            check_rank(checker := open_rank(file, rank, roofline=True, for_repair=True), groups)
            if checker.changes:
                checker.repaired().write(file)
                done += [change.description for change in checker.changes]
        result = checked() if done else result
    if STREAM_COUNTER in result.counts:
        _name_all_ranks(files, groups_file)
        done, result = [*done, _NAMED_ALL], checked()
    return done, result


def _name_all_ranks(files: Mapping[int, Path], groups_file: Path) -> int:
    """A named group counts its own streams. Returns how many collectives were given it."""
    groups, named = GroupFile(groups_file, groups_file), 0
    number = next(number for number in count(1) if number not in groups.loaded)
    for rank, file in files.items():
        checker = open_rank(file, rank, roofline=False)
        others = np.ones(len(checker.ids), bool)
        for group, listed in check_rank(checker, groups).collectives.items():
            others[listed.nodes] = bool(group.number or group.loose)
        names = np.ma.MaskedArray(np.full(len(others), str(number), object), others)
        rewrite(checker.trace, attributes={"pg_name": ("string", names)}).write(file)
        named += int(names.count())
    write_groups({**read_groups(groups_file), number: ()}, len(files), groups_file)
    return named
