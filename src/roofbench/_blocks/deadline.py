"""Bounds a whole run. Every block first gets a figure, and the time left improves the least certain."""

import math
import time
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing

from msgspec.structs import replace

from roofbench._base.status import NotTimeableError, Status
from roofbench._blocks.case import UNSTEADY
from roofbench._blocks.lanes import refusal_result
from roofbench._blocks.results import BlockTiming
from roofbench._blocks.settings import Job
from roofbench._code.hexcode import to_code
from roofbench._native import core

Results = Generator[tuple[int, BlockTiming], None, None]
# Times jobs until they are done or the function says to stop.
Timer = Callable[[Iterable[tuple[int, Job]], Callable[[], bool]], Results]
_FIRST_EFFORT, _SECOND_EFFORT = core.FIRST_FIGURE, core.FULL_EFFORT
# A first figure gains little from more sampling than this. The first pass aims to end a little early.
_MOST_FIRST_SECONDS, _FIRST_PASS_SHARE = 0.002, 0.9
# This is what a block is taken to cost besides its sampling, until some have shown it.
_GUESSED_OVERHEAD_SECONDS = 0.001
_NOT_REACHED = NotTimeableError(Status.TIMEOUT, "the deadline passed before it was timed")


def _relative_uncertainty(timing: BlockTiming) -> float:
    return (timing.uncertainty or 0) / timing.cycles if timing.cycles else math.inf


def _unreached(job: Job) -> BlockTiming:
    try:
        return refusal_result(to_code(job.block), _NOT_REACHED)
    except NotTimeableError as refusal:
        return refusal_result(job.block, refusal)


class _Pace:
    """Shares out the time among the blocks of the first pass. If their number is unknown, it hurries them."""

    def __init__(self, ends_at: float, total: int | None, cores: int) -> None:
        self._began, self._ends_at, self._total, self._cores = time.monotonic(), ends_at, total, cores
        self._finished, self._allowed_seconds = 0, 0.0

    def next_budget(self) -> float:
        if self._total is None:
            return 0.0
        now = time.monotonic()
        spent = (now - self._began) * self._cores - self._allowed_seconds
        overhead = max(spent / self._finished, 0) if self._finished else _GUESSED_OVERHEAD_SECONDS
        left = (self._began + _FIRST_PASS_SHARE * (self._ends_at - self._began) - now) * self._cores
        return min(max(left / max(self._total - self._finished, 1) - overhead, 0), _MOST_FIRST_SECONDS)

    def note_finished(self, job: Job) -> None:
        self._finished += 1
        self._allowed_seconds += job.budget or 0


def time_by_deadline(
    jobs: Iterable[tuple[int, Job]],
    timer: Timer,
    is_interrupted: Callable[[], bool],
    *,
    ends_at: float,
    total: int | None,
    cores: int,
) -> Results:
    """`ends_at` is a time.monotonic(). A result is yielded once it is final. If the run is interrupted, the
    others are never yielded, so that a resumed run can improve on them."""
    unread, pace = iter(jobs), _Pace(ends_at, total, cores)
    unfinished: dict[int, Job] = {}
    provisional: dict[int, BlockTiming] = {}

    def should_stop() -> bool:
        return time.monotonic() >= ends_at or is_interrupted()

    def first_pass() -> Iterator[tuple[int, Job]]:
        for index, job in unread:
            unfinished[index] = replace(job, effort=_FIRST_EFFORT, budget=pace.next_budget())
            yield index, unfinished[index]

    def final_results(wanted: Iterable[tuple[int, Job]]) -> Results:
        with closing(timer(wanted, should_stop)) as results:
            for index, timing in results:
                pace.note_finished(unfinished[index])
                if timing.status is not Status.NOISY or timing.detail == UNSTEADY:
                    del unfinished[index]
                    provisional.pop(index, None)
                    yield index, timing
                else:
                    provisional[index] = min(
                        timing, provisional.get(index, timing), key=_relative_uncertainty
                    )

    yield from final_results(first_pass())
    if provisional and not should_stop():
        order = sorted(provisional, key=lambda index: -_relative_uncertainty(provisional[index]))
        yield from final_results(
            (index, replace(unfinished[index], effort=_SECOND_EFFORT, budget=None)) for index in order
        )
    if not is_interrupted():
        yield from ((index, provisional.get(index) or _unreached(job)) for index, job in unfinished.items())
        yield from ((index, _unreached(job)) for index, job in unread)
