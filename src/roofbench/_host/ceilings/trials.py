"""Collects the kernels' results, and decides which kernel to try next and when to stop."""

import itertools
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from roofbench._host.ceilings.estimate import Estimate, Slices, best_slices, estimate
from roofbench._host.ceilings.plan import Ceiling, Kernel, Unit

RunTrial = Callable[[Unit, Kernel], Slices]

# All ceilings are tried for MIN_SECONDS. Those that lack clean slices then get PATIENCE_SECONDS more.
MIN_SECONDS, PATIENCE_SECONDS = 2.5, 1.0
# A throttled or crowded process can miss every slice of a trial.
_MAX_SECONDS_WITHOUT_CPU = 30
# A kernel contends for a ceiling if it reaches this share of it. Only the first few keep running.
_CONTENDER_SHARE, _MOST_CONTENDERS = 0.9, 2
# Sharing a core can nearly halve a rate. A kernel with half the best one's width stays outside this factor.
_SHARING_FACTOR = 1.9
# Other users change what a shared level gives, so all its patterns run again in these rounds.
_FULL_ROUND_EVERY = 3


class Result(NamedTuple):
    """What one kernel reached on one unit."""

    slices: Slices
    estimate: Estimate


class Trials:
    """The results so far. Ceilings of one unit, such as `l1` and `l1_read`, share their kernels' results."""

    def __init__(self, paired: Sequence[bool]) -> None:
        self.results: dict[tuple[str, Kernel], Result] = {}
        self._paired = paired
        self._earlier: dict[tuple[str, Kernel], Slices] = {}

    def add(self, unit: Unit, kernel: Kernel, slices: Slices) -> None:
        key = unit.name, kernel
        slices = slices[unit.threads]
        if key in self.results:
            slices = np.concatenate([self.results[key].slices, slices], axis=1)
        found = self._estimate(unit, slices)
        if key in self._earlier:
            # Only the best of the earlier slices were kept, so they would flatter the spread and the share.
            pooled = self._estimate(unit, np.concatenate([self._earlier[key], slices], axis=1))
            found = replace(pooled, spread=found.spread, clean_share=found.clean_share)
        self.results[key] = Result(slices, found)

    def restore(self, unit: Unit, kernel: Kernel, kept: Result) -> None:
        """Takes up what `to_keep` gave in an earlier run."""
        self._earlier[unit.name, kernel] = kept.slices
        self.results[unit.name, kernel] = Result(kept.slices[:, :0], kept.estimate)

    def to_keep(self, unit: Unit, kernel: Kernel) -> Result:
        slices, found = self.results[key := (unit.name, kernel)]
        if key in self._earlier:
            slices = np.concatenate([self._earlier[key], slices], axis=1)
        return Result(best_slices(slices, *self._conditions(unit)), found)

    def ranked(self, ceiling: Ceiling) -> list[tuple[Kernel, Estimate]]:
        """The kernels that were tried, from the best, with their rates as the ceiling counts them."""
        found = [
            (kernel, result.estimate.scaled(ceiling.weight(kernel)))
            for kernel in ceiling.kernels
            if (result := self.results.get((ceiling.unit.name, kernel)))
        ]
        return sorted(found, key=lambda one: -one[1].rate)

    def untried(self, ceiling: Ceiling) -> list[Kernel]:
        """A shared level's trials are long, so only its best pattern goes on to a narrower width."""
        kernels = [kernel for kernel in ceiling.kernels if (ceiling.unit.name, kernel) not in self.results]
        if not ceiling.unit.is_shared:
            return kernels
        if widest := [kernel for kernel in kernels if kernel in ceiling.widest_kernels]:
            return widest
        best = self.ranked(ceiling)[0][0]
        return [
            kernel for kernel in kernels if (kernel.pattern, 2 * kernel.bits) == (best.pattern, best.bits)
        ]

    def contenders(self, ceiling: Ceiling) -> list[Kernel]:
        ranked = self.ranked(ceiling)[:_MOST_CONTENDERS]
        return [kernel for kernel, found in ranked if found.rate >= _CONTENDER_SHARE * ranked[0][1].rate]

    def in_doubt(self, ceiling: Ceiling) -> list[Kernel]:
        """The kernels that lack clean slices, and might raise the ceiling if they had them."""
        ranked = self.ranked(ceiling)
        best = ranked[0][1].rate if ranked else 0
        if not ceiling.unit.is_shared:
            return [
                kernel
                for kernel, found in ranked
                if not found.unshared and (_SHARING_FACTOR * found.rate > best or not found.rate)
            ]
        # The level itself limits all patterns, so one clean pattern near the best shows what it gives.
        is_known = any(found.unshared and found.rate >= _CONTENDER_SHARE * best for _, found in ranked)
        return [] if is_known else self.contenders(ceiling)

    def is_complete(self, ceiling: Ceiling) -> bool:
        return not (self.untried(ceiling) or self.in_doubt(ceiling))

    def _conditions(self, unit: Unit) -> tuple[float, Sequence[Sequence[int]], list[bool]]:
        return unit.schedule.slice_seconds, unit.groups, [self._paired[thread] for thread in unit.threads]

    def _estimate(self, unit: Unit, slices: Slices) -> Estimate:
        return estimate(slices, *self._conditions(unit))


def run_trials(
    trials: Trials,
    ceilings: Sequence[Ceiling],
    run_trial: RunTrial,
    *,
    only_missing: bool = False,
    clock: Callable[[], float] = time.monotonic,
) -> None:
    """Takes the ceilings in turn, in short trials, so that each gets some quiet moments and high clocks."""
    start = clock()
    thorough_until = start + (0 if only_missing else MIN_SECONDS)

    def wanted(ceiling: Ceiling, is_full_round: bool) -> Iterator[Kernel]:
        while untried := trials.untried(ceiling):
            yield from untried
        if clock() < thorough_until:
            if ceiling.unit.is_shared and is_full_round:
                yield from ceiling.widest_kernels
            yield from trials.contenders(ceiling)
        has_rate = trials.ranked(ceiling)[0][1].rate > 0
        deadline = thorough_until + PATIENCE_SECONDS if has_rate else start + _MAX_SECONDS_WITHOUT_CPU
        yield from itertools.takewhile(lambda _: clock() < deadline, trials.in_doubt(ceiling))

    for number in itertools.count():
        done: set[tuple[str, Kernel]] = set()
        for ceiling in ceilings:
            for kernel in wanted(ceiling, number % _FULL_ROUND_EVERY == 0):
                if (ceiling.unit.name, kernel) not in done:
                    done.add((ceiling.unit.name, kernel))
                    trials.add(ceiling.unit, kernel, run_trial(ceiling.unit, kernel))
        if not done:
            return
