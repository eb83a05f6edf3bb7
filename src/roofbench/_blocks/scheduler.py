"""Spreads blocks over lanes, one a core, and moves them away from a core that stays shared."""

import select
from collections import Counter, deque
from collections.abc import Callable, Generator, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice

from msgspec.structs import replace

from roofbench._base.errors import UnsupportedHostError
from roofbench._base.resources import limits_in_force
from roofbench._blocks import pool
from roofbench._blocks.child import ChildLostError
from roofbench._blocks.lanes import Answer, Lane, MonitorLane
from roofbench._blocks.progress import Progress
from roofbench._blocks.results import BlockTiming
from roofbench._blocks.settings import Job

# A lane holds this many blocks, so that its jobs are full, and gets them in groups.
_LANE_DEPTH, _GROUP = 256, 64
# No block starts this far ahead of an unfinished one, so putting results in order takes bounded memory.
_WINDOW = 4096
FEW_BLOCKS = 16
# Workers take a fifth of a second to start, which so many blocks repay. Idle ones are ready at once.
_BLOCKS_FOR_WORKERS, _BLOCKS_FOR_IDLE_WORKERS = 1000, 64
# After this long without a clean round, a lane's blocks go to another. Their budgets start afresh there.
_STARVED_SECONDS, _MAX_MOVES = 0.1, 3
_MAX_LOST_LANES = 5
_STOP_CHECK_MILLISECONDS = 50


@dataclass(eq=False)
class _Load:
    lane: Lane
    jobs: dict[int, Job] = field(default_factory=dict)
    has_answered: bool = False
    is_recalled: bool = False

    @property
    def is_starved(self) -> bool:
        return self.lane.state.starved_seconds > _STARVED_SECONDS


