"""Retimes every rank of a workload, and writes the simulator's other files."""

from pathlib import Path
from typing import Any, Literal

from roofbench._base.documents import json_document
from roofbench._base.errors import InputError, warn_caller
from roofbench._base.files import StrPath
from roofbench._base.frozen import FrozenDict
from roofbench._base.options import checks_option_names
from roofbench._catalog import load_model
from roofbench._roofline.ceilings import choose_precision
from roofbench._roofline.model import RooflineModel
from roofbench._roofline.units import scaled
from roofbench.chakra._check.computation import NO_STATISTICS
from roofbench.chakra._check.findings import grouped
from roofbench.chakra._check.groups import GroupFile, write_groups
from roofbench.chakra._check.repair import mend_in_place
from roofbench.chakra._ranks import (
    prefix_name,
    protect_inputs,
    rank_file,
    rank_files,
    staged_workload,
    warn_of_leftovers,
)
from roofbench.chakra._retiming.results import RetimedRank, RetimeResult
from roofbench.chakra._simulator import run_script, write_bundle

_NOTABLE_UNCOVERED_SHARE = 0.05


@checks_option_names()
def retime(
    prefix: StrPath,
    model: RooflineModel | StrPath,
    output: StrPath,
    *,
    from_model: RooflineModel | StrPath | None = None,
    precision: str | None = None,
    cpu: Literal["keep", "drop"] = "keep",
    system: StrPath | None = None,
) -> RetimeResult:
    """Copies the workload `prefix` into the folder `output`, with the durations it would have on `model`.

    Each node runs at the roof or, given the `from_model` on which the trace was recorded, at the efficiency
    that it had there. Nodes that no rule covers keep their duration. `precision` applies to nodes without an
    element type, and picks the simulator's peak. `cpu` says whether to keep or drop the host's own nodes.

    Either model may be anything that `load_model` takes. `<name>.run.sh` runs the result in ASTRA-sim.
    The roofline keys go into `<name>.system.json`, with those of the file `system` or else the usual ones.
    """
    # These load the cost rules, which reading a trace or a table does not need.
    from roofbench.chakra._retiming.rank import Retimer
    from roofbench.chakra._retiming.times import Machine, SourceMachine

    if cpu not in ("keep", "drop"):
        raise InputError(f"cpu must be 'keep' or 'drop', not {cpu!r}")
    other_keys = {} if system is None else _read_system(system)
    files = rank_files(prefix)
    protect_inputs(files.values(), Path(output))
    model, from_model = load_model(model), None if from_model is None else load_model(from_model)
    retimer = Retimer(
        Machine(model, precision),
        None if from_model is None else SourceMachine(from_model, precision),
        drops_cpu=cpu == "drop",
        can_be_simulated=len(files) > 1,
        ceiling=None if precision is None else choose_precision(model, precision),
    )
    first = next(iter(files.values()))
    new_prefix = Path(output) / prefix_name(first)
    system_file = Path(f"{new_prefix}.system.json")

    with staged_workload(new_prefix) as staging:
        targets = {rank: rank_file(new_prefix, rank) for rank in files}
        ranks = tuple(
            retimer.retime(files[rank], staging / target.name, rank, target)
            for rank, target in targets.items()
        )
        keys = {
            "roofline-enabled": 1,
            "peak-perf": scaled(model.peak_compute[retimer.final_ceiling], -12),
            "local-mem-bw": scaled(retimer.target.bandwidth, -9),
        }
        # `check` looks for the communicator groups under this name.
        beside = first.with_name(f"{new_prefix.name}.json")
        if groups := {**GroupFile(None, beside).all(), **retimer.groups}:
            write_groups(groups, max(files) + 1, staging / beside.name)
        write_bundle(staging / new_prefix.name, max(files) + 1, other_keys | keys, has_groups=bool(groups))
        staged = {rank: staging / target.name for rank, target in targets.items()}
        is_plain = (
            not retimer.communicates
            and all(rank.retimed_nodes for rank in ranks)
            and len(files) == max(files) + 1
        )
        retimer.notes += _simulator_notes(staged, staging / beside.name, is_plain, retimer.has_statistics)

    machines = filter(None, (retimer.target, retimer.source))
    found = [
        *retimer.warnings,
        *(text for machine in machines for text in machine.warnings),
        *_coverage_warnings(ranks),
    ]
    messages = tuple(dict.fromkeys(found))
    for message in messages:
        warn_caller(message)
    warn_of_leftovers([new_prefix], files)
    return RetimeResult(
        model=model,
        from_model=from_model,
        prefix=new_prefix,
        ranks=ranks,
        precision=str(retimer.final_ceiling),
        system=FrozenDict(keys),
        system_file=system_file,
        run_script=run_script(new_prefix),
        finish_lower_bound_seconds=max(rank.finish_lower_bound_seconds for rank in ranks),
        notes=tuple(dict.fromkeys(retimer.notes)),
        warnings=messages,
    )


def _simulator_notes(files: dict[int, Path], groups: Path, is_plain: bool, has_statistics: bool) -> list[str]:
    """Mends what would stop the simulator, and says what to expect of it. Plain compute needs no check."""
    notes, errors = list[str](), set[str]()
    if not is_plain:
        done, result = mend_in_place(files, groups)
        notes = [f"Mended: {description}." for description in done]
        errors = {code for (code,) in grouped(result.errors, "code")} - {"single-rank"}
    if errors:
        notes.append(
            f"ASTRA-sim will not finish ({', '.join(sorted(errors))}); `roofbench trace check` shows why."
        )
    if max(files) == 0:
        notes.append(
            "ASTRA-sim needs two ranks or more; `roofbench trace check --fix --ranks N` copies this one."
        )
    if not has_statistics:
        notes.append(NO_STATISTICS)
    return notes


def _read_system(path: StrPath) -> dict[str, Any]:
    with json_document(path) as document:
        if not isinstance(document, dict):
            raise InputError("a system file of ASTRA-sim is a JSON object")
        return document


def _coverage_warnings(ranks: tuple[RetimedRank, ...]) -> list[str]:
    uncovered = sum(rank.uncovered_nodes for rank in ranks)
    kept = sum(rank.uncovered_seconds for rank in ranks)
    total = sum(rank.compute_seconds_after for rank in ranks)
    if not any(rank.retimed_nodes for rank in ranks):
        return ["no node has num_ops and tensor_size, or shapes that a rule covers, so none was retimed"]
    if kept > _NOTABLE_UNCOVERED_SHARE * total:
        return [
            f"{kept / total:.0%} of the new compute time is the recorded time of nodes that no rule covers"
        ]
    if uncovered and not kept:
        return [f"{uncovered:,} of the nodes have neither a rule nor a recorded duration, and take no time"]
    return []
