"""Times blocks as an executor's tasks, each of which has a core to itself for a second or two."""

import math
import platform
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Executor
from contextlib import closing
from itertools import chain, islice
from typing import NamedTuple

from roofbench._base.errors import ClusterError, RoofbenchError, UnsupportedHostError
from roofbench._base.executors import Tasks
from roofbench._base.status import NotTimeableError
from roofbench._blocks import pool
from roofbench._blocks.lanes import CoreState, refusal_result
from roofbench._blocks.progress import Progress
from roofbench._blocks.results import BlockTiming
from roofbench._blocks.scheduler import FEW_BLOCKS, time_unordered
from roofbench._blocks.settings import Job
from roofbench._blocks.workers import as_portable
from roofbench._host.core_locks import claim_core
from roofbench._host.processor import host_name, timing_cpus
from roofbench._host.support import require_timing

# A task starts no block after this long, and waits no longer for a core. It returns the blocks that are left,
# so that results keep coming, other workers can help, and a stopped run soon frees the cluster.
_TASK_SECONDS = 2.0
# If by then its core has been shared for this long, it also returns the blocks in progress, for another
# core to try. Their budgets start afresh, so that happens only a few times.
_GIVE_UP_SECONDS, _MAX_MOVES = 1.0, 3
# Tasks start small, so that few blocks still use many cores, and grow until their overhead is negligible.
_MIN_BLOCKS, _MAX_BLOCKS, _GROWTH = 8, 512, 4
# These limit the tasks in flight, and the blocks read past an unfinished one, for each slot of the executor.
_TASKS_PER_SLOT, _WINDOW_PER_SLOT = 2, 8 * _MAX_BLOCKS
CLAIM_PATIENCE_SECONDS = 60
_STOP_CHECK_SECONDS, _LEAST_TASK_SECONDS = 0.1, 0.2

_contended_cpus: set[int] = set()  # on a worker, the CPUs where the latest task gave up


class _Task(NamedTuple):
    jobs: list[Job]
    clock: str
    machine: str
    is_small_run: bool
    may_give_up: bool
    seconds: float  # that it may take, so that its results arrive before the run's deadline


class _Outcome(NamedTuple):
    timings: dict[int, BlockTiming]  # by index in the task's jobs; empty if no core was free
    has_given_up: bool
    state: CoreState | None
    had_core: bool = True


class _Entry(NamedTuple):
    place: int  # its position in the input
    number: int  # the index that the caller gave it
    job: Job
    moves: int = 0


def _run_task(task: _Task) -> _Outcome:
    """Runs on a worker. It prefers a quiet core that has a monitor ready."""
    try:
        require_timing()
        if platform.machine() != task.machine:
            raise UnsupportedHostError(f"it is {platform.machine()}, but the blocks are for {task.machine}")
        progress, ends_at = Progress(may_be_small=task.is_small_run), time.monotonic() + task.seconds
        ready = pool.idle_cpus()
        cpus = sorted(pool.rotated(timing_cpus()), key=lambda cpu: (cpu in _contended_cpus, cpu not in ready))
        with claim_core(cpus, min(_TASK_SECONDS, task.seconds)) as cpu:
            timings, has_given_up = ({}, False) if cpu is None else _time_on(cpu, task, progress, ends_at)
    except RoofbenchError as error:
        raise type(error)(f"on the worker {host_name()}: {error}") from error
    return _Outcome(timings, has_given_up, next(iter(progress.states), None), cpu is not None)


def _time_on(
    cpu: int, task: _Task, progress: Progress, ends_at: float
) -> tuple[dict[int, BlockTiming], bool]:
    pool.make_room_for(cpu)
    _contended_cpus.discard(cpu)
    deadline = time.monotonic() + _TASK_SECONDS

    def in_time() -> Iterator[tuple[int, Job]]:
        for numbered in enumerate(task.jobs):
            yield numbered
            if time.monotonic() > deadline:
                return

    def should_stop() -> bool:
        is_starved = any(state.starved_seconds > _GIVE_UP_SECONDS for state in progress.states)
        if task.may_give_up and is_starved and time.monotonic() > deadline:
            _contended_cpus.add(cpu)
        return cpu in _contended_cpus or time.monotonic() > ends_at

    return dict(
        time_unordered(in_time(), task.clock, [cpu], 1, should_stop, progress)
    ), cpu in _contended_cpus