class _Batch:
    def __init__(
        self, jobs: Iterable[tuple[int, Job]], clock: str, cpus: list[int], workers: int, progress: Progress
    ) -> None:
        self._unread: Iterator[tuple[int, Job]] = iter(jobs)
        self._clock, self._cpus, self._max_lanes, self._progress = clock, cpus, workers, progress
        self._new_lane: Callable[[list[int], str], Lane] | None = None
        self._loads: list[_Load] = []
        self._unsent: deque[tuple[int, Job]] = deque()
        self._open: dict[int, int] = {}  # index to its place among the blocks read, oldest first
        self._moves: Counter[int] = Counter()
        self._read = self._losses = 0
        self._is_exhausted = self._can_send_more = False
        self._input_error: Exception | None = None
        self.finished: deque[tuple[int, BlockTiming]] = deque()

    @property
    def is_done(self) -> bool:
        if self._input_error and not self._open:
            raise self._input_error
        return self._is_exhausted and not self._open

    def _read_more(self, count: int) -> None:
        """An error in the caller's iterable waits until the blocks before it have their results."""
        oldest = next(iter(self._open.values()), self._read)
        count = 0 if self._is_exhausted else min(count, oldest + _WINDOW * self._max_lanes - self._read)
        goal = self._read + count
        try:
            for index, job in islice(self._unread, count):
                self._open[index] = self._read
                self._read += 1
                self._unsent.append((index, job))
        except Exception as error:
            self._input_error = error
        self._is_exhausted |= self._read < goal

    def _choose_lanes(self) -> Callable[[list[int], str], Lane]:
        self._read_more(FEW_BLOCKS + 1)
        if self._is_exhausted and self._progress.may_be_small:
            self._unsent = deque((index, replace(job, is_one_of_few=True)) for index, job in self._unsent)
        if self._is_exhausted or self._max_lanes == 1:
            return MonitorLane
        from roofbench._blocks.workers import Worker, WorkerLane, can_start_workers

        self._read_more(_BLOCKS_FOR_IDLE_WORKERS if pool.has_idle(Worker) else _BLOCKS_FOR_WORKERS)
        return MonitorLane if self._is_exhausted or not can_start_workers() else WorkerLane

    def _roomiest_load(self) -> _Load | None:
        """Adds a lane if all are busy or starved. A starved one gets blocks only if all are."""
        assert self._new_lane
        open_loads = [load for load in self._loads if not load.is_recalled]
        best = min(open_loads, key=lambda load: (load.is_starved, len(load.jobs)), default=None)
        if len(self._loads) < self._max_lanes and (best is None or best.jobs or best.is_starved):
            taken = {load.lane.child.cpu for load in self._loads}
            best = _Load(self._new_lane([cpu for cpu in self._cpus if cpu not in taken], self._clock))
            self._loads.append(best)
        # A starved lane keeps a block, so that it sees when its core is free again.
        best = next(
            (load for load in open_loads if load.is_starved and not load.jobs and len(self._unsent) > _GROUP),
            best,
        )
        return best if best and len(best.jobs) <= _LANE_DEPTH - _GROUP else None

    def feed(self) -> None:
        """Sends each lane at most one group, so that results are collected meanwhile."""
        self._new_lane = self._new_lane or self._choose_lanes()
        self._can_send_more = False
        for _ in range(self._max_lanes):
            if len(self._unsent) <= _GROUP:
                self._read_more(2 * _GROUP)
            if not self._unsent or not (load := self._roomiest_load()):
                return
            # The last blocks are shared out evenly.
            size = min(_GROUP, -(-len(self._open) // self._max_lanes), len(self._unsent))
            if load.is_starved and not all(each.is_starved for each in self._loads):
                size = 1
            group = [self._unsent.popleft() for _ in range(size)]
            load.jobs.update(group)
            self._take(load, load.lane.send(group))
        self._can_send_more = True

    def _take(self, load: _Load, answers: list[Answer]) -> None:
        for index, timing in answers:
            job = load.jobs.pop(index)
            if timing is None:
                self._moves[index] += 1
                self._unsent.appendleft((index, job))
            else:
                del self._open[index]
                if self._moves:
                    self._moves.pop(index, None)
                self.finished.append((index, timing))

    def collect(self) -> None:
        if not any(load.jobs for load in self._loads):
            return
        poll = select.poll()
        for load in self._loads:
            poll.register(load.lane.child, select.POLLIN)
            if (blocked := load.lane.child.blocked_fileno()) is not None:
                poll.register(blocked, select.POLLOUT)
        ready = dict(poll.poll(0 if self._can_send_more else _STOP_CHECK_MILLISECONDS))
        for load in self._loads.copy():
            load.lane.child.send()
            if load.lane.child.fileno() not in ready:
                continue
            try:
                answers = load.lane.receive()
            except ChildLostError:
                self._replace(load)
                continue
            self._take(load, answers)
            load.has_answered, load.is_recalled = True, load.is_recalled and not answers
            self._losses = 0 if answers else self._losses
            self._recall_if_starved(load)
        self._progress.note([load.lane.state for load in self._loads if load.has_answered])

    def _recall_if_starved(self, load: _Load) -> None:
        if not load.is_starved or load.is_recalled or not load.jobs:
            return
        others = [other for other in self._loads if other is not load]
        has_refuge = len(self._loads) < self._max_lanes or not all(
            other.is_starved and other.jobs for other in others
        )
        if has_refuge and all(self._moves[index] < _MAX_MOVES for index in load.jobs):
            load.lane.recall()
            load.is_recalled = True

    def _replace(self, load: _Load) -> None:
        self._loads.remove(load)
        pool.release(load.lane.child, reusable=False)
        self._unsent.extendleft(load.jobs.items())
        self._losses += 1
        if self._losses > _MAX_LOST_LANES + self._max_lanes:
            raise UnsupportedHostError(
                f"the process that monitors the sandbox keeps dying before it answers{limits_in_force()}"
            )

    def close(self) -> None:
        for load in self._loads:
            pool.release(load.lane.child, reusable=not load.jobs)


def time_unordered(
    jobs: Iterable[tuple[int, Job]],
    clock: str,
    cpus: list[int],
    workers: int,
    should_stop: Callable[[], bool],
    progress: Progress,
) -> Generator[tuple[int, BlockTiming], None, None]:
    """Yields each job's index and result as soon as it has one."""
    batch = _Batch(jobs, clock, cpus, workers, progress)
    try:
        while not (batch.is_done or should_stop()):
            try:
                batch.feed()
                batch.collect()
            finally:
                # Even an interrupt loses no finished result.
                while batch.finished:
                    yield batch.finished.popleft()
    finally:
        batch.close()
