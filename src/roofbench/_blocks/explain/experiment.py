"""Times the variants of one block, as few as the answer needs."""

import time
from collections.abc import Hashable, Mapping, Sequence
from copy import copy
from typing import NamedTuple, TypeVar

from msgspec.structs import replace

from roofbench._base.status import Status
from roofbench._blocks.api import time_indexed
from roofbench._blocks.results import BlockTiming
from roofbench._blocks.settings import Job, Settings

_Key = TypeVar("_Key", bound=Hashable)
# Parts are compared with the whole by shares of a tenth or more, so they need less care than it does.
_LEAST_TOLERANCE = 0.03
# These flags show that a variant has a cost of its own.
_NEW_COSTS = {"aliasing", "misaligned", "reloaded", "store_forwarding", "cache_misses"}


class Trial(NamedTuple):
    job: Job
    copies: int = 1  # of the block's work


class Bench:
    """Makes and times the trials for a block. Nothing is timed once `ends_at` has passed."""

    def __init__(self, job: Job, workers: int | None, ends_at: float | None) -> None:
        self._job, self._workers, self._ends_at = replace(job, name=None), workers, ends_at
        own = job.settings
        self._tolerance = max(own.tolerance, _LEAST_TOLERANCE)
        self._fresh = Settings(
            tolerance=self._tolerance, budget=own.budget, timeout=own.timeout, clock=own.clock
        )

    @property
    def itself(self) -> Trial:
        return Trial(self._job)

    @property
    def aligned(self) -> Trial:
        return Trial(replace(self._job, line_offset=0))

    def in_place(self, code: bytes) -> Trial:
        """Runs as the block does: in its loop, at its alignment and with its start values."""
        return Trial(replace(self._job, block=code, is_from_source=True))

    def in_a_row(self, code: bytes) -> Trial:
        """Keeps the block's start values, and leaves out its branch."""
        settings = copy(self._job.settings)
        settings.mode, settings.unroll, settings.tolerance = "unroll", None, self._tolerance
        return Trial(Job(code, settings, is_from_source=True))

    def renamed(self, code: bytes, copies: int) -> Trial:
        """Its registers have new roles, so the user's start values do not apply."""
        return Trial(Job(code, self._fresh, is_from_source=True), copies)

    def timings(self, trials: Sequence[Trial], seconds: float | None = None) -> list[BlockTiming | None]:
        limits = [at for at in (self._ends_at, seconds and time.monotonic() + seconds) if at]
        ends_at = min(limits, default=None)
        jobs = [(index, trial.job) for index, trial in enumerate(trials) if trial.job.block]
        found: dict[int, BlockTiming] = {}
        if jobs and (ends_at is None or time.monotonic() < ends_at):
            found |= time_indexed(jobs, self._job.settings, self._workers, ends_at=ends_at, total=len(jobs))
        return [found.get(index) for index in range(len(trials))]

    def cycles(
        self, trials: Mapping[_Key, Trial], base: BlockTiming, *, seconds: float | None = None
    ) -> dict[_Key, float]:
        """The figures that are `ok`, for one copy each. With `seconds`, they get only that long."""
        return {
            key: timing.cycles / trial.copies
            for (key, trial), timing in zip(
                trials.items(), self.timings([*trials.values()], seconds), strict=True
            )
            if timing and timing.status is Status.OK and timing.cycles is not None
            if seconds is None or not _NEW_COSTS & {*timing.flags} - {*base.flags}
        }
