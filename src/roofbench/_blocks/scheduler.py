"""Spreads blocks over monitors, and comes back to each until it has its result."""

import select
from collections import deque
from collections.abc import Callable, Generator, Iterable
from dataclasses import dataclass, field

from roofbench._base.errors import UnsupportedHostError
from roofbench._base.status import NotTimeableError
from roofbench._blocks import pool
from roofbench._blocks.case import Case
from roofbench._blocks.monitor import Monitor, MonitorLostError
from roofbench._blocks.results import BlockTiming
from roofbench._blocks.settings import Job
from roofbench._code.hexcode import as_given, to_code

# Requests that a monitor has at once. It never idles, and replies are read in groups.
_QUEUE_DEPTH = 24
# Blocks that wait between two visits. The more, the less alike the core's state is at the two.
_WAITING_CASES = 64
# No block starts this far ahead of an unfinished one, so putting results in order takes bounded memory.
WINDOW = 4096
# After this long without one clean round the core is taken to be shared for good, and blocks stop waiting.
_LONGEST_DROUGHT, _DROUGHT_PATIENCE = 60.0, 0.002
FEW_BLOCKS = 16
_MOST_LOSSES = 5
_STOP_CHECK_MILLISECONDS = 100


@dataclass
class RunState:
    """What a batch must know of the whole run, if it is only one task of it."""

    drought: float = 0.0  # seconds of sampling since the last clean round
    may_be_small: bool = True


def refusal_result(block: object, refusal: NotTimeableError) -> BlockTiming:
    return BlockTiming(hex=as_given(block), status=refusal.status, detail=refusal.detail)


@dataclass
class _Lane:
    monitor: Monitor
    sent: deque[Case] = field(default_factory=deque)
    is_starved: bool = False  # its latest visit found no clean moment


class _Batch:
    def __init__(
        self, jobs: Iterable[tuple[int, Job]], clock: str, cpus: list[int], workers: int, state: RunState
    ) -> None:
        self._jobs = iter(jobs)
        self._clock = clock
        self._cpus = cpus
        self._workers = workers
        self._lanes: dict[int, _Lane] = {}
        self._poll = select.poll()
        self._waiting: deque[Case] = deque()
        self._open: dict[int, int] = {}  # index to its place among the blocks started, oldest first
        self._started = 0
        self._state = state
        self._losses = 0
        self.finished: deque[tuple[int, BlockTiming]] = deque()
        self.is_exhausted = False

    def _new_case(self) -> Case | None:
        while (
            not self.is_exhausted and self._started - next(iter(self._open.values()), self._started) < WINDOW
        ):
            if len(self.finished) >= WINDOW:
                break
            item = next(self._jobs, None)
            if item is None:
                self.is_exhausted = True
                break
            index, job = item
            self._started += 1
            code = None
            try:
                code = to_code(job.block)
                case = Case(index, code, job.settings, job.flags, job.is_from_source)
            except NotTimeableError as refusal:
                self.finished.append((index, refusal_result(code or job.block, refusal)))
                continue
            self._open[index] = self._started
            return case
        return None

    def _next_case(self) -> Case | None:
        case = self._new_case() if len(self._waiting) < _WAITING_CASES else None
        return case or (self._waiting.popleft() if self._waiting else None)

    def _free_lane(self) -> _Lane:
        """The least loaded lane; a new one if every lane is occupied or starved and more are allowed."""
        lane = min(self._lanes.values(), key=lambda lane: (len(lane.sent), lane.is_starved), default=None)
        if lane is None or ((lane.sent or lane.is_starved) and len(self._lanes) < self._workers):
            taken = {lane.monitor.cpu for lane in self._lanes.values()}
            lane = _Lane(pool.lease([cpu for cpu in self._cpus if cpu not in taken], self._clock))
            self._lanes[lane.monitor.fileno()] = lane
            self._poll.register(lane.monitor, select.POLLIN)
        return lane

    def _capacity(self) -> int:
        return self._workers * _QUEUE_DEPTH - sum(len(lane.sent) for lane in self._lanes.values())

    def feed(self) -> None:
        for lane in self._lanes.values():
            lane.monitor.send()
        for _ in range(self._capacity()):
            case = self._next_case()
            if case is None:
                return
            lane = self._free_lane()
            lane.sent.append(case)
            is_hopeless = self._state.drought > _LONGEST_DROUGHT
            lane.monitor.send(case.next_message(_DROUGHT_PATIENCE if is_hopeless else 1))

    def collect(self) -> None:
        if not self._open:
            return
        for descriptor, _ in self._poll.poll(_STOP_CHECK_MILLISECONDS):
            lane = self._lanes[descriptor]
            try:
                replies = lane.monitor.receive()
            except MonitorLostError:
                self._replace(descriptor)
                continue
            for reply in replies:
                self._losses = 0
                case = lane.sent.popleft()
                lane.is_starved = reply.outcome == "ran" and not reply.cycles
                if lane.is_starved:
                    self._state.drought += reply.sampling_seconds / len(self._lanes)
                elif reply.cycles and case.is_gated:
                    self._state.drought = 0
                timing = case.take(
                    reply,
                    lane.monitor,
                    keep_waiting=self._state.drought <= _LONGEST_DROUGHT,
                    is_one_of_few=self._state.may_be_small and self._started <= FEW_BLOCKS,
                )
                if timing is None:
                    self._waiting.append(case)
                else:
                    del self._open[case.index]
                    self.finished.append((case.index, timing))

    def _replace(self, descriptor: int) -> None:
        lane = self._lanes.pop(descriptor)
        self._poll.unregister(descriptor)
        pool.release(lane.monitor, reusable=False)
        self._waiting.extendleft(lane.sent)
        self._losses += 1
        if self._losses > _MOST_LOSSES + self._workers:
            raise UnsupportedHostError("the process that monitors the sandbox keeps dying before it answers")

    @property
    def is_done(self) -> bool:
        return self.is_exhausted and not self._open

    def close(self) -> None:
        for lane in self._lanes.values():
            pool.release(lane.monitor, reusable=not lane.sent and lane.monitor.handshake is not None)


def time_unordered(
    jobs: Iterable[tuple[int, Job]],
    clock: str,
    cpus: list[int],
    workers: int,
    should_stop: Callable[[], bool],
    state: RunState | None = None,
) -> Generator[tuple[int, BlockTiming], None, None]:
    """Yields each job's index and result as soon as it has one."""
    batch = _Batch(jobs, clock, cpus, workers, state or RunState())
    try:
        while not (batch.is_done or should_stop()):
            try:
                batch.feed()
                batch.collect()
            finally:
                # Even an interrupt, or an error in the caller's iterable, loses no finished result.
                while batch.finished:
                    yield batch.finished.popleft()
    finally:
        batch.close()
