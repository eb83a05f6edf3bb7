"""The record of a timing run in progress: a header line, then a line for each block as it finishes."""

import fcntl
import math
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import msgspec

from roofbench._base.documents import envelope, json_line
from roofbench._base.errors import InputError
from roofbench._base.files import file_errors
from roofbench._blocks.rows import Row

_decode_entry = msgspec.json.Decoder(tuple[int, Row]).decode


class Journal:
    """Holds the file open and locked. `run` is a digest of the blocks and the options."""

    def __init__(self, path: Path, run: str, *, resume: bool) -> None:
        self.path = path
        self.count = 0
        # Blocks finish nearly in order, so a count and a small set say which are done.
        self._first_missing = 0
        self._later: set[int] = set()
        with file_errors("write", path):
            self._file = path.open("a+b", buffering=0)
            try:
                self._start_or_resume(run, resume)
            except BaseException:
                self._file.close()
                raise

    def _start_or_resume(self, run: str, resume: bool) -> None:
        try:
            fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(f"another run is writing {self.path}") from None
        header = json_line(envelope("journal", {"run": run})).encode() + b"\n"
        with self.path.open("rb") as file:
            first = file.readline(len(header))
            if header.startswith(first) and not file.peek(1):
                self._file.truncate(0)
                try:
                    self._write(header)
                except OSError:
                    self.path.unlink()  # Half a header would block a later run with other options.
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
            for index, _ in self._whole_entries(file):
                self._mark_done(index)
                end = file.tell()
        self._file.truncate(end)

    @staticmethod
    def _whole_entries(file: BinaryIO) -> Iterator[tuple[int, Row]]:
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

    def _mark_done(self, index: int) -> None:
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
        self._mark_done(index)

    def entries(self) -> Iterator[tuple[int, Row]]:
        """In the order in which the blocks finished."""
        with file_errors("read", self.path), self.path.open("rb") as file:
            file.readline()
            for index, row in self._whole_entries(file):
                # JSON has no infinity, so the intensity of a block without traffic was written as null.
                if row.get("arithmetic_intensity", 0) is None:
                    row["arithmetic_intensity"] = math.inf
                yield index, row

    def close(self, *, remove: bool) -> None:
        if remove:
            self.path.unlink(missing_ok=True)
        self._file.close()
