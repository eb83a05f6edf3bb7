"""Decides which kernel to try next, and when to stop."""

import itertools
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from roofbench._host.ceilings.estimate import Estimate, Slices, estimate
from roofbench._host.ceilings.plan import Ceiling

RunTrial = Callable[[Ceiling, str], Slices]

# All ceilings are tried for MIN_SECONDS. One that never had an unshared core gets up to PATIENCE_SECONDS.
MIN_SECONDS, PATIENCE_SECONDS = 2.5, 3.5
# A throttled or crowded process can miss every slice of a trial.
_MAX_SECONDS_WITHOUT_CPU = 30
# All patterns run in the first rounds and now and then after; otherwise only those near the best.
_FULL_ROUNDS, _FULL_ROUND_EVERY, _CONTENDER_SHARE = 2, 5, 0.9


@dataclass
class CeilingTrials:
    """The results of one ceiling's trials so far, by kernel."""

    ceiling: Ceiling
    slices: dict[str, Slices] = field(default_factory=dict)
    estimates: dict[str, Estimate] = field(default_factory=dict)

    @property
    def kernel(self) -> str:
        return max(self.estimates, key=lambda kernel: self.estimates[kernel].rate)

    @property
    def best(self) -> Estimate:
        return self.estimates[self.kernel]

    def add(self, kernel: str, slices: Slices, paired: Sequence[bool]) -> None:
        if kernel in self.slices:
            slices = np.concatenate([self.slices[kernel], slices], axis=1)
        self.slices[kernel] = slices
        seconds = self.ceiling.schedule.slice_seconds
        self.estimates[kernel] = estimate(slices, seconds, self.ceiling.groups, paired)

    def contenders(self) -> list[str]:
        """A shared core halves a pattern's rate, so one that was seen only there may yet be the best."""
        return [
            kernel
            for kernel, found in self.estimates.items()
            if found.rate * (1 if found.unshared else 1.5) >= _CONTENDER_SHARE * self.best.rate
        ]


def run_trials(
    ceilings: Sequence[Ceiling],
    run_trial: RunTrial,
    paired: Sequence[bool],
    clock: Callable[[], float] = time.monotonic,
) -> list[CeilingTrials]:
    """Takes the ceilings in turn, in short trials, so that each gets some quiet moments and high clocks."""
    records = [CeilingTrials(ceiling) for ceiling in ceilings]
    start = clock()

    def is_wanted(record: CeilingTrials) -> bool:
        elapsed = clock() - start
        if not record.estimates or elapsed < MIN_SECONDS:
            return True
        if not record.best.rate:
            return elapsed < _MAX_SECONDS_WITHOUT_CPU
        return elapsed < PATIENCE_SECONDS and not record.best.unshared

    for number in itertools.count():
        if not any(map(is_wanted, records)):
            break
        for record in filter(is_wanted, records):
            is_full = number < _FULL_ROUNDS or number % _FULL_ROUND_EVERY == 0
            for kernel in record.ceiling.kernels if is_full else record.contenders():
                record.add(kernel, run_trial(record.ceiling, kernel), paired)
    return records
