"""The record of a timing run in progress: a header line, then a line for each block as it finishes."""

from __future__ import annotations

import fcntl
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

import msgspec

from roofbench._base.errors import InputError
from roofbench._base.files import file_errors
from roofbench._blocks.api import in_order
from roofbench._blocks.rows import Row, schema

if TYPE_CHECKING:
    import polars as pl

_FORMAT, _VERSION = "roofbench.journal", 1
_ROWS_AT_ONCE = 2048


class _Header(msgspec.Struct):
    format: str
    version: int
    run: str  # a digest of the blocks and the options


_decode_entry = msgspec.json.Decoder(tuple[int, Row]).decode


class Journal:
    """Holds the file open and locked. Each entry reaches the system before the next is measured."""

    def __init__(self, path: Path, run: str, *, resume: bool) -> None:
        self.path = path
        self.count = 0
        # Blocks finish nearly in order, so a count and a small set say which are done.
        self._first_missing = 0
        self._later: set[int] = set()
        with file_errors("write", path):
            self._file = path.open("a+b", buffering=0)
            try:
                self._take_up(run, resume)
            except BaseException:
                self._file.close()
                raise

    def _take_up(self, run: str, resume: bool) -> None:
        try:
            fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(f"another run is writing {self.path}") from None
        header = msgspec.json.encode(_Header(_FORMAT, _VERSION, run)) + b"\n"
        with self.path.open("rb") as file:
            first = file.readline(len(header))
            if header.startswith(first) and not file.peek(1):
                self._file.truncate(0)
                try:
                    self._write(header)
                except OSError:
                    self.path.unlink()  # half a header would bar a run with other options
                    raise
                return
            if not resume:
                raise InputError(
                    f"{self.path} holds an unfinished run: continue it with --resume, or delete it"
                )
            if first != header:
                raise InputError(
                    f"{self.path} is from a run with other blocks or options: repeat those, or delete it"
                )
            end = file.tell()
            for index, _ in self._entries(file):
                self._note(index)
                end = file.tell()
        self._file.truncate(end)

    @staticmethod
    def _entries(file: BinaryIO) -> Iterator[tuple[int, Row]]:
        """Stops at a line that a kill or a power cut left unfinished."""
        for line in file:
            if not line.endswith(b"\n"):
                return
            try:
                yield _decode_entry(line)
            except msgspec.DecodeError:
                return

    def _write(self, data: bytes) -> None:
        while data:
            data = data[self._file.write(data) :]

    def _note(self, index: int) -> None:
        self.count += 1
        self._later.add(index)
        while self._first_missing in self._later:
            self._later.remove(self._first_missing)
            self._first_missing += 1

    def __contains__(self, index: int) -> bool:
        return index < self._first_missing or index in self._later

    def append(self, index: int, row: Row) -> None:
        with file_errors("write", self.path):
            self._write(msgspec.json.encode((index, row)) + b"\n")
        self._note(index)

    def rows(self) -> Iterator[Row]:
        """In the order of the input."""
        with file_errors("read", self.path), self.path.open("rb") as file:
            file.readline()
            yield from in_order(self._entries(file))

    def frame(self, more_columns: Mapping[str, type] | None = None) -> pl.LazyFrame:
        """The rows as a lazy frame, read a batch at a time."""
        from itertools import islice

        import polars as pl
        from polars.io.plugins import register_io_source

        def batches(columns: list[str] | None, *_: object) -> Iterator[pl.DataFrame]:
            rows = self.rows()
            while batch := list(islice(rows, _ROWS_AT_ONCE)):
                frame = pl.from_dicts(batch, schema(more_columns))
                yield frame if columns is None else frame.select(columns)

        return register_io_source(batches, schema=schema(more_columns))

    def close(self, *, remove: bool) -> None:
        if remove:
            self.path.unlink(missing_ok=True)
        self._file.close()
