"""The ceilings of a host, and how to measure each. Pure."""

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

# A cache's working set, as a multiple of the level before it, which then serves next to none of it.
_PAST_INNER_CACHE = 4
# Main memory's working set: at least these bytes, since a guest may not see all the cache it has...
_LEAST_MEMORY_BYTES = 512 * MIB
# ...and these multiples of all the caches: what is wanted, what earns a warning, and what is refused.
_WANTED_CACHES, FAIR_CACHES, _LEAST_CACHES = 8, 4, 2
_ASSUMED_CACHE_BYTES = 64 * MIB
_SHARE_OF_FREE_MEMORY = 0.5


@dataclass(frozen=True)
class Pace:
    """How a trial is timed. See `rb_trial`."""

    step: int
    slice_seconds: float
    slice_count: int
    # Zen 3 needs 3 ms of dense accesses to reach its full rate, and Intel's wide units take time to wake.
    warm_up_seconds: float = 0.004


# Short slices fit between a neighbour's bursts. Shared levels need longer ones, to drain their queues.
_ARITHMETIC_PACE = Pace(1000, 250e-6, 24, warm_up_seconds=0.002)
_FIRST_CACHE_PACE = Pace(2 * MIB, 250e-6, 24)
_INNER_CACHE_PACE = Pace(MIB, 250e-6, 24)
_LAST_CACHE_PACE = Pace(MIB // 2, 1e-3, 8)
_MEMORY_PACE = Pace(MIB, 4e-3, 5)


@dataclass(frozen=True)
class Ceiling:
    label: str
    kernels: tuple[str, ...]
    """The ceiling is the best of these."""
    groups: tuple[tuple[int, ...], ...]
    """The threads that compete for each copy of the unit that is measured."""
    pace: Pace
    working_sets: tuple[int, ...]
    """Each thread's bytes; zeros for arithmetic."""
    warm_up_bytes: float = 0


def plan_ceilings(topology: Topology, kernels: Sequence[str], free_memory: float) -> list[Ceiling]:
    return [*_arithmetic(topology, kernels), *_caches(topology), _main_memory(topology, free_memory)]


def cache_bytes(topology: Topology) -> int:
    """All that the team's caches could hold, if none held a copy of another's lines."""
    known = sum(cache.size for level in topology.caches.values() for cache in level)
    return known + _ASSUMED_CACHE_BYTES * (topology.assumes_caches or not known)


def _arithmetic(topology: Topology, kernels: Sequence[str]) -> Iterator[Ceiling]:
    for precision in Precision.FP64, Precision.FP32:
        fused, unfused, scalar = (f"{precision}_{kind}" for kind in ("fma", "no_fma", "scalar"))
        vector = (
            {precision.value: fused, unfused: unfused} if fused in kernels else {precision.value: unfused}
        )
        for label, kernel in (vector | {scalar: scalar}).items():
            yield Ceiling(label, (kernel,), topology.cores, _ARITHMETIC_PACE, (0,) * len(topology.cpus))


def _caches(topology: Topology) -> Iterator[Ceiling]:
    inner = [0.0] * len(topology.cpus)
    for level, caches in topology.caches.items():
        shares = _shares(caches, len(inner))
        # Half a cache leaves room for conflicts. One that is small beside the last holds its victims.
        sizes = tuple(
            _whole_grains(min(_PAST_INNER_CACHE * before, before + share / 2) if before else share / 2)
            for before, share in zip(inner, shares, strict=True)
        )
        groups = tuple(cache.threads for cache in caches)
        pace = _INNER_CACHE_PACE if any(inner) else _FIRST_CACHE_PACE
        if level == max(topology.caches) and any(inner):
            # A guest's last cache is often shared by more CPUs than the system says.
            groups, pace = (tuple(range(len(inner))),), _LAST_CACHE_PACE
        yield Ceiling(f"l{level}", CACHE_PATTERNS, groups, pace, sizes, warm_up_bytes=4 * max(sizes))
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
        _MEMORY_PACE,
        (_whole_grains(size / threads),) * threads,
        warm_up_bytes=3 * caches / threads,
    )


def _shares(caches: Sequence[Cache], threads: int) -> list[float]:
    share = {thread: cache.size / len(cache.threads) for cache in caches for thread in cache.threads}
    return [share[thread] for thread in range(threads)]


def _whole_grains(size: float) -> int:
    return max(int(size // CEILING_GRAIN), 1) * CEILING_GRAIN
