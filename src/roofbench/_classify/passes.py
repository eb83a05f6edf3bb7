"""One pass over tables of any length, a batch of rows at a time: in threads here, or on an executor."""

from __future__ import annotations

import hashlib
from collections import deque
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby, islice
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from roofbench._base.executors import map_ordered
from roofbench._base.files import StrPath
from roofbench._base.streaming import POLARS_ERRORS, batches_of, joined
from roofbench._base.tables import write_table
from roofbench._classify.bundles import WholeFile, classify_bundle
from roofbench._classify.classifier import Classifier
from roofbench._classify.other_rows import ROW_NUMBER
from roofbench._classify.tally import Tally
from roofbench._readers.source import Source
from roofbench._readers.tables.parquet import scan_parquet

TABLE_KIND = "samples"
MOST_UNASKED_GROUPS = 100_000

_ROWS_A_TASK = 250_000
_BATCH_BYTES = 8 << 20
_FILES_AT_ONCE = 128
_MOST_ROWS_OF_SMALL_FILE = 10_000
_FOOTER_BYTES = 1 << 16


@dataclass(frozen=True)
class Stream:
    """A source, ready to be classified."""

    source: Source
    frame: pl.LazyFrame
    classifier: Classifier
    form: int
    """Streams of one form have the same columns in the same roles, under the same ceilings."""

    @property
    def own_rows(self) -> int | None:
        """Its position, if its classifier knows some rows by number and so can serve no other source."""
        rows = self.classifier.other_rows
        return self.classifier.position if rows and (rows.short_rows or rows.total_row is not None) else None

    def with_other_rows(self, **changes: Any) -> Stream:
        rows = self.classifier.other_rows
        return replace(
            self, classifier=replace(self.classifier, other_rows=rows and replace(rows, **changes))
        )

    def numbered(self, *, all_columns: bool) -> pl.LazyFrame:
        # Only if it reads every column of a CSV file does Polars notice a row with too many cells.
        frame = self.frame if all_columns or self.source.text else _needed(self.frame, self.classifier)
        return frame.with_row_index(ROW_NUMBER, self.source.first_row)

    def without_rows(self) -> pl.DataFrame:
        """The output's columns."""
        return self.classifier.rows(pl.DataFrame(schema=self.numbered(all_columns=True).collect_schema()))


def _needed(frame: pl.LazyFrame, classifier: Classifier) -> pl.LazyFrame:
    names = enumerate(frame.collect_schema().names())
    return frame.select(pl.nth([index for index, name in names if name in classifier.needed_columns]))


def _output_columns(streams: Sequence[Stream]) -> dict[int, pl.DataFrame]:
    """An output without rows for each form, in the order in which the forms first appear."""
    return {form: one.without_rows() for form, one in {one.form: one for one in streams}.items()}


def _rows_of(_file: object, classifier: Classifier, batch: pl.DataFrame) -> pl.DataFrame:
    """Holding the file keeps a temporary copy alive for as long as the query is."""
    return classifier.rows(batch)


def classified_rows(streams: Sequence[Stream]) -> pl.LazyFrame:
    schemas = {form: columns.schema for form, columns in _output_columns(streams).items()}
    frames = [
        one.numbered(all_columns=True).map_batches(
            partial(_rows_of, one.source.file, one.classifier), schema=schemas[one.form], streamable=True
        )
        for one in streams
    ]
    return frames[0] if len(frames) == 1 else pl.concat(frames, how="diagonal_relaxed")


def placed_batches(stream: Stream) -> Generator[pl.DataFrame, None, None]:
    """The classified rows with only the columns that place them, which are quicker to read."""
    stream = replace(stream, classifier=replace(stream.classifier, by=None))
    with ThreadPoolExecutor(count := pl.thread_pool_size()) as threads:
        batches = batches_of(stream.numbered(all_columns=False))
        yield from map_ordered(threads, stream.classifier.rows, batches, in_flight=count + 1)


