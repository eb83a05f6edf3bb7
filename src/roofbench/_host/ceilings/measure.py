"""Runs the trials on this machine, and describes the result as a model."""

import platform
import time
from collections.abc import Iterator, Sequence
from contextlib import closing
from datetime import UTC, datetime
from functools import partial
from typing import Any

import numpy as np

from roofbench._base.errors import MeasurementWarning, UnsupportedHostError, warn_caller
from roofbench._host.ceilings.estimate import SLICE, Estimate, Slices
from roofbench._host.ceilings.plan import (
    ENOUGH_CACHES,
    MIB,
    Ceiling,
    Kernel,
    Unit,
    cache_bytes,
    plan_ceilings,
)
from roofbench._host.ceilings.progress import Progress
from roofbench._host.ceilings.trials import Trials, run_trials
from roofbench._host.ceilings.working_sets import may_hit_inner_cache
from roofbench._host.limits import free_memory
from roofbench._host.processor import cpu_name
from roofbench._host.support import require_timing
from roofbench._host.topology import Topology, choose_cpus, read_topology
from roofbench._native import core
from roofbench._roofline.labels import MemoryLevel, Precision, fma_label
from roofbench._roofline.model import RooflineModel

# Memory is touched in steps, since page faults are slow in a virtual machine and Ctrl-C waits for a call.
_TOUCH_STEP = 32 * MIB
# A measured peak should lie between these shares of the FMA limit. The clock rate is good to 1 or 2%.
_LEAST_FMA_SHARE, _MOST_FMA_SHARE = 0.9, 1.03


def measure_host(threads: int | None = None) -> RooflineModel:
    """Measures this machine's ceilings in a few seconds, by default on every CPU that the process may use.

    Issues a `MeasurementWarning` if a ceiling may be wrong. `load_model("host")` keeps the result.
    """
    model = measure_topology(host_topology(threads))
    issue_warnings(model)
    return model


def host_topology(threads: int | None) -> Topology:
    require_timing()
    return read_topology(choose_cpus(threads))


def kernel_isa() -> str:
    if platform.machine() == "aarch64":
        return "neon"
    isa = core.active_isa()
    return "sse2" if isa == "scalar" else isa


def issue_warnings(model: RooflineModel) -> None:
    for message in model.metadata.get("warnings", ()):
        warn_caller(message, MeasurementWarning)


def _plan(topology: Topology) -> list[Ceiling]:
    return plan_ceilings(topology, [Kernel(*one) for one in core.ceiling_kernels()], free_memory())


def model_so_far(topology: Topology, progress: Progress) -> RooflineModel | None:
    """Measures nothing. Returns None unless every ceiling has slices."""
    ceilings, trials = _plan(topology), Trials(topology.paired)
    progress.restore(trials, ceilings)
    if not all(map(trials.ranked, ceilings)):
        return None
    return build_model(topology, ceilings, trials, progress.seconds)


def measure_topology(
    topology: Topology, progress: Progress | None = None, *, only_missing: bool = False
) -> RooflineModel:
    """Builds on the slices in `progress`, and updates it."""
    start = time.monotonic()
    ceilings = _plan(topology)
    trials, progress = Trials(topology.paired), progress or Progress()
    progress.restore(trials, ceilings)
    only_missing = only_missing and bool(trials.results)
    bytes_each = max(max(ceiling.unit.working_sets) for ceiling in ceilings)
    with closing(core.CeilingTeam(topology.cpus, bytes_each)) as team:
        # Touching memory takes a second or so, which must not come out of the trials' time.
        for ceiling in ceilings:
            if not (only_missing and trials.is_complete(ceiling)):
                _touch(team, ceiling.unit)
        run_trials(trials, ceilings, partial(_run_trial, team), only_missing=only_missing)
    progress.record(trials, ceilings, time.monotonic() - start)
    return build_model(topology, ceilings, trials, progress.seconds)


def _touch(team: core.CeilingTeam, unit: Unit) -> None:
    bytes_each = max(unit.working_sets)
    for touched in range(0, bytes_each, _TOUCH_STEP):
        team.touch(min(touched + _TOUCH_STEP, bytes_each))


def _run_trial(team: core.CeilingTeam, unit: Unit, kernel: Kernel) -> Slices:
    _touch(team, unit)
    # A thread that stays out of the level works in L1, so that the cores' clock is that of a full load.
    sizes = tuple(size or core.CEILING_GRAIN for size in unit.working_sets)
    slices = team.run(kernel, sizes, warm_up_work=unit.warm_up_bytes, **vars(unit.schedule))
    return np.frombuffer(slices, SLICE).reshape(-1, unit.schedule.slice_count)


