"""Lists the ceilings of a host, and plans how to measure each."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from roofbench._base.errors import UnsupportedHostError
from roofbench._host.ceilings.working_sets import cache_working_sets, whole_grains
from roofbench._host.topology import Topology
from roofbench._roofline.labels import MemoryLevel, Precision, fma_label, read_label, vector_label

MIB = 1 << 20
_CACHE_PATTERNS = ("load", "copy", "accumulate", "update")
_MEMORY_PATTERNS = (
    *("load", "load_4_streams", "accumulate", "update", "update_4_streams"),
    *("streaming_store", "streaming_copy"),
)
_PORT_PATTERN = "ports_"
_LEAST_VECTOR_BITS = 128

# Main memory's working set is at least this, since a virtual machine may not see all the cache it has.
_LEAST_MEMORY_BYTES = 512 * MIB
# It should be 8 times all the caches. Under 4 times earns a warning, and under 2 times is refused.
_WANTED_CACHES, ENOUGH_CACHES, _LEAST_CACHES = 8, 4, 2
_ASSUMED_CACHE_BYTES = 64 * MIB
_SHARE_OF_FREE_MEMORY = 0.5


@dataclass(frozen=True)
class Schedule:
    """How a trial is timed. See `rb_trial`."""

    step: int
    slice_seconds: float
    slice_count: int
    # Zen 3 needs 3 ms of dense accesses to reach its full rate, and Intel's wide units take time to wake.
    warm_up_seconds: float = 0.004


# Short slices fit between a neighbour's bursts. Shared levels need longer ones, to drain their queues.
_ARITHMETIC_SCHEDULE = Schedule(1000, 250e-6, 24, warm_up_seconds=0.002)
_FIRST_CACHE_SCHEDULE = Schedule(2 * MIB, 250e-6, 24)
_INNER_CACHE_SCHEDULE = Schedule(MIB, 250e-6, 24)
_LAST_CACHE_SCHEDULE = Schedule(MIB // 2, 1e-3, 8)
_MEMORY_SCHEDULE = Schedule(MIB, 4e-3, 5)


class Kernel(NamedTuple):
    """An item of `core.ceiling_kernels()`."""

    pattern: str
    bits: int
    loaded_share: float


@dataclass(frozen=True)
class Unit:
    """What kernels are tried on: the cores' arithmetic, or a memory level."""

    name: str
    groups: tuple[tuple[int, ...], ...]
    """The threads that compete for each copy of the unit, as indices into `threads`."""
    schedule: Schedule
    working_sets: tuple[int, ...]
    """Each thread's bytes. They are 0 for arithmetic, and for a thread that stays out of the level."""
    warm_up_bytes: float = 0
    is_shared: bool = False
    """Whether other cores use it too."""

    @cached_property
    def threads(self) -> list[int]:
        """Those that take part."""
        sizes = self.working_sets
        return [thread for thread, size in enumerate(sizes) if size or not any(sizes)]


@dataclass(frozen=True)
class Ceiling:
    label: str
    unit: Unit
    kernels: tuple[Kernel, ...]
    """The ceiling is the best of these."""
    counts_stores: bool = True

    @cached_property
    def widest_kernels(self) -> list[Kernel]:
        bits = max(kernel.bits for kernel in self.kernels)
        return [kernel for kernel in self.kernels if kernel.bits == bits]

    def weight(self, kernel: Kernel) -> float:
        """The factor from a kernel's rate to the ceiling's. It makes up for threads that stayed out."""
        counted = 1 if self.counts_stores else kernel.loaded_share
        return counted * len(self.unit.working_sets) / len(self.unit.threads)


def plan_ceilings(topology: Topology, kernels: Sequence[Kernel], free_memory: float) -> list[Ceiling]:
    widest_first = sorted(kernels, key=lambda kernel: -kernel.bits)
    return [
        *_arithmetic(topology, widest_first),
        *_caches(topology, widest_first),
        *_bandwidths(_main_memory(topology, free_memory), _MEMORY_PATTERNS, widest_first),
    ]


