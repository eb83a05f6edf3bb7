"""Decides which kernel to try next, and when to stop."""

import itertools
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from roofbench._host.ceilings.estimate import Figure, Slices, estimate
from roofbench._host.ceilings.plan import Ceiling

RunTrial = Callable[[Ceiling, str], Slices]

# Every ceiling is tried in turn for the first span, and those never seen on an unshared core for the second.
SURVEY_SECONDS, PATIENCE_SECONDS = 2.5, 3.5
# A throttled or crowded process can miss every slice of a trial.
_STARVED_SECONDS = 30
# All patterns run in the first rounds and now and then after; otherwise only those near the best.
_FULL_ROUNDS, _FULL_ROUND_EVERY, _CONTENDER = 2, 5, 0.9


@dataclass
class Record:
    """All that was seen of one ceiling."""

    ceiling: Ceiling
    slices: dict[str, Slices] = field(default_factory=dict)
    figures: dict[str, Figure] = field(default_factory=dict)

    @property
    def kernel(self) -> str:
        return max(self.figures, key=lambda kernel: self.figures[kernel].rate)

    @property
    def figure(self) -> Figure:
        return self.figures[self.kernel]

    def add(self, kernel: str, slices: Slices, paired: Sequence[bool]) -> None:
        if kernel in self.slices:
            slices = np.concatenate([self.slices[kernel], slices], axis=1)
        self.slices[kernel] = slices
        self.figures[kernel] = estimate(slices, self.ceiling.pace.slice_seconds, self.ceiling.groups, paired)

    def contenders(self) -> list[str]:
        """A shared core halves a pattern's rate, so one that was seen only there may yet be the best."""
        return [
            kernel
            for kernel, figure in self.figures.items()
            if figure.rate * (1 if figure.unshared else 1.5) >= _CONTENDER * self.figure.rate
        ]


def survey(
    ceilings: Sequence[Ceiling],
    run_trial: RunTrial,
    paired: Sequence[bool],
    clock: Callable[[], float] = time.monotonic,
) -> list[Record]:
    """Goes round the ceilings in short trials, so that each meets the quiet moments and the high clocks."""
    records = [Record(ceiling) for ceiling in ceilings]
    start = clock()

    def is_wanted(record: Record) -> bool:
        elapsed = clock() - start
        if not record.figures or elapsed < SURVEY_SECONDS:
            return True
        if not record.figure.rate:
            return elapsed < _STARVED_SECONDS
        return elapsed < PATIENCE_SECONDS and not record.figure.unshared

    for number in itertools.count():
        if not any(map(is_wanted, records)):
            break
        for record in filter(is_wanted, records):
            is_full = number < _FULL_ROUNDS or number % _FULL_ROUND_EVERY == 0
            for kernel in record.ceiling.kernels if is_full else record.contenders():
                record.add(kernel, run_trial(record.ceiling, kernel), paired)
    return records
