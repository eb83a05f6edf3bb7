"""Turns recordings into the rows of a profile."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from roofbench._base.status import Status
from roofbench._blocks.placement import clock_hertz
from roofbench._code.isa.chains import CHAIN_FLAG
from roofbench._code.isa.work import COUNTED, FLOPS_BY_PRECISION
from roofbench._code.sources.block import SourceBlock
from roofbench._host.processor import cpu_name
from roofbench._host.topology import choose_cpus
from roofbench._programs import names
from roofbench._programs.catalog import Catalog, tolerating_damage
from roofbench._programs.diagnosis import diagnose_row, is_core_bound
from roofbench._programs.footprints import find_footprint
from roofbench._programs.listings import ListedInstruction, list_part
from roofbench._programs.parts import Counts, Part, find_parts
from roofbench._programs.recording import Recording
from roofbench._programs.roofs import Row, choose_models, holding_level, place_rows
from roofbench._programs.sandboxing import explain_loops, loop_block, time_in_l1
from roofbench._programs.spaces import GENERATED
from roofbench._roofline.labels import FlopKind
from roofbench._roofline.model import RooflineModel

# Only this many of the hottest parts get what is slow to find.
_STUDIED, _LISTED, _SANDBOXED, _EXPLAINED = 60, 24, 12, 3
_FEW_SAMPLES = 25
_EXTRAPOLATED = 1.25
# A counter or a jump takes about this long, and an update must wait about this long for the one before.
_ADDED_SECONDS, _UPDATE_SECONDS = 0.3e-9, 2.2e-9
_NOTICEABLE_SHARE, _CHAINED_SHARE = 0.13, 0.7
_OTHER_WORK = 1.5


class Rows(NamedTuple):
    rows: list[Row]
    listings: dict[int, list[ListedInstruction]]
    """By the row's index."""
    roofs: dict[int, RooflineModel]
    """Of one thread, for each number of threads. That with the most time comes first."""


def _work_columns(part: Part, counts: Counts) -> Row:
    row: Row = {name: round(value) for name, value in zip(COUNTED, counts.work.tolist(), strict=True)}
    row["flops"] = sum(row[name] for name in FLOPS_BY_PRECISION)
    row["bytes"] = row["bytes_loaded"] + row["bytes_stored"]
    fused, on_matrix_unit = (row.pop(f"{kind}_flops") for kind in (FlopKind.FMA, FlopKind.MATRIX))
    if row["flops"]:
        is_fused = fused >= 0.999 * row["flops"]
        row["flop_kind"] = (
            FlopKind.MATRIX if on_matrix_unit else FlopKind.FMA if is_fused else FlopKind.OTHER
        ).value
    row["iterations"] = round(part.iterations) or None
    return row


def _overhead(counts: Counts) -> float:
    """Roughly the seconds that counting can have added."""
    return max(
        counts.added * _ADDED_SECONDS, counts.busiest * _UPDATE_SECONDS * _NOTICEABLE_SHARE / _CHAINED_SHARE
    )


def _count_flags(part: Part, counts: Counts, counting: Recording, *, is_one_run: bool) -> dict[str, bool]:
    flags = {
        "extrapolated": counts.scale > _EXTRAPOLATED,
        "counts_inexact": not counts.is_exact or counting.shares_counters,
    }
    if is_one_run:
        is_slowed = _overhead(counts) > _NOTICEABLE_SHARE * part.seconds
        return flags | {"slowed_by_counters": is_slowed and part.samples >= _FEW_SAMPLES}
    noise = 3 * (part.seconds / max(part.samples, 1) * max(part.seconds, part.counting_seconds)) ** 0.5
    longest = _OTHER_WORK * part.seconds + 4 * _overhead(counts) + noise
    is_alike = part.seconds / _OTHER_WORK - noise <= part.counting_seconds <= longest
    return flags | {"passes_differ": part.samples >= _FEW_SAMPLES and not is_alike}


def _part_row(part: Part, timing: Recording, counting: Recording | None) -> Row:
    row: Row = {
        "kind": "loop" if part.loop else "function",
        "module": str(part.function.file.module.path),
        "address": f"{part.address:#x}",
        "seconds": part.seconds,
        "samples": part.samples,
        "threads": part.threads(),
        "bound_level": None,
        "flags": {"few_samples": part.samples < _FEW_SAMPLES},
    }
    if counting and part.counts:
        row |= _work_columns(part, part.counts)
        row["flags"] |= _count_flags(part, part.counts, counting, is_one_run=counting is timing)
    elif counting:
        row["flags"]["uncounted"] = True
        unreached = (
            "it had finished before it could be" if counting is timing else "the second pass did not run it"
        )
        reason = part.function.refusal or counting.refusals.get(part.function) or unreached
        row["diagnosis"] = f"It was not counted, since {reason}."
    return row


def _other_rows(timing: Recording, sampled_seconds: float) -> Iterator[Row]:
    for name, seconds in timing.elsewhere.items():
        note = "It is a JIT's or the like, and is neither named nor counted." if name == GENERATED else None
        yield {"kind": "other", "name": name, "seconds": seconds, "diagnosis": note}
    rest = max(timing.totals.cpu_seconds - sampled_seconds - sum(timing.elsewhere.values()), 0)
    unsampled = min(timing.totals.unsampled_seconds, rest)
    yield {"kind": "kernel", "name": "the system (calls and page faults)", "seconds": rest - unsampled}
    yield {"kind": "other", "name": "unsampled", "seconds": unsampled}


