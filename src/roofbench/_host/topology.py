"""Which CPUs a measurement uses, and the caches behind them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral
from pathlib import Path

from roofbench._base.errors import InputError
from roofbench._host.arm_designs import Design
from roofbench._host.limits import cpu_quota
from roofbench._host.processor import (
    SYSTEM_DEVICES,
    arm_design,
    cpu_list,
    read_setting,
    siblings,
    timing_cpus,
)
from roofbench._native import core


@dataclass(frozen=True)
class Cache:
    size: int
    threads: tuple[int, ...]
    """The measuring threads that use this cache, as indices into `Topology.cpus`."""


@dataclass(frozen=True)
class Topology:
    """Its repr is hashed into a cached model's file name, so renaming a field discards users' caches."""

    cpus: tuple[int, ...]
    cores: tuple[tuple[int, ...], ...]
    """The measuring threads on each core."""
    paired: tuple[bool, ...]
    """For each thread, whether another measuring thread runs on its core."""
    caches: dict[int, tuple[Cache, ...]]
    """The data caches of each level that all of the CPUs report, in ascending order of level."""
    assumes_caches: bool = False
    """The system gives no sizes, so they are the smallest that cores of this design have."""
    design: Design | None = None
    """The CPUs' design, if they are Arm cores and all have the same one."""


def choose_cpus(threads: int | None, devices: Path = SYSTEM_DEVICES) -> list[int]:
    """Takes large cores first, then small ones, and only then the second thread of any core."""
    allowed, quota = core.allowed_cpus(), cpu_quota()
    most = math.ceil(min(len(allowed), quota))
    if threads is None:
        threads = most
    if not isinstance(threads, Integral) or isinstance(threads, bool) or threads < 1:
        raise InputError(f"threads must be a whole number from 1 to {most}, not {threads!r}")
    if threads > most:
        cause = f"a control group's quota of {quota:g}" if most < len(allowed) else "its affinity"
        raise InputError(f"cannot measure {threads} threads: this process may use {most} CPUs, by {cause}")
    ordered: list[int] = []
    while unused := [cpu for cpu in allowed if siblings(cpu, devices).isdisjoint(ordered)]:
        ordered += timing_cpus(unused, devices)
    return sorted([*ordered, *(cpu for cpu in allowed if cpu not in ordered)][:threads])


def read_topology(cpus: Sequence[int], devices: Path = SYSTEM_DEVICES) -> Topology:
    def threads_on(shared: set[int] | frozenset[int]) -> tuple[int, ...]:
        return tuple(thread for thread, cpu in enumerate(cpus) if cpu in shared)

    cores = [siblings(cpu, devices) for cpu in cpus]
    reported = [_data_caches(cpu, devices) for cpu in cpus]
    designs = [arm_design(cpu, devices) for cpu in cpus]
    assumes_caches = all(designs) and not any(reported)
    if assumes_caches:
        reported = [
            {level: (size, set(shared)) for level, size in design.least_cache_bytes.items()}
            for design, shared in zip(filter(None, designs), cores, strict=True)
        ]
    return Topology(
        cpus=tuple(cpus),
        cores=tuple(dict.fromkeys(map(threads_on, cores))),
        paired=tuple(len(threads_on(shared)) > 1 for shared in cores),
        caches={
            level: tuple(dict.fromkeys(Cache(own[level][0], threads_on(own[level][1])) for own in reported))
            for level in sorted(reported[0])
            if all(level in own for own in reported)
        },
        assumes_caches=assumes_caches,
        design=designs[0] if len(set(designs)) == 1 else None,
    )


def _data_caches(cpu: int, devices: Path) -> dict[int, tuple[int, set[int]]]:
    """Returns each level's size, and the CPUs that share it."""
    caches = {}
    for folder in (devices / f"system/cpu/cpu{cpu}/cache").glob("index*"):
        level = read_setting(folder / "level") or ""
        kibibytes = (read_setting(folder / "size") or "").removesuffix("K")
        holds_data = read_setting(folder / "type") in ("Data", "Unified")
        if holds_data and level.isdigit() and kibibytes.isdigit() and int(kibibytes):
            sharers = cpu_list(read_setting(folder / "shared_cpu_list")) | siblings(cpu, devices)
            caches[int(level)] = int(kibibytes) << 10, sharers
    return caches
