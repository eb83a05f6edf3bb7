"""Joins the groups of each region into a sample."""

from collections.abc import Iterator, Sequence
from typing import Any

import polars as pl

from roofbench._base.errors import InputError
from roofbench._base.inputs import InputFile
from roofbench._readers.likwid.counts import flops, thread_seconds, traffic
from roofbench._readers.likwid.tables import Group, read_groups
from roofbench._readers.source import Source

_LARGEST_BYTES = 256 << 20
_HALVES = {"MEM1", "MEM2"}  # Zen 3 counts half of its memory channels in each.
_DIFFERENT_TIMES = 1.1


def _runs(groups: Sequence[Group]) -> list[list[Group]]:
    """The groups of one region and one set of threads belong together, until one of them repeats."""
    runs: list[list[Group]] = []
    latest: dict[tuple[str | None, bool, int], list[Group]] = {}
    for group in groups:
        key = group.region, group.units[0].startswith("GPU"), len(group.units)
        if key not in latest or any(other.name == group.name for other in latest[key]):
            runs.append([])
            latest[key] = runs[-1]
        latest[key].append(group)
    return runs


def _sample(run: Sequence[Group], warnings: list[str]) -> dict[str, Any]:
    """A group that has both FLOPs and bytes is preferred, since they are then from one run."""
    name = run[0].region or "program"
    row: dict[str, Any] = {"name": name, "device": "gpu" if run[0].units[0].startswith("GPU") else "cpu"}
    row |= {"threads": len(run[0].units), "groups": " ".join(group.name for group in run)}
    used, halves = [], [group for group in run if group.name in _HALVES]
    for group in sorted(run, key=lambda group: (not flops(group), not traffic(group))):
        counts = {
            f"{precision}_flops" if precision else "flops": count for precision, count in flops(group).items()
        }
        counts |= {f"{level}_bytes": moved for level, moved in traffic(group).items()}
        if fresh := {column: count for column, count in counts.items() if column not in row}:
            row |= fresh
            used.append(group)
    if halves and halves[0] in used:
        row["dram_bytes"] = sum(traffic(group).get("dram", 0) for group in halves)
        warnings += [f"{halves[0].name} covers half of the memory channels; measure MEM1 and MEM2"] * (
            len(halves) == 1
        )
    times = {group.name: max(thread_seconds(group), default=0) for group in used or run}
    row["seconds"] = next(iter(times.values())) or None
    if max(times.values()) > _DIFFERENT_TIMES * min(times.values()):
        listed = ", ".join(f"{group} {seconds:.4g} s" for group, seconds in times.items())
        warnings.append(
            f"the groups of {name!r:.60} are separate runs ({listed}); the first one's time is used"
        )
    return row


def _doubts(frame: pl.DataFrame, has_traffic: bool) -> Iterator[str]:
    if not has_traffic:
        yield (
            "no group counts traffic, so nothing can be placed; measure with -g MEM_DP or MEM_SP, or "
            "give the "
            "bytes as in --column bytes=8GB"
        )
    if frame["device"].n_unique() > 1 or frame["threads"].n_unique() > 1:
        yield "its regions ran on different devices or numbers of threads, and one model serves for all"


def likwid_source(file: InputFile, *, has_chosen_columns: bool) -> Source:
    with file.open_text() as stream:
        text = stream.read(_LARGEST_BYTES + 1)
    if len(text) > _LARGEST_BYTES:
        raise InputError(
            f"{file.name} is over {_LARGEST_BYTES >> 20} MiB, the limit; likwid-perfctr -o keeps the "
            f"program's output apart"
        )
    groups, warnings = (
        read_groups(text.encode(errors="replace").decode().splitlines(), file.name),
        list[str](),
    )
    rows = [_sample(run, warnings) for run in _runs(groups)]
    counts = sorted({name for row in rows for name in row if name.endswith(("flops", "bytes"))})
    if not any(name.endswith("flops") for name in counts):
        names = ", ".join(dict.fromkeys(group.name for group in groups)) or "no table"
        raise InputError(
            f"{file.name} is LIKWID's output with {names}, which counts no FLOPs; measure with -g MEM_DP or "
            "MEM_SP, or add a run with -g FLOPS_DP"
        )
    has_traffic = any(name.endswith("bytes") for name in counts)
    schema = {"name": str, "device": str, "threads": int, "groups": str}
    schema |= dict.fromkeys([*counts, *["bytes"] * (not has_traffic), "seconds"], float)
    frame = pl.from_dicts(rows, pl.Schema(schema))
    notes = ["Read as LIKWID's output, with the counts of all threads and the time of the slowest."]
    notes += ["This processor's event counts FLOPs of every precision, so --precision picks the roof."] * (
        "flops" in counts
    )
    notes += ["Traffic to memory is that of whole sockets, other programs included."] * (
        "dram_bytes" in counts
    )
    warnings += _doubts(frame, has_traffic or has_chosen_columns)
    return Source(
        file.name,
        frame.lazy(),
        notes=tuple(notes),
        warnings=tuple(f"{file.name}: {each}" for each in warnings),
    )
