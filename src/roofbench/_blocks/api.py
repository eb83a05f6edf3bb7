"""The public functions that time blocks."""

import time
from collections.abc import Callable, Generator, Iterable, Iterator, Sized
from contextlib import closing
from typing import TYPE_CHECKING, TypeVar, Unpack

import msgspec

from roofbench._base.errors import InputError
from roofbench._base.options import checks_option_names, positive
from roofbench._blocks.results import BlockTiming
from roofbench._blocks.settings import OPTION_NAMES, Job, JobMaker, Settings, TimingOptions
from roofbench._code.hexcode import BlockLike
from roofbench._code.sources.block import SourceBlock
from roofbench._host.processor import timing_cpus
from roofbench._host.support import require_timing

if TYPE_CHECKING:
    from concurrent.futures import Executor

_Item = TypeVar("_Item")
_MAX_DEADLINE = 1e9


def deadline_from_now(deadline: float | None) -> float | None:
    """Returns the time.monotonic() at which a run that starts now must end."""
    return (
        None
        if deadline is None
        else time.monotonic() + positive("deadline (in seconds)", deadline, _MAX_DEADLINE)
    )


def time_indexed(
    jobs: Iterable[tuple[int, Job]],
    settings: Settings,
    workers: int | None,
    should_stop: Callable[[], bool] = lambda: False,
    executor: "Executor | None" = None,
    *,
    ends_at: float | None = None,
    total: int | None = None,
) -> Generator[tuple[int, BlockTiming], None, None]:
    """Checks its arguments at once, then yields results as they finish. `total` is the number of jobs."""
    require_timing()
    from roofbench._blocks import scheduler
    from roofbench._blocks.progress import Progress

    if workers is not None and (isinstance(workers, bool) or not isinstance(workers, int) or workers < 1):
        raise InputError(f"workers must be a whole number from 1, not {workers!r}")
    if executor is not None:
        from roofbench._base.executors import checked_executor

        checked_executor(executor)
    cpus = timing_cpus()
    lanes = min(workers or len(cpus), len(cpus))
    progress = Progress(total, budget=settings.budget if ends_at is None else 0)
    names: dict[int, str] = {}  # of the blocks in progress

    def noting_names() -> Iterator[tuple[int, Job]]:
        for index, job in jobs:
            if job.name:
                names[index] = job.name
            yield index, job

    def timer(
        wanted: Iterable[tuple[int, Job]], stops: Callable[[], bool]
    ) -> Generator[tuple[int, BlockTiming], None, None]:
        if executor is None:
            return scheduler.time_unordered(wanted, settings.clock, cpus, lanes, stops, progress)
        from roofbench._blocks.remote import time_on_executor

        return time_on_executor(wanted, settings.clock, executor, workers, stops, progress, ends_at)

    if ends_at is None:
        results = timer(noting_names(), should_stop)
    else:
        from roofbench._blocks.deadline import time_by_deadline

        results = time_by_deadline(
            noting_names(), timer, should_stop, ends_at=ends_at, total=total, cores=1 if executor else lanes
        )

    def named() -> Generator[tuple[int, BlockTiming], None, None]:
        with closing(results):
            for index, timing in results:
                progress.timed += 1
                yield (
                    index,
                    msgspec.structs.replace(timing, name=names.pop(index)) if index in names else timing,
                )

    return named()


def in_order(items: Iterable[tuple[int, _Item]]) -> Iterator[_Item]:
    """Puts items numbered from 0 in order, holding only those that came early. Missing ones are skipped."""
    early: dict[int, _Item] = {}
    expected = 0
    for index, item in items:
        early[index] = item
        while expected in early:
            yield early.pop(expected)
            expected += 1
    for index in sorted(early):
        yield early[index]


@checks_option_names(*OPTION_NAMES)
def iter_block_timings(
    blocks: Iterable[BlockLike | SourceBlock],
    *,
    workers: int | None = None,
    executor: "Executor | None" = None,
    deadline: float | None = None,
    **options: Unpack[TimingOptions],
) -> Generator[BlockTiming, None, None]:
    """Like `time_blocks`, but reads `blocks` lazily and yields results in order, in constant memory.

    With a `deadline`, a result that could still improve holds back those after it.
    """
    if isinstance(blocks, BlockLike | SourceBlock):
        raise InputError("expected many blocks, but got one: put it in a list, or call time_block")
    make_job = JobMaker(**options)
    jobs, total = enumerate(map(make_job, blocks)), len(blocks) if isinstance(blocks, Sized) else None
    results = time_indexed(
        jobs, make_job.settings, workers, executor=executor, ends_at=deadline_from_now(deadline), total=total
    )

    def ordered() -> Generator[BlockTiming, None, None]:
        with closing(results):
            yield from in_order(results)

    return ordered()


@checks_option_names(*OPTION_NAMES)
def time_blocks(
    blocks: Iterable[BlockLike | SourceBlock],
    *,
    workers: int | None = None,
    executor: "Executor | None" = None,
    deadline: float | None = None,
    **options: Unpack[TimingOptions],
) -> list[BlockTiming]:
    """Times hex strings, bytes or source blocks, and returns a result for each, in the same order.

    `workers` is the most cores to use: by default all that this thread may run on, and never two
    threads of one core. With an `executor`, or a Dask client, the blocks run as its tasks, each on a core
    that no other task has. `deadline` is the seconds for the whole batch: every block first gets a figure
    from whatever time there is, and one that is never reached has the status `timeout`. The other options
    are those of `time_block`.
    """
    return list(iter_block_timings(blocks, workers=workers, executor=executor, deadline=deadline, **options))


@checks_option_names("workers", "executor", "deadline", *OPTION_NAMES)
def time_block(block: BlockLike | SourceBlock, **options: Unpack[TimingOptions]) -> BlockTiming:
    """Measures the cycles that one iteration of a basic block takes in steady state.

    A block that cannot be timed gives a result with another status, not an exception.

    Args:
        tolerance: the uncertainty to reach, as a fraction of the figure (0.02), with a floor of 0.02 cycles.
        budget: seconds of sampling and waiting for a quiet core, after which the result is `noisy` (1).
        timeout: CPU seconds after which a running block is stopped (2).
        mode: "unroll" times copies in a row; "loop" times one copy in a loop, and is the
            default for a source block that is a loop.
        memory: "separate" gives pointers regions and pages of their own; "bhive" is the published
            method, with one start value and one physical page.
        clock: "auto" takes the core's cycle counter if it works; "tsc", or "cntvct" on Arm, never does.
        unroll: the two numbers of copies, or of iterations; by default they follow from the block's size.
        registers: start values by name, such as {"rax": 1, "ymm0": 0}, or {"x0": 1, "v0": 0} on Arm.
        memory_fill: the 64-bit word that all memory holds.
        memory_values: 64-bit words by address, or by a `range` of addresses over which a word repeats.
    """
    return time_blocks([block], **options)[0]
