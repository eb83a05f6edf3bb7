"""A user's input as a file that can be read more than once, even if it came down a pipe."""

import gzip
import io
import shutil
import sys
import tempfile
import weakref
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import IO, Any

from roofbench._base.errors import InputError
from roofbench._base.files import StrPath, file_errors, path_text

STANDARD_INPUT = "-"
GZIP_MAGIC = b"\x1f\x8b"
_HEAD_BYTES = 1 << 20


class InputFile:
    """`name` is for messages. `path` may be that of a temporary copy, which lasts as long as this object."""

    def __init__(self, given: StrPath, standard_input_name: str = "standard input") -> None:
        self.given = given
        self.name = standard_input_name if given == STANDARD_INPUT else path_text(given)
        # Polars cannot take an absolute path for a URL.
        self.path, self.is_copy = Path(given).absolute(), False
        with file_errors("read", self.name):
            if given == STANDARD_INPUT:
                self._copy(sys.stdin.buffer)
            elif not self.path.is_file():
                with self.path.open("rb") as stream:
                    if not (self.path.is_fifo() or stream.isatty() or not stream.peek(1)):
                        raise InputError(f"{self.name} is a device, not a file; give - for standard input")
                    self._copy(stream)

    @cached_property
    def is_gzip(self) -> bool:
        with file_errors("read", self.name), self.path.open("rb") as stream:
            return stream.read(len(GZIP_MAGIC)) == GZIP_MAGIC

    @cached_property
    def head(self) -> bytes:
        """The start of the content, by which its format is recognised."""
        with self.open() as stream:
            start: bytes = stream.read(_HEAD_BYTES)
        return start

    @cached_property
    def head_text(self) -> str:
        return self.head.decode("utf-8-sig", "replace")

    def forget_head(self) -> None:
        """Frees the start of the content, which adds up to gigabytes over thousands of files."""
        for name in ("head", "head_text"):
            vars(self).pop(name, None)

    @contextmanager
    def open(self) -> Iterator[Any]:
        """The content as a binary stream, without any gzip around it."""
        with file_errors("read", self.name):
            try:
                with gzip.open(self.path) if self.is_gzip else self.path.open("rb") as stream:
                    yield stream
            except (EOFError, zlib.error, gzip.BadGzipFile) as error:
                raise InputError(f"{self.name} is a damaged or cut-off gzip file: {error}") from error

    @contextmanager
    def open_text(self) -> Iterator[io.TextIOWrapper]:
        """Bytes that are not UTF-8 become surrogates, so that the reader can say on which line they are."""
        with (
            self.open() as stream,
            io.TextIOWrapper(stream, "utf-8-sig", "surrogateescape", newline="") as text,
        ):
            yield text

    def path_for_polars(self, *, reads_gzip: bool = True) -> Path:
        """Polars opens only paths that are UTF-8, and only some of its readers unpack gzip."""
        if path_text(self.path) != str(self.path) or (self.is_gzip and not reads_gzip):
            with self.open() as stream:
                self._copy(stream)
            self.is_gzip = False
        return self.path

    def _copy(self, stream: IO[bytes]) -> None:
        folder = tempfile.mkdtemp(prefix="roofbench-")
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        self.path, self.is_copy = Path(folder, "input"), True
        with self.path.open("wb") as copy:
            shutil.copyfileobj(stream, copy)
