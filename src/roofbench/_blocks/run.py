"""A run of many blocks: from the inputs, through a journal and onto the roofline, to a table."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, Literal, Unpack

from roofbench._base.errors import InputError
from roofbench._base.files import StrPath, atomic_output, check_outputs
from roofbench._base.inputs import InputFile
from roofbench._base.options import TABLE_FORMATS, checks_option_names, one_of, output_format
from roofbench._base.wording import counted
from roofbench._blocks.api import deadline_from_now, in_order, time_indexed
from roofbench._blocks.placement import CoreRoof
from roofbench._blocks.results import BlockTiming
from roofbench._blocks.rows import (
    TABLE_KIND,
    Row,
    bhive_lines,
    columns,
    explained_row,
    row_batches,
    source_cells,
    to_row,
)
from roofbench._blocks.settings import OPTION_NAMES, Job, JobMaker, TimingOptions
from roofbench._catalog import load_model
from roofbench._code.hexcode import BlockLike
from roofbench._code.hexfiles import hex_cells
from roofbench._code.inputs import Assembly, holds_code, open_file, source_blocks
from roofbench._code.sources.block import SourceBlock
from roofbench._host.processor import cpu_name
from roofbench._host.support import require_timing
from roofbench._roofline.model import RooflineModel

if TYPE_CHECKING:
    from concurrent.futures import Executor

    import polars as pl

_EXPLAINED_AT_ONCE = 16
Blocks = StrPath | Iterable[BlockLike | SourceBlock | os.PathLike[str] | Assembly]


class NoLoopsError(InputError):
    """Only loops were asked for, and there are none."""


class TimingRun:
    """Times any number of blocks in constant memory. `time_table` is the same in one call.

    Iterating over it times the blocks and yields each one's row, a dict, in the order of the input. The
    output is written once all are timed. `len` gives the number of blocks. Use it in a `with` statement.

    Args:
        blocks: a file's path; or a list of hex strings, bytes, `SourceBlock`s and `Path`s. A file is
            assembly if its name ends in .s or .asm, ELF by its content, and otherwise hex.
        model: one core's ceilings, such as "host-1". It adds the roofline's columns.
        output: a .csv, .parquet, .json or .jsonl file. Until it is complete, rows go to OUTPUT.partial.
        resume: continue the run that left OUTPUT.partial.
        format: "bhive" writes only the `ok` blocks, as hex and cycles per 100 iterations.
        symbol, syntax, take: as for `read_blocks`. With any of them, no file is taken for hex.
        loops: time only the loops of assembly and ELF files.
        explain: add the columns of `explain`, such as `bottleneck`.
        refresh: measure a host model again.
        workers, executor, deadline: as for `time_blocks`. The other options are those of `time_block`.
    """

    @checks_option_names(*OPTION_NAMES)
    def __init__(
        self,
        blocks: Blocks,
        *,
        model: RooflineModel | StrPath | None = None,
        output: StrPath | None = None,
        resume: bool = False,
        format: Literal["roofbench", "bhive"] = "roofbench",  # noqa: A002
        symbol: str | Sequence[str] | None = None,
        syntax: Literal["att", "intel"] | None = None,
        refresh: bool = False,
        workers: int | None = None,
        executor: Executor | None = None,
        deadline: float | None = None,
        take: str | Sequence[str] | None = None,
        loops: bool = False,
        explain: bool = False,
        **options: Unpack[TimingOptions],
    ) -> None:
        require_timing()
        self._ends_at = deadline_from_now(deadline)
        from roofbench._blocks.journal import Journal  # It needs fcntl, which Windows lacks.

        self._as_bhive = one_of("format", format, "roofbench", "bhive") == "bhive"
        if output is None and resume:
            raise InputError("resume needs the output of the run to continue")
        if output is not None and output_format(output, TABLE_FORMATS) != "csv" and self._as_bhive:
            raise InputError(f"BHive's format is CSV, so {os.fspath(output)} must end with .csv")
        if explain and (executor is not None or self._as_bhive):
            raise InputError("an explanation needs all its variants on this machine, and columns to go in")
        if isinstance(blocks, bytes | bytearray | memoryview | SourceBlock):
            raise InputError("expected many blocks, but got one: put it in a list")
        if hasattr(blocks, "columns"):
            raise InputError("expected blocks, but got a frame: give its column of hex")
        items = [Path(blocks)] if isinstance(blocks, str | os.PathLike) else list(blocks)
        paths = [os.fspath(item) for item in items if isinstance(item, os.PathLike)]
        check_outputs([output], [*paths, model])
        self._output, self._workers, self._executor = output, workers, executor
        self._make_job = JobMaker(**options)
        found, self._explains = _opened(items, symbol, syntax, take), explain
        self._items = [
            item for item in found if not loops or (isinstance(item, SourceBlock) and item.is_loop)
        ]
        self._left_out = len(found) - len(self._items)
        if loops and any(not isinstance(item, SourceBlock) for item in found):
            raise InputError("only assembly and ELF files have loops to choose; hex has no branches")
        if found and not self._items:
            raise NoLoopsError(f"there is no innermost loop among the {counted(len(found), 'block')}")
        # A bad file is found here, before any time is spent on measuring.
        self._total, digest = _count_and_digest(job for _, job in self._items_and_jobs())
        if paths and not self._total:
            raise InputError(f"there are no blocks in {', '.join(paths)}")
        self._roof = None if model is None else CoreRoof(load_model(model, refresh=refresh), cpu_name())
        self._is_stopped = self._is_written = self._is_open = False
        with ExitStack() as stack:
            base = output or Path(stack.enter_context(TemporaryDirectory(prefix="roofbench-")), "timings")
            digest += self._roof.signature() if self._roof else ""
            digest += " explained" * explain
            self._journal = Journal(Path(f"{os.fspath(base)}.partial"), digest, resume=resume)
            stack.callback(lambda: self._journal.close(remove=self._is_written or not self.timed))
            self._cleanup = stack.pop_all()

    def __enter__(self) -> TimingRun:
        self._is_open = True
        return self

    def __exit__(self, *_error: object) -> None:
        self._is_open = False
        self._cleanup.close()

    def __len__(self) -> int:
        return self._total

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return self._in_order(self._cleanup.enter_context(closing(self._time_remaining())))

    @property
    def model(self) -> RooflineModel | None:
        """The ceilings that the blocks are under, at the one clock rate that turns cycles into seconds."""
        return self._roof.model if self._roof else None

    @property
    def timed(self) -> int:
        """How many blocks have a row so far, those of a resumed run included."""
        return self._journal.count

    def stop(self) -> None:
        """Ends the iteration soon, and keeps every finished row. A signal handler or a thread may call it."""
        self._is_stopped = True

    def rows(self) -> Iterator[dict[str, Any]]:
        """The rows so far, read again from the journal."""
        return self._in_order(self._journal.entries())

    def _in_order(self, entries: Iterable[tuple[int, Row]]) -> Iterator[Row]:
        if not self._is_open:
            raise InputError("a TimingRun gives its rows only inside its `with` statement")
        empty = dict.fromkeys(columns(with_roofline=bool(self._roof), explained=self._explains))
        return (empty | row for row in in_order(entries))

    def _time_remaining(self) -> Generator[tuple[int, Row], None, None]:
        """The output is written before the last row is yielded, since a caller may not ask for more."""
        journal, sources = self._journal, dict[int, SourceBlock]()
        self._write_if_complete()
        yield from journal.entries()

        def remaining() -> Iterator[tuple[int, Job]]:
            for index, (item, job) in enumerate(self._items_and_jobs()):
                if index not in journal:
                    if isinstance(item, SourceBlock):
                        sources[index] = item
                    yield index, job

        total = self._total - self.timed
        with closing((self._explained if self._explains else self._timed)(remaining(), total)) as results:
            for index, row in results:
                if index in sources:
                    row |= source_cells(sources.pop(index), row["cycles"])
                placed = self._roof.place(row) if self._roof else row
                journal.append(index, placed)
                self._write_if_complete()
                yield index, placed

    def _timings(
        self, jobs: Iterable[tuple[int, Job]], total: int
    ) -> Generator[tuple[int, BlockTiming], None, None]:
        settings, workers, executor = self._make_job.settings, self._workers, self._executor
        return time_indexed(
            jobs, settings, workers, lambda: self._is_stopped, executor, ends_at=self._ends_at, total=total
        )

    def _timed(self, jobs: Iterator[tuple[int, Job]], total: int) -> Generator[tuple[int, Row], None, None]:
        with closing(self._timings(jobs, total)) as timings:
            yield from ((index, to_row(timing)) for index, timing in timings)

    def _explained(
        self, jobs: Iterator[tuple[int, Job]], total: int
    ) -> Generator[tuple[int, Row], None, None]:
        """Variants need the cores too, so timing and explaining take turns. Under a deadline,
        timing is first."""
        from roofbench._blocks.explain.inquiry import explain_timing

        while not self._is_stopped and (
            group := dict(islice(jobs, total if self._ends_at else _EXPLAINED_AT_ONCE))
        ):
            for index, timing in sorted(self._timings(group.items(), len(group)), key=lambda pair: pair[0]):
                if not self._is_stopped:
                    found = explain_timing(group[index], timing, workers=self._workers, ends_at=self._ends_at)
                    yield index, explained_row(found)

    def _write_if_complete(self) -> None:
        if self._output is not None and self.timed == self._total:
            self._write(self._output)
            self._is_written = True

    def _items_and_jobs(self) -> Iterator[tuple[object, Job]]:
        """Files of hex are read anew each time, so that they are never whole in memory."""
        settings = self._make_job.settings
        for item in self._items:
            if isinstance(item, InputFile):
                yield from ((item, Job(text, settings, name=item.name)) for text in hex_cells(item))
            else:
                yield item, self._make_job(item)

    def _write(self, output: StrPath) -> None:
        if self._as_bhive:
            with atomic_output(output) as scratch, scratch.open("w", newline="\n") as file:
                file.writelines(bhive_lines(self.rows()))
        else:
            from roofbench._base.tables import write_table  # Polars is slow to load.

            write_table(batches_of_run(self, self.rows()), output, kind=TABLE_KIND)


@checks_option_names(
    "format",
    "symbol",
    "syntax",
    "take",
    "loops",
    "explain",
    "refresh",
    "workers",
    "executor",
    "deadline",
    *OPTION_NAMES,
)
def time_table(
    blocks: Blocks,
    *,
    model: RooflineModel | StrPath | None = None,
    output: StrPath | None = None,
    resume: bool = False,
    **options: Any,
) -> pl.DataFrame:
    """Times blocks, and returns a Polars frame with a row for each: the table of `roofbench time -o`.

    `model`, such as "host-1", adds the columns of `--roofline`. `output` saves the table, and with `resume`
    an interrupted run continues from where it stopped. `TimingRun` describes every argument.
    """
    with TimingRun(blocks, model=model, output=output, resume=resume, **options) as run:
        import polars as pl

        return pl.concat(batches_of_run(run, run))


def batches_of_run(run: TimingRun, rows: Iterable[Row]) -> Iterator[pl.DataFrame]:
    return row_batches(rows, with_roofline=bool(run._roof), explained=run._explains)


def blocks_left_out(run: TimingRun) -> int:
    return run._left_out


def hex_file_names(run: TimingRun) -> list[str]:
    return [item.name for item in run._items if isinstance(item, InputFile)]


def _opened(
    items: Sequence[Any],
    symbol: str | Sequence[str] | None,
    syntax: str | None,
    take: str | Sequence[str] | None,
) -> list[BlockLike | SourceBlock | InputFile]:
    """Replaces assembly and ELF files by their blocks. The files that remain are hex."""
    items = [open_file(os.fspath(item)) if isinstance(item, os.PathLike) else item for item in items]
    code = {
        index: item
        for index, item in enumerate(items)
        if isinstance(item, Assembly)
        or (isinstance(item, InputFile) and (symbol or syntax or take or holds_code(item)))
    }
    if (symbol or take) and not code:
        raise InputError("symbols and branches come from assembly or an ELF file: give its path")
    blocks = (
        dict(zip(code, source_blocks(list(code.values()), symbol, syntax, take), strict=True)) if code else {}
    )
    return [block for index, item in enumerate(items) for block in blocks.get(index, [item])]


def _count_and_digest(jobs: Iterable[Job]) -> tuple[int, str]:
    """The digest identifies the run in its journal, so its recipe must not change between releases."""
    total, digest, settings = 0, hashlib.sha256(), None
    for job in jobs:
        total += 1
        if job.settings is not settings:
            settings = job.settings
            digest.update(settings.signature().encode())
        digest.update(f"{(job.name, job.block) if job.is_from_source else job.block!a}\n".encode())
    return total, digest.hexdigest()
