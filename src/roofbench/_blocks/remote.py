"""Times blocks as an executor's tasks, each of which has a core to itself for a second or two."""

import platform
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Executor
from contextlib import closing
from itertools import chain, islice
from typing import NamedTuple

from roofbench._base.errors import RoofbenchError, UnsupportedHostError
from roofbench._base.executors import Tasks
from roofbench._base.status import NotTimeableError
from roofbench._blocks import pool
from roofbench._blocks.results import BlockTiming
from roofbench._blocks.scheduler import FEW_BLOCKS, RunState, refusal_result, time_unordered
from roofbench._blocks.settings import Job
from roofbench._code.hexcode import to_code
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
_STOP_CHECK_SECONDS = 0.1

_contended_cpus: set[int] = set()  # on a worker, the CPUs where the latest task gave up


class _Task(NamedTuple):
    jobs: list[Job]
    clock: str
    machine: str
    is_small_run: bool
    may_give_up: bool
    contended_by_host: dict[str, float]  # each host's RunState.contended_seconds


class _Outcome(NamedTuple):
    timings: dict[int, BlockTiming]  # by index in the task's jobs; empty if no core was free
    has_given_up: bool
    host: str
    contended_seconds: float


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
        state = RunState(task.contended_by_host.get(host_name(), 0.0), task.is_small_run)
        ready = pool.idle_cpus()
        cpus = sorted(pool.rotated(timing_cpus()), key=lambda cpu: (cpu in _contended_cpus, cpu not in ready))
        with claim_core(cpus, _TASK_SECONDS) as cpu:
            timings, has_given_up = ({}, False) if cpu is None else _time_on(cpu, task, state)
    except RoofbenchError as error:
        raise type(error)(f"on the worker {host_name()}: {error}") from error
    return _Outcome(timings, has_given_up, host_name(), state.contended_seconds)


def _time_on(cpu: int, task: _Task, state: RunState) -> tuple[dict[int, BlockTiming], bool]:
    pool.make_room_for(cpu)
    _contended_cpus.discard(cpu)
    deadline = time.monotonic() + _TASK_SECONDS

    def in_time() -> Iterator[tuple[int, Job]]:
        for numbered in enumerate(task.jobs):
            yield numbered
            if time.monotonic() > deadline:
                return

    def gives_up() -> bool:
        if task.may_give_up and state.contended_seconds > _GIVE_UP_SECONDS and time.monotonic() > deadline:
            _contended_cpus.add(cpu)
        return cpu in _contended_cpus

    return dict(time_unordered(in_time(), task.clock, [cpu], 1, gives_up, state)), cpu in _contended_cpus


class _Dispatcher:
    def __init__(
        self, jobs: Iterable[tuple[int, Job]], clock: str, tasks: Tasks[_Task, _Outcome], workers: int | None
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
        self._contended_by_host: dict[str, float] = {}
        self._is_exhausted = False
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
                # Only text and bytes are sure to survive pickling.
                block = job.block if type(job.block) in (str, bytes) else to_code(job.block)
            except NotTimeableError as refusal:
                self.finished.append((index, refusal_result(job.block, refusal)))
            else:
                self._unsent.append(_Entry(self._read, index, job._replace(block=block)))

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
                contended_by_host={host: spent for host, spent in self._contended_by_host.items() if spent},
            )
            self._tasks.submit(chunk[0].place, task)

    def collect(self) -> None:
        for place, outcome in self._tasks.finished(_STOP_CHECK_SECONDS):
            timings, has_given_up, host, contended_seconds = outcome
            chunk = self._sent.pop(place)
            self.finished += ((chunk[index].number, timing) for index, timing in timings.items())
            left = [entry for index, entry in enumerate(chunk) if index not in timings]
            self._unsent += (entry._replace(moves=entry.moves + has_given_up) for entry in left)
            self._unsent.sort()
            if timings or has_given_up:
                self._contended_by_host[host] = contended_seconds
            if timings and not (has_given_up or self._is_small_run):
                size = len(timings) if left else max(_GROWTH * len(timings), self._size)
                self._size = min(max(size, _MIN_BLOCKS), _MAX_BLOCKS)


def time_on_executor(
    jobs: Iterable[tuple[int, Job]],
    clock: str,
    executor: Executor,
    workers: int | None,
    should_stop: Callable[[], bool],
) -> Generator[tuple[int, BlockTiming], None, None]:
    """Yields each job's index and result, a task's worth at a time."""
    with closing(Tasks(executor, _run_task)) as tasks:
        dispatcher = _Dispatcher(jobs, clock, tasks, workers)
        while not (dispatcher.is_done or should_stop()):
            try:
                dispatcher.feed()
                dispatcher.collect()
            finally:
                while dispatcher.finished:
                    yield dispatcher.finished.popleft()
