"""Opening a user's file, whatever its name, by what it holds."""

from __future__ import annotations

import gzip
import io
import re
import shutil
import sys
import tempfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

from roofbench._base.errors import InputError
from roofbench._base.files import StrPath, file_errors, path_text
from roofbench._readers.nsight import is_nsight, nsight_source
from roofbench._readers.source import Source
from roofbench._readers.tables import delimited
from roofbench._readers.tables.json_rows import read_whole, scan_regular_lines
from roofbench._roofline.model import RooflineModel
from roofbench.chakra._files import looks_like_trace

if TYPE_CHECKING:
    import polars as pl

STANDARD_INPUT = "-"

_HEAD_BYTES = 1 << 20
_GZIP, _PARQUET = b"\x1f\x8b", b"PAR1"
_UNREADABLE = {
    b"PK\x03\x04": "a workbook or a zip archive; save the table as CSV",
    b"\xd0\xcf\x11\xe0": "a workbook; save the table as CSV",
    b"\xff\xfe": "UTF-16; save it as UTF-8",
    b"\xfe\xff": "UTF-16; save it as UTF-8",
}


def file_source(
    path: StrPath, model: RooflineModel | None, precision: str | None, chosen_names: Sequence[str]
) -> Source:
    """`chosen_names` are columns that the user has named, and help to find the header."""
    is_standard_input = isinstance(path, str) and path == STANDARD_INPUT
    name = "standard input" if is_standard_input else path_text(path)
    # An absolute path, which Polars cannot take for a URL.
    file, scratch = Path(path).absolute(), None
    with _read_errors(name):
        # A table is read more than once, which a pipe does not allow.
        if is_standard_input:
            file, scratch = _copy(sys.stdin.buffer)
        elif file.is_fifo():
            with file.open("rb") as stream:
                file, scratch = _copy(stream)
        elif file.is_char_device() or file.is_block_device():
            raise InputError(f"{name} is a device, not a file; give - for standard input")
        elif not file.exists() and file.with_name(f"{file.name}.0.et").exists():
            raise InputError(
                f"{name} is the prefix of a workload; name the ranks' files, such as {name}.0.et"
            )
        if looks_like_trace(file):
            from roofbench._readers.traces import trace_source  # The cost rules are slow to load.

            return trace_source(file if scratch else path, name, model, precision)
        with _open(file) as stream:
            head = stream.read(_HEAD_BYTES)
        text = head.decode("utf-8-sig", "replace")
        is_export = is_nsight(text)
        # Polars opens only paths that are UTF-8.
        has_odd_name = path_text(file) != str(file)
        if has_odd_name or (_is_gzip(file) and (is_export or head.startswith(_PARQUET))):
            with _open(file) as stream:
                file, scratch = _copy(stream)
        if is_export:
            return nsight_source(file, name, model)
        try:
            source = _read(file, name, head, text, chosen_names)
        except polars_errors() as error:
            raise table_error(name, error) from error
    return replace(source, is_users_table=True, scratch=scratch, parquet=None if scratch else source.parquet)


def scan_parquet(file: Path) -> pl.LazyFrame:
    import polars as pl

    return pl.scan_parquet(file, glob=False, hive_partitioning=False)


def _read(file: Path, name: str, head: bytes, text: str, chosen_names: Sequence[str]) -> Source:
    if head.startswith(_PARQUET):
        frame = scan_parquet(file)
        frame.collect_schema()
        return Source(name, frame, parquet=file)
    for magic, what in _UNREADABLE.items():
        if head.startswith(magic):
            raise InputError(f"{name} is {what}")
    if "\0" in text.partition("\n")[0]:
        raise InputError(f"{name} is neither UTF-8 text nor Parquet, nor either of them in gzip")
    if re.match(r'((#|//|```).*\n|\s)*(\[\s*)?\{\s*"', text):
        return Source(name, _json_table(file, name, text))
    form = delimited.inspect(file, name, text, chosen_names)
    return Source(name, form.scan(), text=form)


def polars_errors() -> tuple[type[BaseException], ...]:
    from polars.exceptions import PanicException, PolarsError

    return PolarsError, PanicException


def table_error(name: str, error: BaseException) -> InputError:
    # The first paragraph gives the cause; the rest advises on Polars' own options.
    cause = " ".join(str(error).split("\n\n")[0].split())
    return InputError(f"cannot read {name}: {cause:.300}")


@contextmanager
def table_errors(sources: Sequence[Source]) -> Iterator[None]:
    """Reports what Polars finds wrong under the name of the table, and with the line where possible."""
    failures: tuple[type[BaseException], ...] = (*polars_errors(), OSError)
    try:
        yield
    except failures as error:
        if isinstance(error, OSError) and type(error) is not OSError:
            raise
        for source in sources:
            if source.text:
                with _read_errors(source.name), _open_text(source.text.path) as stream:
                    fault = source.text.find_fault(stream)
                if fault:
                    raise InputError(f"{source.name}: {fault}") from error
        raise table_error(" or ".join(source.name for source in sources), error) from error


@contextmanager
def _read_errors(name: str) -> Iterator[None]:
    with file_errors("read", name):
        try:
            yield
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise InputError(f"{name} is a damaged or cut-off gzip file: {error}") from error


def _is_gzip(file: Path) -> bool:
    with file.open("rb") as stream:
        return stream.read(len(_GZIP)) == _GZIP


def _open(file: Path) -> Any:
    return gzip.open(file) if _is_gzip(file) else file.open("rb")


def _open_text(file: Path) -> io.TextIOWrapper:
    return io.TextIOWrapper(_open(file), "utf-8-sig", "surrogateescape", newline="")


def _copy(stream: IO[bytes]) -> tuple[Path, object]:
    """The copy lasts as long as the second result."""
    folder = tempfile.TemporaryDirectory(prefix="roofbench-")
    path = Path(folder.name, "table")
    with path.open("wb") as copy:
        shutil.copyfileobj(stream, copy)
    return path, _Scratch(folder)


class _Scratch:
    def __init__(self, folder: tempfile.TemporaryDirectory[str]) -> None:
        self._folder = folder

    def __del__(self) -> None:
        self._folder.cleanup()

    def __reduce__(self) -> tuple[type, tuple[()]]:
        """A pickled result must not remove the file of the one that it came from."""
        return object, ()


def _json_table(file: Path, name: str, text: str) -> pl.LazyFrame:
    first, *others = text.strip().split("\n", 1)
    if others and first.rstrip().endswith("}"):
        with suppress(*polars_errors()):
            return scan_regular_lines(file)
    with _open_text(file) as stream:
        return read_whole(stream, name).lazy()