def build_model(
    topology: Topology, ceilings: Sequence[Ceiling], trials: Trials, seconds: float
) -> RooflineModel:
    estimates = {ceiling.label: trials.ranked(ceiling)[0][1] for ceiling in ceilings}
    if never_ran := [label for label, one in estimates.items() if not (one.rate and one.hertz)]:
        raise UnsupportedHostError(f"this machine is too busy to measure: {never_ran[0]} never got a CPU")
    compute: dict[str, float] = {}
    bandwidth: dict[str, float] = {}
    read_bandwidth: dict[str, float] = {}
    for ceiling in ceilings:
        rate = estimates[ceiling.label].rate
        if not any(ceiling.unit.working_sets):
            compute[ceiling.label] = rate
        else:
            (bandwidth if ceiling.counts_stores else read_bandwidth)[ceiling.unit.name] = rate
    threads = len(topology.cpus)
    shared = [ceiling.label for ceiling in ceilings if not trials.is_complete(ceiling)]
    units = list({ceiling.unit.name: ceiling.unit for ceiling in ceilings}.values())
    return RooflineModel(
        f"{cpu_name(*topology.cpus)}, {threads} thread{'' if threads == 1 else 's'}",
        compute,
        bandwidth,
        peak_read_bandwidth=read_bandwidth,
        metadata={
            "source": "roofbench measure",
            "measured_at": datetime.now(UTC).isoformat(timespec="seconds"),
            "seconds": round(seconds, 2),
            "cpu": cpu_name(*topology.cpus),
            "isa": kernel_isa(),
            "threads": threads,
            "cpus": topology.cpus,
            "cores": len(topology.cores),
            "clock_hertz": max(estimates[Precision.FP64].hertz, estimates[Precision.FP32].hertz),
            "spread": max(estimate.spread for estimate in estimates.values()),
            "clean_share": np.mean([estimate.clean_share for estimate in estimates.values()]),
            "shared_ceilings": shared,
            "warnings": [
                *_host_warnings(topology, shared, sum(units[-1].working_sets)),
                *_last_cache_warnings(topology, units[-2]),
                *_fma_warnings(topology, estimates.get(fma_label(Precision.FP64), estimates[Precision.FP64])),
            ],
            "ceilings": {
                ceiling.label: _details(ceiling, trials, len(topology.cores)) for ceiling in ceilings
            },
        },
    )


def _details(ceiling: Ceiling, trials: Trials, cores: int) -> dict[str, Any]:
    ranked = trials.ranked(ceiling)
    kernel, best = ranked[0]
    per_cycle = best.rate / best.hertz
    if not ceiling.unit.is_shared:
        # The clock varies with the moment and the width, so the most in a second is not the most in a cycle.
        per_cycle = max(per_cycle, *(found.clean_per_cycle for _, found in ranked))
    return {
        "kernel": kernel.pattern,
        "bits": kernel.bits,
        "working_set_bytes": sum(ceiling.unit.working_sets),
        "clock_hertz": best.rate / per_cycle,
        "per_cycle": per_cycle / cores,
        "spread": best.spread,
        "clean_share": best.clean_share,
    }


def _last_cache_warnings(topology: Topology, unit: Unit) -> Iterator[str]:
    if not unit.is_shared:
        return
    count, threads = len(unit.threads), len(topology.cpus)
    if count < threads:
        yield (
            f"{unit.name} is too small for every thread to miss the cache before it, so it was measured on "
            f"{count} of {threads} threads and scaled up, and may be too high"
        )
    elif may_hit_inner_cache(topology, unit.working_sets):
        yield f"{unit.name} is small beside the cache before it, so it may be too high"


def _fma_warnings(topology: Topology, estimate: Estimate) -> Iterator[str]:
    """The Arm kernels and clock are unproven, so each measurement is checked against the core's design."""
    if not topology.design:
        return
    per_cycle = estimate.rate / estimate.hertz / len(topology.cores)
    limit = topology.design.fma_limit(per_cycle)
    if per_cycle > _MOST_FMA_SHARE * limit or (estimate.unshared and per_cycle < _LEAST_FMA_SHARE * limit):
        yield (
            f"{Precision.FP64} reads {per_cycle:.1f} FLOPs a cycle where {limit} are expected of "
            f"{topology.design.name}, so the compute ceilings or the clock rate may be wrong"
        )


def _host_warnings(topology: Topology, shared: Sequence[str], memory_bytes: int) -> Iterator[str]:
    if shared:
        yield (
            f"other work shared a core whenever {', '.join(shared)} ran, which can halve a ceiling; "
            "`roofbench measure` and the model `host` keep their clean slices, so try again to complete them"
        )
    if not topology.caches:
        yield "the system reports no caches, so the model has no cache levels"
    if topology.assumes_caches:
        sizes = ", ".join(f"l{level} of {own[0].size >> 10} KiB" for level, own in topology.caches.items())
        yield f"the system hides its caches' sizes, so the model assumes {sizes}, and no other level"
    if memory_bytes < ENOUGH_CACHES * cache_bytes(topology):
        yield (
            f"free memory allowed a working set of only {memory_bytes / MIB:.0f} MiB behind "
            f"{cache_bytes(topology) / MIB:.0f} MiB of caches, so {MemoryLevel.DRAM} may be too high"
        )
