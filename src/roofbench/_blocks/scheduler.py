"""Spreads blocks over monitors, and visits each block again and again until it has a result."""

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
from roofbench._code.hexcode import to_code

# A monitor is sent this many requests at once, so that it never idles and its replies are read in groups.
_QUEUE_DEPTH = 24
# This many blocks wait between visits, which makes the core's state at one visit independent of the last.
_WAITING_CASES = 64
# No block starts this far ahead of an unfinished one, so putting results in order takes bounded memory.
_WINDOW = 4096
# After this long without a clean round, the core is taken to be always shared, and visits barely wait.
_MAX_CONTENDED_SECONDS, _CONTENDED_WAIT_SECONDS = 60.0, 0.002
FEW_BLOCKS = 16
_MAX_LOST_MONITORS = 5
_STOP_CHECK_MILLISECONDS = 100


@dataclass
class RunState:
    """What a batch needs to know of the whole run, when it is one of the run's tasks on a cluster."""

    contended_seconds: float = 0.0  # spent sampling since the last clean round
    may_be_small: bool = True


def refusal_result(block: object, refusal: NotTimeableError) -> BlockTiming:
    text = bytes(block).hex() if isinstance(block, bytes | bytearray | memoryview) else str(block)
    return BlockTiming(hex=text, status=refusal.status, detail=refusal.detail)


@dataclass
class _Worker:
    monitor: Monitor
    sent: deque[Case] = field(default_factory=deque)
    is_contended: bool = False  # its latest visit found no clean sample


class _Batch:
    def __init__(
        self, jobs: Iterable[tuple[int, Job]], clock: str, cpus: list[int], workers: int, state: RunState
    ) -> None:
        self._jobs = iter(jobs)
        self._clock = clock
        self._cpus = cpus
        self._max_workers = workers
        self._workers: dict[int, _Worker] = {}
        self._poll = select.poll()
        self._waiting: deque[Case] = deque()
        self._open: dict[int, int] = {}  # index to its place among the blocks started, oldest first
        self._started = 0
        self._state = state
        self._losses = 0
        self.finished: deque[tuple[int, BlockTiming]] = deque()
        self.is_exhausted = False

    def _new_case(self) -> Case | None:
        while not self.is_exhausted and len(self.finished) < _WINDOW:
            if self._started - next(iter(self._open.values()), self._started) >= _WINDOW:
                break
            if (item := next(self._jobs, None)) is None:
                self.is_exhausted = True
                break
            index, job = item
            self._started += 1
            code = None
            try:
                code = to_code(job.block)
                case = Case(index, code, job)
            except NotTimeableError as refusal:
                self.finished.append((index, refusal_result(code or job.block, refusal)))
                continue
            self._open[index] = self._started
            return case
        return None

    def _free_worker(self) -> _Worker:
        """Returns the least loaded worker, or a new one if all are busy or contended and more are allowed."""
        worker = min(self._workers.values(), key=lambda one: (len(one.sent), one.is_contended), default=None)
        may_add = len(self._workers) < self._max_workers
        if worker is None or (may_add and (worker.sent or worker.is_contended)):
            taken = {worker.monitor.cpu for worker in self._workers.values()}
            worker = _Worker(pool.lease([cpu for cpu in self._cpus if cpu not in taken], self._clock))
            self._workers[worker.monitor.fileno()] = worker
            self._poll.register(worker.monitor, select.POLLIN)
        return worker

    def feed(self) -> None:
        for worker in self._workers.values():
            worker.monitor.send()
        in_flight = sum(len(worker.sent) for worker in self._workers.values())
        for _ in range(self._max_workers * _QUEUE_DEPTH - in_flight):
            case = self._new_case() if len(self._waiting) < _WAITING_CASES else None
            if not (case or self._waiting):
                return
            case = case or self._waiting.popleft()
            worker = self._free_worker()
            worker.sent.append(case)
            is_always_shared = self._state.contended_seconds > _MAX_CONTENDED_SECONDS
            worker.monitor.send(case.next_message(_CONTENDED_WAIT_SECONDS if is_always_shared else 1))

    def collect(self) -> None:
        if not self._open:
            return
        for descriptor, _ in self._poll.poll(_STOP_CHECK_MILLISECONDS):
            worker = self._workers[descriptor]
            try:
                replies = worker.monitor.receive()
            except MonitorLostError:
                self._replace(descriptor)
                continue
            for reply in replies:
                self._losses = 0
                case = worker.sent.popleft()
                worker.is_contended = reply.outcome == "ran" and not reply.cycles
                if worker.is_contended:
                    self._state.contended_seconds += reply.sampling_seconds / len(self._workers)
                elif reply.cycles and case.is_gated:
                    self._state.contended_seconds = 0
                timing = case.take(
                    reply,
                    worker.monitor,
                    keep_waiting=self._state.contended_seconds <= _MAX_CONTENDED_SECONDS,
                    is_one_of_few=self._state.may_be_small and self._started <= FEW_BLOCKS,
                )
                if timing is None:
                    self._waiting.append(case)
                else:
                    del self._open[case.index]
                    self.finished.append((case.index, timing))

    def _replace(self, descriptor: int) -> None:
        worker = self._workers.pop(descriptor)
        self._poll.unregister(descriptor)
        pool.release(worker.monitor, reusable=False)
        self._waiting.extendleft(worker.sent)
        self._losses += 1
        if self._losses > _MAX_LOST_MONITORS + self._max_workers:
            raise UnsupportedHostError("the process that monitors the sandbox keeps dying before it answers")

    @property
    def is_done(self) -> bool:
        return self.is_exhausted and not self._open

    def close(self) -> None:
        for worker in self._workers.values():
            pool.release(worker.monitor, reusable=not worker.sent and worker.monitor.handshake is not None)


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
