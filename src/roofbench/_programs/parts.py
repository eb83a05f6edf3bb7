"""Divides each sampled function into its hot loops and the rest, and sums each part's time and work."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from roofbench._code.isa.counts import BlockCounts
from roofbench._code.isa.graph import NO_LOOP, FlowGraph, Loop
from roofbench._programs.catalog import Function, tolerating_damage
from roofbench._programs.recording import Recording, Spot

_RARE_SECONDS, _LEAST_COUNTED_SHARE = 0.006, 0.05
_HOT_SHARE, _HOT_SAMPLES = 0.002, 5
# No core runs more instructions in a second, so a count beyond this comes from a loop that was left unseen.
_MOST_INSTRUCTIONS_A_SECOND, _UNSAMPLED_SECONDS = 6e10, 0.05


@dataclass
class Counts:
    """For the part's whole time."""

    work: NDArray[np.float64]
    runs: NDArray[np.float64]
    """Of every block of the function."""
    scale: float
    """The part's time, over the time for which it was being counted."""
    added: float
    busiest: float
    is_exact: bool


@dataclass
class Part:
    function: Function
    loop: Loop | None
    spots: dict[int, Spot] = field(default_factory=dict)
    blocks: list[int] = field(default_factory=list)
    """Empty if the function was not divided."""
    counts: Counts | None = None
    counting_seconds: float = 0
    """Its time in the run that counted it."""

    @property
    def seconds(self) -> float:
        return sum(spot.seconds for spot in self.spots.values())

    @property
    def samples(self) -> int:
        return sum(spot.samples for spot in self.spots.values())

    @property
    def address(self) -> int:
        return self.function.graph.starts[self.loop.blocks[0]] if self.loop else self.function.extent.start

    @property
    def is_innermost_loop(self) -> bool:
        return self.loop is not None and self.loop in self.function.graph.innermost_loops()

    @property
    def iterations(self) -> float:
        return max(float(self.counts.runs[self.loop.headers].max()), 0) if self.loop and self.counts else 0

    def trips(self) -> float | None:
        """A loop's iterations at a go. It is entered no more often than its neighbours run."""
        if not (self.loop and self.counts):
            return None
        inside, successors = set(self.loop.blocks), self.function.graph.successors
        after = {other for block in inside for other in successors[block]} - inside
        before = {block for block, following in enumerate(successors) if inside & {*following}} - inside
        entries = min(self.counts.runs[list(blocks)].sum() for blocks in (after, before))
        return max(float(self.iterations / entries), 1) if entries > 0 else None

    def threads(self) -> int:
        """As many as shared its samples, but no more than the program kept busy at those times."""
        shares = sum((spot.threads for spot in self.spots.values()), Counter[int]())
        if not (samples := shares.total()):
            return 1
        busy = sum(spot.busy_threads for spot in self.spots.values()) / samples
        return max(round(min(samples**2 / sum(count**2 for count in shares.values()), busy)), 1)


def _owners(graph: FlowGraph, spots: dict[int, Spot], least_seconds: float) -> list[int]:
    """Gives each block the innermost hot loop around it. Time in a hot loop makes no outer one hot."""
    seconds: defaultdict[int, float] = defaultdict(float)
    samples = Counter[int]()
    for address, spot in spots.items():
        number = graph.loop_of[graph.block_at(address)]
        seconds[number] += spot.seconds
        samples[number] += spot.samples
    hot = set()
    for number, loop in reversed(list(enumerate(graph.loops))):  # Inner loops come after outer ones.
        if seconds[number] >= least_seconds and samples[number] >= _HOT_SAMPLES:
            hot.add(number)
        else:
            seconds[loop.parent] += seconds[number]
            samples[loop.parent] += samples[number]
    owner = {NO_LOOP: NO_LOOP}
    for number, loop in enumerate(graph.loops):
        owner[number] = number if number in hot else owner[loop.parent]
    return [owner[loop] for loop in graph.loop_of]


def _divided(function: Function, timing: Recording, counting: Recording | None) -> list[Part]:
    graph, spots = function.graph, timing.spots[function]
    owners = _owners(graph, spots, _HOT_SHARE * timing.totals.cpu_seconds)
    parts = {owner: Part(function, None if owner == NO_LOOP else graph.loops[owner]) for owner in set(owners)}
    for block, owner in enumerate(owners):
        parts[owner].blocks.append(block)
    for address, spot in spots.items():
        parts[owners[graph.block_at(address)]].spots[address] = spot
    if counting and function.copy and len(counting.counters) >= function.copy.counters_end:
        counted: defaultdict[int, float] = defaultdict(float)
        for address, spot in counting.spots[function].items():
            owner = owners[graph.block_at(address)]
            parts[owner].counting_seconds += spot.seconds
            counted[owner] += spot.counted_seconds
        counts = function.copy.counts(counting.counters)
        whole = sum(part.counting_seconds for part in parts.values())
        for owner, part in parts.items():
            # A part without samples is taken to have been counted for as long as its function.
            spent, covered = (part.counting_seconds, counted[owner])
            if not spent:
                spent, covered = (whole, sum(counted.values())) if whole else (1, 1)
            if not covered and whole <= _RARE_SECONDS:
                # A rare function may have no later sample. It is taken to run as much before as after.
                spent, covered = (
                    counting.seconds,
                    counting.seconds - counting.ordered_at.get(function, math.inf),
                )
                covered = covered if covered > _LEAST_COUNTED_SHARE * spent else 0
            part.counts = _counts(part, counts, spent / covered) if covered > 0 else None
    return [part for part in parts.values() if part.spots or part.counts]


def _counts(part: Part, counts: BlockCounts, scale: float) -> Counts | None:
    work = counts.work[part.blocks].sum(axis=0)
    most = _MOST_INSTRUCTIONS_A_SECOND * (part.counting_seconds + _UNSAMPLED_SECONDS)
    if not 0 < work[0] <= most or counts.runs[part.blocks].min() < -most:
        return None
    added, busiest = counts.added[part.blocks].sum(), counts.busiest[part.blocks].max()
    return Counts(scale * work, scale * counts.runs, scale, scale * added, scale * busiest, counts.is_exact)


def find_parts(timing: Recording, counting: Recording | None) -> Iterator[Part]:
    """`counting` is `timing` itself in a single run."""
    for function, spots in list(timing.spots.items()):
        parts = [Part(function, None, spots)]
        seconds = parts[0].seconds
        if function.copy or (
            seconds >= _HOT_SHARE * timing.totals.cpu_seconds and parts[0].samples >= _HOT_SAMPLES
        ):
            with tolerating_damage():
                parts = _divided(function, timing, counting)
        yield from parts