def cache_bytes(topology: Topology) -> int:
    """Returns what all the caches could hold, if none held a copy of another's lines."""
    known = sum(cache.size for level in topology.caches.values() for cache in level)
    return known + _ASSUMED_CACHE_BYTES * (topology.assumes_caches or not known)


def _arithmetic(topology: Topology, kernels: Sequence[Kernel]) -> Iterator[Ceiling]:
    unit = Unit("arithmetic", topology.cores, _ARITHMETIC_SCHEDULE, (0,) * len(topology.cpus))
    for precision in Precision:
        own = [kernel for kernel in kernels if kernel.pattern.partition("_")[0] == precision]
        without_tiles = [kernel for kernel in own if not kernel.pattern.endswith("_tile")]
        kinds = {precision.value: own}
        if without_tiles != own:
            kinds[vector_label(precision)] = without_tiles
        if scalars := [kernel for kernel in own if kernel.bits < _LEAST_VECTOR_BITS]:
            vectors = [kernel for kernel in own if kernel not in scalars]
            if fused := [kernel for kernel in vectors if kernel.pattern == f"{precision}_fma"]:
                kinds[fma_label(precision)] = fused
                unfused = f"{precision}_no_fma"
                kinds[unfused] = [kernel for kernel in vectors if kernel.pattern == unfused]
            kinds[f"{precision}_scalar"] = scalars
        yield from (Ceiling(label, unit, tuple(chosen)) for label, chosen in kinds.items() if chosen)


def _bandwidths(unit: Unit, patterns: Sequence[str], kernels: Sequence[Kernel]) -> Iterator[Ceiling]:
    """Loads may flow faster beside stores than alone, so every pattern counts for the read-only ceiling."""
    own = tuple(kernel for kernel in kernels if kernel.pattern in patterns)
    yield Ceiling(unit.name, unit, own)
    loading = tuple(kernel for kernel in own if kernel.loaded_share)
    yield Ceiling(read_label(unit.name), unit, loading, counts_stores=False)


def _caches(topology: Topology, kernels: Sequence[Kernel]) -> Iterator[Ceiling]:
    for level, sizes in cache_working_sets(topology):
        groups = tuple(cache.threads for cache in topology.caches[level])
        patterns, schedule, is_shared = list(_CACHE_PATTERNS), _INNER_CACHE_SCHEDULE, False
        if level == min(topology.caches):
            patterns += [kernel.pattern for kernel in kernels if kernel.pattern.startswith(_PORT_PATTERN)]
            schedule = _FIRST_CACHE_SCHEDULE
        elif level == max(topology.caches):
            # A virtual machine's last cache is often shared by more CPUs than the system says.
            groups = (tuple(range(sum(map(bool, sizes)))),)
            schedule, is_shared = _LAST_CACHE_SCHEDULE, True
        unit = Unit(f"l{level}", groups, schedule, sizes, 4 * max(sizes), is_shared)
        yield from _bandwidths(unit, patterns, kernels)


def _main_memory(topology: Topology, free_memory: float) -> Unit:
    caches, threads = cache_bytes(topology), len(topology.cpus)
    size = min(max(_WANTED_CACHES * caches, _LEAST_MEMORY_BYTES), _SHARE_OF_FREE_MEMORY * free_memory)
    if size < _LEAST_CACHES * caches:
        raise UnsupportedHostError(
            f"too little memory to measure DRAM behind {caches / MIB:.0f} MiB of caches: "
            f"{_LEAST_CACHES * caches / _SHARE_OF_FREE_MEMORY / MIB:.0f} MiB must be free, "
            f"and this process may take {free_memory / MIB:.0f} MiB"
        )
    # Until the caches are full of written lines, a store costs no write-back. Those kernels count a
    # line twice, so this writes the caches over one and a half times.
    return Unit(
        MemoryLevel.DRAM.value,
        (tuple(range(threads)),),
        _MEMORY_SCHEDULE,
        (whole_grains(size / threads),) * threads,
        warm_up_bytes=3 * caches / threads,
        is_shared=True,
    )