def _add_names(pairs: Sequence[tuple[Part, Row]], timing: Recording, catalog: Catalog) -> None:
    parts = [part for part, _ in pairs]
    callers = names.find_callers(parts[:_STUDIED], timing.stacks, catalog)
    functions = names.function_names({*(part.function for part in parts), *filter(None, callers)})
    for (_, row), caller in zip(pairs, callers, strict=False):
        row["caller"] = caller and functions[caller]
    for part, row in pairs:
        row["name"] = row["function"] = functions[part.function]
        if part.loop:
            row["name"] += f"+{part.address - part.function.extent.start:#x}"


def _add_sources(pairs: Sequence[tuple[Part, Row]]) -> None:
    """Reading a file's lines can take a second, so files without a hot row are spared."""
    for part, row in pairs[:_LISTED]:
        with tolerating_damage():
            row["listing"] = list_part(part) if part.blocks and part.spots else None
    files = {part.function.file for part, row in pairs[:_LISTED] if part.blocks}
    wanted = [(part.function.file, names.telling_address(part), row) for part, row in pairs]
    listed = ((part.function.file, one.address) for part, row in pairs for one in row.get("listing") or ())
    lines = names.find_lines([*((file, address) for file, address, _ in wanted if file in files), *listed])
    for file, address, row in wanted:
        row["source"] = lines.get((file, address))
        if row.get("listing"):
            row["listing"] = [one._replace(source=lines.get((file, one.address))) for one in row["listing"]]


def _add_levels(pairs: Sequence[tuple[Part, Row]]) -> None:
    for part, row in pairs[:_STUDIED]:
        with tolerating_damage():
            if footprint := find_footprint(part):
                row["footprint_bytes"] = round(footprint.total)
                row["bound_level"] = holding_level(footprint, row["threads"])
    for _, row in pairs:
        row["flags"]["level_assumed"] = bool(row.get("bytes")) and not row["bound_level"]


def _add_l1_cycles(pairs: Sequence[tuple[Part, Row]]) -> None:
    chosen: list[tuple[SourceBlock, Row]] = []
    for part, row in pairs[:_STUDIED]:
        with tolerating_damage():
            if len(chosen) < _SANDBOXED and (block := loop_block(part)):
                chosen.append((block, row))
    for (block, row), timing in zip(chosen, time_in_l1([block for block, _ in chosen]), strict=False):
        row["l1_cycles_per_iteration"], row["sandboxed"] = timing.cycles, (block, timing)
        row["flags"][CHAIN_FLAG] = CHAIN_FLAG in block.flags
        is_doubtful = timing.status != Status.OK or bool({*timing.flags} - {CHAIN_FLAG})
        row["flags"]["l1_uncertain"] = timing.cycles is not None and is_doubtful


def _add_bottlenecks(rows: Sequence[Row]) -> None:
    core_bound = list(filter(is_core_bound, rows))[:_EXPLAINED]
    for row, found in zip(core_bound, explain_loops([row["sandboxed"] for row in core_bound]), strict=True):
        row["bottleneck"] = found.bottleneck.value
        if found.bottleneck != "unknown":
            row["advice"], row["flags"][CHAIN_FLAG] = found.advice, found.bottleneck == "latency"


def _place(pairs: Sequence[tuple[Part, Row]], given: RooflineModel | None) -> dict[int, RooflineModel]:
    counted = [(part, row) for part, row in pairs if part.counts and row["seconds"]]
    models = choose_models([row for _, row in counted], given) if counted else {}
    for threads, model in models.items():
        own = [row for _, row in counted if row["threads"] == threads]
        place_rows(own, model)
        for row in own if model.metadata.get("isa") == "avx512" else ():
            row["widest_bits"] = 512
        for row in own if (hertz := clock_hertz(model)) else ():
            row["cycles"] = row["seconds"] * (hertz or 0)
            row["cycles_per_iteration"] = row["iterations"] and row["cycles"] / row["iterations"]
    _add_bottlenecks([row for _, row in counted])
    for index, (part, row) in enumerate(counted):
        row["diagnosis"] = diagnose_row(row, part.trips() if index < _STUDIED else None)
    return models


def make_rows(
    timing: Recording, counting: Recording | None, catalog: Catalog, model: RooflineModel | None
) -> Rows:
    parts = sorted(find_parts(timing, counting), key=lambda part: -part.seconds)
    pairs = [(part, _part_row(part, timing, counting)) for part in parts]
    _add_names(pairs, timing, catalog)
    _add_sources(pairs)
    _add_levels(pairs)
    _add_l1_cycles(pairs)
    roofs = _place(pairs, model)
    rows = sorted(
        (row for _, row in pairs), key=lambda row: -row["seconds_to_gain" if "bound" in row else "seconds"]
    )
    rows += _other_rows(timing, sum(row["seconds"] for row in rows))
    total, cpu = sum(row["seconds"] for row in rows), cpu_name(*choose_cpus(None))
    for row in rows:
        flags = row.get("flags", {})
        row["flags"] = " ".join(filter(flags.get, flags)) or None
        row["share"], row["cpu"] = row["seconds"] / total if total else float(row is rows[-1]), cpu
    return Rows(rows, {index: row["listing"] for index, row in enumerate(rows) if row.get("listing")}, roofs)
