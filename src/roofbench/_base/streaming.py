"""Frames a batch at a time. Every use of Polars' unstable or undocumented behaviour is in this module."""

import queue
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import BinaryIO

import polars as pl
from polars.io.plugins import register_io_source

from roofbench._base.forks import require_polars_threads

POLARS_ERRORS = (pl.exceptions.PolarsError, pl.exceptions.PanicException)


def error_cause(error: BaseException) -> str:
    """The first paragraph of Polars' message. The rest advises on Polars' own options."""
    return " ".join(str(error).split("\n\n")[0].split())


def batches_of(frame: pl.LazyFrame, rows: int | None = None) -> Iterator[pl.DataFrame]:
    """In order. An empty frame gives one empty batch, so that its schema is not lost."""
    require_polars_threads()
    batches = iter(frame.collect_batches(chunk_size=rows))
    yield next(batches, pl.DataFrame(schema=frame.collect_schema()))
    yield from batches


def joined(batches: Iterator[pl.DataFrame], least_bytes: int) -> Iterator[pl.DataFrame]:
    """Joins neighbouring batches until each has `least_bytes`, without copying their rows."""
    waiting, size = [], 0.0
    for batch in batches:
        waiting.append(batch)
        size += batch.estimated_size()
        if size >= least_bytes:
            yield pl.concat(waiting, rechunk=False)
            waiting, size = [], 0
    if waiting:
        yield pl.concat(waiting, rechunk=False)


def write_parquet(batches: Iterator[pl.DataFrame], file: BinaryIO) -> None:
    """Polars pulls its batches, so it writes in another thread while this one computes them."""
    first = next(batches)
    waiting: queue.Queue[pl.DataFrame | None] = queue.Queue(2)

    def source(*_hints: object) -> Iterator[pl.DataFrame]:
        yield first
        while (batch := waiting.get()) is not None:
            yield batch

    def hand_over(batch: pl.DataFrame | None) -> bool:
        """False once the writer has stopped."""
        while True:
            with suppress(queue.Full):
                waiting.put(batch, timeout=0.05)
                return not writing.done()
            if writing.done():
                return False

    with ThreadPoolExecutor(1) as thread:
        # Measured figures hardly compress: the default, zstd, takes over twice as long to save a tenth.
        sink = register_io_source(source, schema=first.schema).sink_parquet
        writing = thread.submit(sink, file, compression="snappy")
        try:
            all(map(hand_over, batches))
        finally:
            hand_over(None)
    # Polars reports a full disk as a malformed file.
    _, marker, cause = str(writing.exception()).partition("underlying IO error: ")
    if marker:
        raise OSError(cause) from writing.exception()
    if writing.exception():  # In the footer it gives no cause, which another write brings out.
        file.write(b"\0")
        file.flush()
    writing.result()
