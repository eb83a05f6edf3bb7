"""One pass over tables of any length, a batch of rows at a time: here, or on an executor."""

from __future__ import annotations

import hashlib
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from roofbench._base.files import StrPath, file_errors, scratch_folder
from roofbench._base.tables import write_table
from roofbench._classify.classifier import Classifier
from roofbench._classify.other_rows import ROW_NUMBER
from roofbench._classify.tally import Tally
from roofbench._readers.formats import scan_parquet
from roofbench._readers.source import Source

if TYPE_CHECKING:
    from concurrent.futures import Executor

    import polars as pl

TABLE_KIND = "samples"
MOST_UNASKED_GROUPS = 100_000

_ROWS_A_TASK = 250_000
_FOOTER_BYTES = 1 << 16


@dataclass(frozen=True)
class Stream:
    """A source, ready to be classified."""

    source: Source
    frame: pl.LazyFrame
    classifier: Classifier

    def numbered(self, *, with_rows: bool) -> pl.LazyFrame:
        # A CSV file is read whole: only then does Polars notice a row with too many cells.
        is_whole = with_rows or self.source.text is not None
        frame = self.frame if is_whole else _needed(self.frame, self.classifier)
        above = self.source.text.lines_above_data if self.source.text else 0
        return frame.with_row_index(ROW_NUMBER, above + 1)

    def mapped(self, classify: Callable[[pl.DataFrame], pl.DataFrame], *, with_rows: bool) -> pl.LazyFrame:
        import polars as pl

        frame = self.numbered(with_rows=with_rows)
        empty = pl.DataFrame(schema=frame.collect_schema())
        return frame.map_batches(
            classify,
            schema=self.classifier(empty, with_rows=with_rows)[0].schema,
            streamable=True,
            predicate_pushdown=False,
            projection_pushdown=False,
            slice_pushdown=False,
        )


def _needed(frame: pl.LazyFrame, classifier: Classifier) -> pl.LazyFrame:
    import polars as pl

    names = enumerate(frame.collect_schema().names())
    return frame.select(pl.nth([index for index, name in names if name in classifier.needed_columns]))


def _joined(frames: Sequence[pl.LazyFrame]) -> pl.LazyFrame:
    import polars as pl

    return frames[0] if len(frames) == 1 else pl.concat(frames, how="diagonal_relaxed")


def _rows_alone(classifier: Classifier, batch: pl.DataFrame) -> pl.DataFrame:
    return classifier(batch, with_rows=True, with_tally=False)[0]


def classified_rows(streams: Sequence[Stream]) -> pl.LazyFrame:
    return _joined([one.mapped(partial(_rows_alone, one.classifier), with_rows=True) for one in streams])


def visit_batches(streams: Sequence[Stream], visit: Callable[[pl.DataFrame], None]) -> None:
    import polars as pl

    lock = threading.Lock()

    def visit_batch(classifier: Classifier, batch: pl.DataFrame) -> pl.DataFrame:
        rows = _rows_alone(classifier, batch)
        with lock:
            visit(rows)
        return pl.DataFrame()

    for stream in streams:
        nameless = replace(stream, classifier=replace(stream.classifier, by=None))
        frame = nameless.mapped(partial(visit_batch, nameless.classifier), with_rows=False)
        frame.collect(engine="streaming")


class Pass:
    """Unless the user asked for them, groups are given up once there are too many to keep."""

    def __init__(self, streams: Sequence[Stream], output: StrPath | None, *, needs_groups: bool) -> None:
        self.tally = Tally()
        self.has_groups = any(stream.classifier.by for stream in streams)
        self._streams, self._output, self._needs_groups = streams, output, needs_groups
        self._with_rows = output is not None
        self._lock = threading.Lock()

    def _count(self, part: Tally) -> None:
        with self._lock:
            self.tally.add(part)
            if not self._needs_groups and sum(map(len, self.tally.groups[:1])) > MOST_UNASKED_GROUPS:
                self.has_groups = False
            if not self.has_groups:
                self.tally.groups = []

    def run_here(self) -> None:
        def classify(classifier: Classifier, batch: pl.DataFrame) -> pl.DataFrame:
            rows, part = classifier(batch, with_rows=self._with_rows, with_groups=self.has_groups)
            self._count(part)
            return rows

        frames = [
            one.mapped(partial(classify, one.classifier), with_rows=self._with_rows) for one in self._streams
        ]
        if self._output is not None:
            write_table(_joined(frames), self._output, kind=TABLE_KIND)
        else:
            for frame in frames:
                frame.collect(engine="streaming")

    def run_on(self, executor: Executor) -> None:
        import polars as pl

        from roofbench._base.executors import map_ordered

        # The rows wait in files, since a sink of Polars takes its batches from Polars alone.
        with nullcontext(Path()) if self._output is None else scratch_folder(self._output) as folder:
            frames = []
            for position, stream in enumerate(self._streams):
                parts: list[Path] = []
                with closing(map_ordered(executor, _run_task, self._tasks(stream, executor))) as results:
                    for result in results:
                        # This worker does not have the file that another had.
                        rows, part = _classify(result) if isinstance(result, _Task) else result
                        self._count(part)
                        if self._output is not None:
                            parts.append(Path(folder, f"{position}-{len(parts)}.arrow"))
                            with file_errors("write", self._output):
                                rows.write_ipc(parts[-1], compression="lz4")
                frames.append(pl.scan_ipc(parts, glob=False) if parts else classified_rows([stream]).clear())
            if self._output is not None:
                write_table(_joined(frames), self._output, kind=TABLE_KIND)

    def _tasks(self, stream: Stream, executor: Executor) -> Iterator[_Task]:
        """Workers read a Parquet file for themselves if they have it. Any other rows are sent to them."""
        import polars as pl

        from roofbench._base.executors import map_ordered

        task = partial(_Task, stream.classifier, self._with_rows)
        path = stream.source.parquet
        if path and (identity := _identity(path)) == next(map_ordered(executor, _identity, [path])):
            count = stream.frame.select(pl.len()).collect().item()
            for start in range(0, count, _ROWS_A_TASK):
                yield task(self.has_groups, _Slice(path, identity, start, _ROWS_A_TASK))
        else:
            for batch in stream.numbered(with_rows=self._with_rows).collect_batches(chunk_size=_ROWS_A_TASK):
                yield task(self.has_groups, batch)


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
    rows: pl.DataFrame | _Slice


def _identity(path: Path) -> bytes | None:
    """Of a Parquet file, whose footer holds the size and range of every column of every row group."""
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
    if isinstance(rows, _Slice):
        whole = scan_parquet(rows.path)
        frame = whole if task.with_rows else _needed(whole, task.classifier)
        rows = frame.slice(rows.start, rows.length).collect().with_row_index(ROW_NUMBER, rows.start + 1)
    return task.classifier(rows, with_rows=task.with_rows, with_groups=task.with_groups)
