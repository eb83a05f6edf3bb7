"""Chooses working sets that lie in one cache, and miss the caches before it."""

from collections.abc import Iterator, Sequence

from roofbench._host.topology import Cache, Topology
from roofbench._native.core import CEILING_GRAIN

# A cache may keep part of a loop that overflows it, so a working set should be 4 times the cache before
# it, and at least 3 times.
_WANTED_PAST_INNER, _LEAST_PAST_INNER = 4, 3
# Using half a cache leaves room for conflicts.
_MOST_OF_CACHE = 1 / 2
# A core can have a cache that it does not report, as Lion Cove has 192 KiB between its L1 and its L2.
_LEAST_OF_MIDDLE_CACHE = 1 / 4


def cache_working_sets(topology: Topology) -> Iterator[tuple[int, tuple[int, ...]]]:
    """Each level, with each thread's bytes. Those of a thread that has to stay out of the level are 0."""
    threads = len(topology.cpus)
    inner: Sequence[Cache] = ()
    for level, caches in topology.caches.items():
        shares = _shares(caches, threads)
        if not inner:
            sizes = [_MOST_OF_CACHE * share for share in shares]
        elif level == max(topology.caches):
            sizes = _in_last_cache(inner, caches, threads)
        else:
            sizes = [
                max(before * _past_inner(before, share), _LEAST_OF_MIDDLE_CACHE * share)
                for before, share in zip(_shares(inner, threads), shares, strict=True)
            ]
        yield level, tuple(whole_grains(size) if size else 0 for size in sizes)
        inner = caches


def may_hit_inner_cache(topology: Topology, working_sets: Sequence[int]) -> bool:
    """Whether the last cache's working sets are too small to miss the cache before it."""
    *_, inner, _ = topology.caches.values()
    shares = _shares(inner, len(working_sets))
    return any(
        0 < size < whole_grains(_LEAST_PAST_INNER * share)
        for size, share in zip(working_sets, shares, strict=True)
    )


def whole_grains(size: float) -> int:
    return max(int(size // CEILING_GRAIN), 1) * CEILING_GRAIN


def _past_inner(inner_bytes: float, own_bytes: float) -> float:
    """A cache that is small beside the one before it holds that one's evicted lines, so the two add up."""
    return min(_WANTED_PAST_INNER, 1 + _MOST_OF_CACHE * own_bytes / inner_bytes)


def _in_last_cache(inner: Sequence[Cache], caches: Sequence[Cache], threads: int) -> list[float]:
    """Where the cache is too small for all cores to miss their own, only an evenly spaced few take part."""
    sizes = [0.0] * threads
    for cache in caches:
        users = [one for one in inner if one.threads[0] in cache.threads]
        for count in range(len(users), 0, -1):
            chosen = [users[index * len(users) // count] for index in range(count)]
            factor = _past_inner(sum(one.size for one in chosen), cache.size)
            if factor >= _LEAST_PAST_INNER or count == 1:
                for one in chosen:
                    for thread in one.threads:
                        sizes[thread] = factor * one.size / len(one.threads)
                break
    return sizes


def _shares(caches: Sequence[Cache], threads: int) -> list[float]:
    share = {thread: cache.size / len(cache.threads) for cache in caches for thread in cache.threads}
    return [share[thread] for thread in range(threads)]
