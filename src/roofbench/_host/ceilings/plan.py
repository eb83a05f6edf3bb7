"""Lists the ceilings of a host, and plans how to measure each."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from roofbench._base.errors import UnsupportedHostError
from roofbench._host.topology import Cache, Topology
from roofbench._native.core import CEILING_GRAIN
from roofbench._roofline.labels import MemoryLevel, Precision

MIB = 1 << 20
CACHE_PATTERNS = ("load", "copy", "accumulate", "update")
MEMORY_PATTERNS = (
    *("load_4_streams", "accumulate", "update", "update_4_streams"),
    *("streaming_store", "streaming_copy"),
)

# A cache's working set is this many times the level before it, so that it nearly always misses there.
_PAST_INNER_CACHE = 4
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


@dataclass(frozen=True)
class Ceiling:
    label: str
    kernels: tuple[str, ...]
    """The ceiling is the best of these."""
    groups: tuple[tuple[int, ...], ...]
    """The threads that compete for each copy of the unit that is measured."""
    schedule: Schedule
    working_sets: tuple[int, ...]
    """Each thread's bytes; zeros for arithmetic."""
    warm_up_bytes: float = 0


def plan_ceilings(topology: Topology, kernels: Sequence[str], free_memory: float) -> list[Ceiling]:
    return [*_arithmetic(topology, kernels), *_caches(topology), _main_memory(topology, free_memory)]


def cache_bytes(topology: Topology) -> int:
    """Returns what all the caches could hold, if none held a copy of another's lines."""
    known = sum(cache.size for level in topology.caches.values() for cache in level)
    return known + _ASSUMED_CACHE_BYTES * (topology.assumes_caches or not known)


def _arithmetic(topology: Topology, kernels: Sequence[str]) -> Iterator[Ceiling]:
    for precision in Precision.FP64, Precision.FP32:
        name = precision.value
        fused, unfused, scalar = (f"{name}_{kind}" for kind in ("fma", "no_fma", "scalar"))
        vector = {name: fused, unfused: unfused} if fused in kernels else {name: unfused}
        for label, kernel in (vector | {scalar: scalar}).items():
            yield Ceiling(label, (kernel,), topology.cores, _ARITHMETIC_SCHEDULE, (0,) * len(topology.cpus))


def _caches(topology: Topology) -> Iterator[Ceiling]:
    inner = [0.0] * len(topology.cpus)
    for level, caches in topology.caches.items():
        shares = _shares(caches, len(inner))
        # Using half a cache leaves room for conflicts. A cache that is small beside the level before it
        # holds that level's evicted lines, so the two sizes add up.
        sizes = tuple(
            _whole_grains(min(_PAST_INNER_CACHE * before, before + share / 2) if before else share / 2)
            for before, share in zip(inner, shares, strict=True)
        )
        groups = tuple(cache.threads for cache in caches)
        schedule = _INNER_CACHE_SCHEDULE if any(inner) else _FIRST_CACHE_SCHEDULE
        if level == max(topology.caches) and any(inner):
            # A virtual machine's last cache is often shared by more CPUs than the system says.
            groups, schedule = (tuple(range(len(inner))),), _LAST_CACHE_SCHEDULE
        yield Ceiling(f"l{level}", CACHE_PATTERNS, groups, schedule, sizes, warm_up_bytes=4 * max(sizes))
        inner = shares


def _main_memory(topology: Topology, free_memory: float) -> Ceiling:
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
    return Ceiling(
        MemoryLevel.DRAM.value,
        MEMORY_PATTERNS,
        (tuple(range(threads)),),
        _MEMORY_SCHEDULE,
        (_whole_grains(size / threads),) * threads,
        warm_up_bytes=3 * caches / threads,
    )


def _shares(caches: Sequence[Cache], threads: int) -> list[float]:
    share = {thread: cache.size / len(cache.threads) for cache in caches for thread in cache.threads}
    return [share[thread] for thread in range(threads)]


def _whole_grains(size: float) -> int:
    return max(int(size // CEILING_GRAIN), 1) * CEILING_GRAIN