class _Dispatcher:
    def __init__(
        self,
        jobs: Iterable[tuple[int, Job]],
        clock: str,
        tasks: Tasks[_Task, _Outcome],
        workers: int | None,
        progress: Progress,
        ends_at: float | None,
    ) -> None:
        self._clock, self._tasks, self._workers = clock, tasks, workers
        unread = iter(jobs)
        head = list(islice(unread, FEW_BLOCKS + 1))
        self._is_small_run = len(head) <= FEW_BLOCKS
        self._unread = chain(head, unread)
        self._read = 0
        self._size = 1 if self._is_small_run else _MIN_BLOCKS
        self._unsent: list[_Entry] = []
        self._sent: dict[int, list[_Entry]] = {}  # by the first place
        self._progress, self._ends_at = progress, ends_at
        self._states: deque[CoreState] = deque(maxlen=tasks.slots)
        self._is_exhausted, self._last_claim = False, time.monotonic()
        self.finished: deque[tuple[int, BlockTiming]] = deque()

    @property
    def is_done(self) -> bool:
        return self._is_exhausted and not (self._unsent or self._sent)

    def _read_more(self) -> None:
        wanted = self._size - len(self._unsent)
        oldest = min([self._read, *self._sent, *(entry.place for entry in self._unsent[:1])])
        if wanted <= 0 or self._read - oldest >= _WINDOW_PER_SLOT * self._tasks.slots:
            return
        fresh = list(islice(self._unread, wanted))
        self._is_exhausted = len(fresh) < wanted
        for index, job in fresh:
            self._read += 1
            try:
                self._unsent.append(_Entry(self._read, index, as_portable(job)))
            except NotTimeableError as refusal:
                self.finished.append((index, refusal_result(job.block, refusal)))

    def _seconds_for_a_task(self) -> float:
        """A task can wait behind another in its slot, and so gets only its part of the time that is left."""
        if self._ends_at is None:
            return math.inf
        return max((self._ends_at - time.monotonic()) / (_TASKS_PER_SLOT + 1), _LEAST_TASK_SECONDS)

    def feed(self) -> None:
        most = _TASKS_PER_SLOT * self._tasks.slots
        while len(self._tasks) < min(most, self._workers or most):
            self._read_more()
            chunk, self._unsent = self._unsent[: self._size], self._unsent[self._size :]
            if not chunk:
                return
            self._sent[chunk[0].place] = chunk
            task = _Task(
                jobs=[entry.job for entry in chunk],
                clock=self._clock,
                machine=platform.machine(),
                is_small_run=self._is_small_run,
                may_give_up=all(entry.moves < _MAX_MOVES for entry in chunk),
                seconds=self._seconds_for_a_task(),
            )
            self._tasks.submit(chunk[0].place, task)

    def _note_claim(self, outcome: _Outcome) -> None:
        """A frozen process keeps its claims, where a live one gives them up after every task."""
        if outcome.had_core:
            self._last_claim = time.monotonic()
        elif time.monotonic() - self._last_claim > CLAIM_PATIENCE_SECONDS:
            raise ClusterError(
                f"no worker has had a free core for {CLAIM_PATIENCE_SECONDS} s. Another process holds their "
                "locks, and may be stopped; `lslocks` there names it"
            )

    def collect(self) -> None:
        for place, outcome in self._tasks.finished(_STOP_CHECK_SECONDS):
            timings, has_given_up, state, _ = outcome
            chunk = self._sent.pop(place)
            self._note_claim(outcome)
            self.finished += ((chunk[index].number, timing) for index, timing in timings.items())
            left = [entry for index, entry in enumerate(chunk) if index not in timings]
            self._unsent += (entry._replace(moves=entry.moves + has_given_up) for entry in left)
            self._unsent.sort()
            if state:
                self._states.append(state)
                self._progress.note(self._states)
            if timings and not (has_given_up or self._is_small_run):
                size = len(timings) if left else max(_GROWTH * len(timings), self._size)
                self._size = min(max(size, _MIN_BLOCKS), _MAX_BLOCKS)


def time_on_executor(
    jobs: Iterable[tuple[int, Job]],
    clock: str,
    executor: Executor,
    workers: int | None,
    should_stop: Callable[[], bool],
    progress: Progress,
    ends_at: float | None,
) -> Generator[tuple[int, BlockTiming], None, None]:
    """Yields each job's index and result, a task's worth at a time."""
    with closing(Tasks(executor, _run_task)) as tasks:
        dispatcher = _Dispatcher(jobs, clock, tasks, workers, progress, ends_at)
        while not (dispatcher.is_done or should_stop()):
            try:
                dispatcher.feed()
                dispatcher.collect()
            finally:
                while dispatcher.finished:
                    yield dispatcher.finished.popleft()
