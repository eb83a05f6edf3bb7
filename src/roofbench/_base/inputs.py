"""A user's input as a file that can be read more than once, even if it came down a pipe."""

import gzip
import io
import os
import re
import shutil
import sys
import tempfile
import weakref
import zlib
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property, partial
from itertools import count
from pathlib import Path
from typing import IO, Any

from roofbench._base.errors import InputError
from roofbench._base.files import STANDARD_INPUT, StrPath, file_errors, path_text

GZIP_MAGIC = b"\x1f\x8b"
LONGEST_LINE, LARGEST_COPY = 16 << 20, 16 << 30
_HEAD_BYTES = _CHUNK_BYTES = 1 << 20
_PROBE_BYTES, _MOST_DESCRIPTORS = 1 << 16, 1 << 14
_copies_made = count()


def overlong_line(name: str) -> InputError:
    return InputError(f"{name} has a line of over {LONGEST_LINE >> 20} MiB, the limit")


def _chunks(stream: IO[bytes]) -> Iterator[bytes]:
    return iter(partial(stream.read, _CHUNK_BYTES), b"")


def _nameless_file() -> int:
    """Its descriptor is one that no recent copy has had, so a query that outlives a copy reads no other."""
    import fcntl
    import resource

    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    most = min(hard, _MOST_DESCRIPTORS) if hard > 0 else _MOST_DESCRIPTORS
    if resource.getrlimit(resource.RLIMIT_NOFILE)[0] < most:
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, hard))
    with tempfile.TemporaryFile() as file:
        return fcntl.fcntl(file, fcntl.F_DUPFD_CLOEXEC, most // 2 + next(_copies_made) % (most // 2))


class InputFile:
    """`name` is for messages. `path` may be that of a temporary copy, which lasts as long as this object."""

    def __init__(self, given: StrPath, standard_input_name: str = "standard input") -> None:
        self.given = given
        self.name = standard_input_name if given == STANDARD_INPUT else path_text(given)
        # Polars cannot take an absolute path for a URL.
        self.path, self.is_copy = Path(given).absolute(), False
        with file_errors("read", self.name):
            if given == STANDARD_INPUT:
                self._copy(_chunks(sys.stdin.buffer))
            elif not self.path.is_file():
                with self.path.open("rb") as stream:
                    if not (self.path.is_fifo() or stream.isatty() or not stream.peek(1)):
                        raise InputError(f"{self.name} is a device, not a file; give - for standard input")
                    self._copy(_chunks(stream))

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

    @property
    def is_whole_in_head(self) -> bool:
        return len(self.head) < _HEAD_BYTES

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

    def path_for_polars(self, *, has_lines: bool = True, reads_gzip: bool = False) -> Path:
        """Polars opens only paths that are UTF-8, and holds a gzip file, or any one line, whole in memory."""
        is_small_text = has_lines and self.is_whole_in_head and reads_gzip
        if path_text(self.path) != str(self.path) or (self.is_gzip and not is_small_text):
            with self.open() as stream:
                self.replace_content(self._short_lines(_chunks(stream)) if has_lines else _chunks(stream))
        elif has_lines and not self.is_whole_in_head:
            with self.open() as stream:
                if self._may_have_a_long_line(stream):
                    stream.seek(0)
                    deque(self._short_lines(_chunks(stream)), maxlen=0)
        return self.path

    def replace_content(self, chunks: Iterable[bytes]) -> None:
        """From now on the input is a temporary file with this content."""
        with file_errors("copy", self.name):
            self._copy(chunks)
        self.is_gzip = False
        self.forget_head()

    def _may_have_a_long_line(self, stream: IO[bytes]) -> bool:
        """Looks only at a few places, of which a line over the limit must cover one."""
        for start in range(0, self.path.stat().st_size - _PROBE_BYTES, LONGEST_LINE // 2):
            stream.seek(start)
            if not re.search(b"[\r\n]", stream.read(_PROBE_BYTES)):
                return True
        return False

    def _short_lines(self, chunks: Iterable[bytes]) -> Iterator[bytes]:
        length = 0
        for chunk in chunks:
            last = max(chunk.rfind(b"\n"), chunk.rfind(b"\r"))
            length = length + len(chunk) if last < 0 else len(chunk) - last
            if length > LONGEST_LINE:
                raise overlong_line(self.name)
            yield chunk

    def _copy(self, chunks: Iterable[bytes]) -> None:
        path = self._temporary_path()
        room = min(LARGEST_COPY, shutil.disk_usage(tempfile.gettempdir()).free // 2)
        with path.open("wb") as copy:
            for chunk in chunks:
                if not copy.tell() and len(chunk) == _CHUNK_BYTES == chunk.count(0):
                    raise InputError(f"{self.name} holds nothing but zero bytes")
                if copy.tell() + len(chunk) > room:
                    raise InputError(
                        f"{self.name} needs a temporary copy of over {room / 2**30:.3g} GiB; the limit is "
                        f"{LARGEST_COPY >> 30} GiB or half of TMPDIR's free space. Give it as a plain file"
                    )
                copy.write(chunk)
        self.path, self.is_copy = path, True

    def _temporary_path(self) -> Path:
        """On Linux the file has no name, so that no signal can leave it behind."""
        if (descriptors := Path("/proc/self").resolve() / "fd").is_dir():
            descriptor = _nameless_file()
            weakref.finalize(self, os.close, descriptor)
            return descriptors / str(descriptor)
        folder = tempfile.mkdtemp(prefix="roofbench-")
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        return Path(folder, "input")
