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
from roofbench._host.ceilings.plan import ENOUGH_CACHES, MIB, Ceiling, cache_bytes, plan_ceilings
from roofbench._host.ceilings.trials import CeilingTrials, run_trials
from roofbench._host.limits import free_memory
from roofbench._host.processor import cpu_name
from roofbench._host.support import require_timing
from roofbench._host.topology import Topology, choose_cpus, read_topology
from roofbench._native import core
from roofbench._roofline.labels import MemoryLevel, Precision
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


def measure_topology(topology: Topology) -> RooflineModel:
    start = time.monotonic()
    ceilings = plan_ceilings(topology, core.ceiling_kernels(), free_memory())
    bytes_each = max(max(ceiling.working_sets) for ceiling in ceilings)
    with closing(core.CeilingTeam(topology.cpus, bytes_each)) as team:
        for touched in range(0, bytes_each, _TOUCH_STEP):
            team.touch(min(touched + _TOUCH_STEP, bytes_each))
        records = run_trials(ceilings, partial(_run_trial, team), topology.paired)
    return build_model(topology, records, time.monotonic() - start)


def _run_trial(team: core.CeilingTeam, ceiling: Ceiling, kernel: str) -> Slices:
    schedule = ceiling.schedule
    slices = team.run(kernel, ceiling.working_sets, warm_up_work=ceiling.warm_up_bytes, **vars(schedule))
    return np.frombuffer(slices, SLICE).reshape(-1, schedule.slice_count)


def build_model(topology: Topology, records: Sequence[CeilingTrials], seconds: float) -> RooflineModel:
    estimates = {record.ceiling.label: record.best for record in records}
    if never_ran := [label for label, one in estimates.items() if not (one.rate and one.hertz)]:
        raise UnsupportedHostError(f"this machine is too busy to measure: {never_ran[0]} never got a CPU")
    compute: dict[str, float] = {}
    bandwidth: dict[str, float] = {}
    for record in records:
        rates = bandwidth if any(record.ceiling.working_sets) else compute
        rates[record.ceiling.label] = record.best.rate
    for precision in Precision.FP64, Precision.FP32:
        # A core with separate adders, such as Zen, can do as much without FMA.
        compute[precision] = max(rate for label, rate in compute.items() if label.startswith(precision))
    threads = len(topology.cpus)
    shared = [label for label, estimate in estimates.items() if not estimate.unshared]
    return RooflineModel(
        f"{cpu_name(*topology.cpus)}, {threads} thread{'' if threads == 1 else 's'}",
        compute,
        bandwidth,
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
                *_host_warnings(topology, shared, sum(records[-1].ceiling.working_sets)),
                *_fma_warnings(topology, estimates[Precision.FP64]),
            ],
            "ceilings": {record.ceiling.label: _details(record, len(topology.cores)) for record in records},
        },
    )


def _details(record: CeilingTrials, cores: int) -> dict[str, Any]:
    estimate = record.best
    return {
        "kernel": record.kernel,
        "working_set_bytes": sum(record.ceiling.working_sets),
        "clock_hertz": estimate.hertz,
        "per_cycle": estimate.rate / estimate.hertz / cores,
        "spread": estimate.spread,
        "clean_share": estimate.clean_share,
    }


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
            "such a result is never cached, so try again when the machine is quieter"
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