class Pass:
    """Classifies the streams and adds them up. Groups that nobody asked for are dropped if too many."""

    def __init__(self, streams: Sequence[Stream], output: StrPath | None, *, needs_groups: bool) -> None:
        self.tally = Tally()
        self.has_groups = any(stream.classifier.by for stream in streams)
        self._streams, self._output, self._needs_groups = streams, output, needs_groups

    def run(self, executor: Executor | None) -> None:
        with closing(self._classified(executor)) as batches:
            if self._output is None:
                deque(batches, maxlen=0)
            elif len(self._streams) == 1:
                write_table(batches, self._output, kind=TABLE_KIND)
            else:
                union = pl.concat(_output_columns(self._streams).values(), how="diagonal_relaxed")
                widened = (pl.concat([union, batch], how="diagonal_relaxed") for batch in batches)
                write_table(widened, self._output, kind=TABLE_KIND)

    def _classified(self, executor: Executor | None) -> Generator[pl.DataFrame, None, None]:
        tasks = self._tasks(executor)
        with ExitStack() as stack:
            in_flight = None if executor else pl.thread_pool_size() + 1
            workers = executor or stack.enter_context(ThreadPoolExecutor(pl.thread_pool_size()))
            for result in stack.enter_context(
                closing(map_ordered(workers, _run_task, tasks, in_flight=in_flight))
            ):
                # A worker that lacks the file gives its task back.
                rows, part = _classify(result) if isinstance(result, _Task) else result
                self.tally.add(part)
                if not self._needs_groups and sum(map(len, self.tally.groups[:1])) > MOST_UNASKED_GROUPS:
                    self.has_groups = False
                if not self.has_groups:
                    self.tally.groups = []
                yield rows

    def _tasks(self, executor: Executor | None) -> Iterator[_Task]:
        for are_small, run in groupby(self._streams, lambda stream: stream.source.is_small):
            while streams := list(islice(run, _FILES_AT_ONCE)):
                if are_small and len(streams) > 1 and (bundles := self._bundles(streams)):
                    yield from bundles
                else:
                    for stream in streams:
                        yield from self._batches(stream, executor)

    def _bundles(self, streams: Sequence[Stream]) -> list[_Task]:
        """A task for each run of like files; or none, if they have to be streamed after all."""
        with_rows = self._output is not None
        try:
            frames = pl.collect_all(_if_short(one, all_columns=with_rows) for one in streams)
        except (*POLARS_ERRORS, OSError):
            return []  # Streaming meets the same fault, after any in the files before it.
        if any(len(rows) > _MOST_ROWS_OF_SMALL_FILE for rows in frames):
            return []
        runs = groupby(
            zip(streams, frames, strict=True),
            lambda pair: (pair[0].form, pair[0].classifier.mark, pair[1].dtypes, pair[0].own_rows),
        )
        bundles = ([WholeFile(one.classifier, rows) for one, rows in run] for _, run in runs)
        return [_Task(files[0].classifier, with_rows, self.has_groups, files) for files in bundles]

    def _batches(self, stream: Stream, executor: Executor | None) -> Iterator[_Task]:
        """Workers read a Parquet file for themselves if they have it. Any other rows are sent to them."""
        with_rows, file = self._output is not None, stream.source.file
        task = partial(_Task, stream.classifier, with_rows)
        if executor and stream.source.is_parquet and file and not file.is_copy:
            identity = _identity(file.path)
            if identity == next(map_ordered(executor, _identity, [file.path])):
                count = stream.frame.select(pl.len()).collect().item()
                for start in range(0, max(count, 1), _ROWS_A_TASK):
                    yield task(self.has_groups, _Slice(file.path, identity, start, _ROWS_A_TASK))
                return
        batches = batches_of(stream.numbered(all_columns=with_rows), _ROWS_A_TASK if executor else None)
        # Polars cuts CSV finely. Text is left so, since only so many headers are looked for in a batch.
        if not executor and stream.source.text and stream.frame is not stream.source.frame:
            batches = joined(batches, _BATCH_BYTES)
        for batch in batches:
            yield task(self.has_groups, batch)


def _if_short(stream: Stream, *, all_columns: bool) -> pl.LazyFrame:
    """A small Parquet file can hold any number of rows, so reading stops once it has too many."""
    frame = stream.numbered(all_columns=all_columns)
    return frame.head(_MOST_ROWS_OF_SMALL_FILE + 1) if stream.source.is_parquet else frame


class _Slice(NamedTuple):
    path: Path
    identity: bytes | None
    start: int
    length: int


@dataclass(frozen=True)
class _Task:
    classifier: Classifier
    with_rows: bool
    with_groups: bool
    rows: pl.DataFrame | _Slice | list[WholeFile]


def _identity(path: Path) -> bytes | None:
    """Identifies a Parquet file by its footer, which describes every column of every row group."""
    try:
        with path.open("rb") as file:
            size = file.seek(0, 2)
            file.seek(max(size - _FOOTER_BYTES, 0))
            return hashlib.sha256(b"%d %d " % (size, path.stat().st_mtime) + file.read()).digest()
    except OSError:
        return None


def _run_task(task: _Task) -> tuple[pl.DataFrame, Tally] | _Task:
    """Gives the task back if it names a file that is not here."""
    if isinstance(task.rows, _Slice) and _identity(task.rows.path) != task.rows.identity:
        return task
    return _classify(task)


def _classify(task: _Task) -> tuple[pl.DataFrame, Tally]:
    rows = task.rows
    if isinstance(rows, list):
        return classify_bundle(rows, with_rows=task.with_rows, with_groups=task.with_groups)
    if isinstance(rows, _Slice):
        whole = scan_parquet(rows.path)
        frame = whole if task.with_rows else _needed(whole, task.classifier)
        rows = frame.slice(rows.start, rows.length).collect().with_row_index(ROW_NUMBER, rows.start + 1)
    return task.classifier(rows, with_rows=task.with_rows, with_groups=task.with_groups)
