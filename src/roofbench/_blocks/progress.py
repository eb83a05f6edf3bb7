"""How a run is getting on, and the warning for one that is starved of clean time."""

import time
from collections.abc import Sequence
from statistics import fmean
from typing import TYPE_CHECKING

from roofbench._base.errors import MeasurementWarning, warn_caller

if TYPE_CHECKING:
    from roofbench._blocks.lanes import CoreState

_PATIENCE_SECONDS, _STARVED_SHARE, _LEAST_REMAINING_SECONDS = 3.0, 0.1, 10.0
_TYPICAL_BLOCKS = 1000


class Progress:
    def __init__(self, total: int | None = None, *, budget: float = 0.0, may_be_small: bool = True) -> None:
        """`total` is the number of blocks, if known. Without their `budget`, there is no warning."""
        self.may_be_small = may_be_small  # False for a part of a larger run
        self.timed = 0
        self.states: Sequence[CoreState] = ()
        self._total, self._budget = total, budget
        self._began = time.monotonic()

    def note(self, states: Sequence["CoreState"]) -> None:
        """Takes the state of each core in use."""
        self.states = states
        elapsed = time.monotonic() - self._began
        if not (self._budget and states and elapsed > _PATIENCE_SECONDS):
            return
        share = fmean(state.clean_share for state in states)
        # No block waits for longer than its budget.
        seconds_each = min(elapsed / max(self.timed, 1), self._budget / len(states))
        remaining = (_TYPICAL_BLOCKS if self._total is None else self._total - self.timed) * seconds_each
        if share >= _STARVED_SHARE or remaining < _LEAST_REMAINING_SECONDS:
            return
        self._budget = 0
        subject = f"{_TYPICAL_BLOCKS:,} blocks" if self._total is None else "the rest"
        expected = f"{subject} will take about {_rounded(remaining)}"
        warn_caller(
            f"other threads leave the cores free only {share:.0%} of the time, and at this rate {expected}. "
            "With --deadline SECONDS, or deadline=, every block gets its best figure in that time",
            MeasurementWarning,
        )


def _rounded(seconds: float) -> str:
    return f"{seconds:.0f} s" if seconds < 120 else f"{seconds / 60:,.0f} minutes"
