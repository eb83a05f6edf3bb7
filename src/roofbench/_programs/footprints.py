"""Estimates the data that a part of a function ranges over, from the registers in its samples."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from roofbench._code.isa.running import Stream, running_code
from roofbench._programs.parts import Part
from roofbench._programs.tracer import REGISTERS

_LINE_BYTES, _PAGE_BYTES = 64, 4096
_LEAST_ADDRESSES = 8
# Within an array, one gap in a million is this many times the median. A wider one parts two arrays.
_WIDEST_GAP, _WIDEST_GAP_BYTES = 20, 1 << 33
# Samples gather where a page is first touched, so their repeats can understate an array by a page's lines.
_SCATTERED = 256
_USER_ADDRESSES = range(_PAGE_BYTES, 1 << 56)


class Footprint(NamedTuple):
    total: float
    """The bytes of all the threads of one process."""
    of_one_thread: float | None


class _Access(NamedTuple):
    thread: int
    stream: tuple[int, ...]
    address: int
    size: int


def _extents(addresses: Sequence[int], size: int) -> list[tuple[float, float]]:
    """The arrays that one stream runs through."""
    distinct, repeats = np.unique(addresses, return_counts=True)
    gaps = np.diff(distinct)
    widest = np.clip(_WIDEST_GAP * np.median(gaps), _PAGE_BYTES, _WIDEST_GAP_BYTES) if len(gaps) else 0
    extents = []
    for array in np.split(distinct.astype(float), np.flatnonzero(gaps > widest) + 1):
        margin = (array[-1] - array[0]) / max(len(array) - 1, 1)
        extents.append((array[0] - margin / 2, array[-1] + margin / 2 + size))
    # If the same few places come up again and again, what lies between them is not in use (Chao's estimate).
    once, twice = np.count_nonzero(repeats == 1), np.count_nonzero(repeats == 2)
    in_use = (len(distinct) + once * (once - 1) / (2 * twice + 2)) * max(size, _LINE_BYTES)
    if 2 * once < len(addresses) and _SCATTERED * in_use < _covered(extents):
        return [(float(address), address + in_use / len(distinct)) for address in distinct]
    return extents


def _covered(extents: Iterable[tuple[float, float]]) -> float:
    total, reached = 0.0, -np.inf
    for start, end in sorted(extents):
        total += max(end - max(start, reached), 0)
        reached = max(reached, end)
    return total


def _estimate(accesses: Iterable[_Access]) -> float | None:
    addresses, sizes = defaultdict(list), dict[tuple[int, ...], int]()
    for _, stream, address, size in accesses:
        addresses[stream].append(address)
        sizes[stream] = max(sizes.get(stream, 0), size)
    known = [stream for stream, own in addresses.items() if len(own) >= _LEAST_ADDRESSES]
    return (
        _covered(one for stream in known for one in _extents(addresses[stream], sizes[stream]))
        if known
        else None
    )


def _address(stream: Stream, values: Sequence[int]) -> int:
    base, index = (values[number] if number >= 0 else 0 for number in stream[:2])
    return (base + index * stream.scale + stream.displacement) % 2**64


def find_footprint(part: Part) -> Footprint | None:
    find_streams = running_code().find_streams
    if not find_streams or not part.blocks or not part.spots:
        return None
    graph, is_innermost = part.function.graph, part.is_innermost_loop
    blocks = part.blocks if is_innermost else sorted(set(map(graph.block_at, part.spots)))
    code = [(graph.starts[one], part.function.code(graph.starts[one], graph.ends[one])) for one in blocks]
    streams = find_streams(code, is_innermost, list(part.spots))
    by_space: defaultdict[int, list[_Access]] = defaultdict(list)
    for address, spot in part.spots.items():
        # Outside a loop, one register can serve many arrays.
        owner = 0 if is_innermost else graph.block_at(address)
        for space, thread, registers in spot.registers:
            values = REGISTERS.unpack(registers)
            for stream in streams.get(address, ()):
                if (place := _address(stream, values)) in _USER_ADDRESSES:
                    key = owner, *stream[:3], (stream.displacement + _PAGE_BYTES) // (2 * _PAGE_BYTES)
                    by_space[space].append(_Access(thread, key, place, stream.size))
    accesses = max(by_space.values(), key=len, default=[])
    if (total := _estimate(accesses)) is None:
        return None
    ((busiest, _),) = Counter(one.thread for one in accesses).most_common(1)
    return Footprint(total, _estimate(one for one in accesses if one.thread == busiest))
