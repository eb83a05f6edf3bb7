"""The table of readers. A new format is a module with `recognise` and `read`, and a line here."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import Any

from roofbench._base.errors import InputError
from roofbench._base.files import STANDARD_INPUT
from roofbench._base.forks import require_polars_threads
from roofbench._base.inputs import InputFile
from roofbench._base.streaming import POLARS_ERRORS, error_cause
from roofbench._blocks.results import BlockTiming
from roofbench._calls.results import CallTiming
from roofbench._programs.results import Profile
from roofbench._readers import likwid, nsight, profiles, pytorch, rocprof, timings, traces, unsupported
from roofbench._readers.source import Request, Source
from roofbench._readers.tables import delimited, frames, json_rows, parquet, workbooks

Reader = tuple[Callable[[Any], bool], Callable[[Any, Request], Source]]

_SMALL_FILE_BYTES = 1 << 16

# The first that recognises an input reads it. Files are recognised by their content, never by their name.
FILE_READERS: list[Reader] = [
    (parquet.recognise, parquet.read),
    (pytorch.recognise, pytorch.read),
    (traces.recognise, traces.read),
    (nsight.recognise, nsight.read),
    (likwid.recognise, likwid.read),
    (workbooks.recognise, workbooks.read),
    (unsupported.recognise, unsupported.read),
    (rocprof.recognise, rocprof.read),
    (json_rows.recognise, json_rows.read),
    (delimited.recognise, delimited.read),
]
OBJECT_READERS: list[Reader] = [
    (frames.recognise, frames.read),
    (pytorch.is_live, pytorch.read_live),
    (timings.are_blocks, timings.read_blocks),
    (timings.are_calls, timings.read_calls),
]


def open_sources(items: Sequence[object], request: Request) -> list[Source]:
    """A source for each file and frame, and one for each run of timed blocks or calls."""
    if not items:
        raise InputError("the list of tables is empty")
    if sum(isinstance(item, str) and item == STANDARD_INPUT for item in items) > 1:
        raise InputError("standard input can be read only once")
    sources = []
    for kind, run in groupby(_with_folders_opened(items), type):
        for item in [list(run)] if issubclass(kind, BlockTiming | CallTiming) else run:
            if isinstance(item, Profile):
                sources += profiles.read_profile(item, request)
            else:
                with table_errors([source := open_source(item, request)]):
                    sources += _as_our_results(source, request)
    return sources


def _with_folders_opened(items: Sequence[object]) -> Iterator[object]:
    for item in items:
        if isinstance(item, str | os.PathLike) and (ranks := pytorch.ranks_in(item)):
            yield from ranks
        else:
            yield item


def _as_our_results(source: Source, request: Request) -> list[Source]:
    """A table that we saved is placed as its command placed it."""
    names = source.frame.collect_schema().names()
    if source.is_users_table and not request.column_names and profiles.is_profile(names):
        return profiles.read_saved(source, request)
    return [timings.as_timed_blocks(source, request)]


def open_source(item: object, request: Request) -> Source:
    require_polars_threads()
    if isinstance(item, str | os.PathLike):
        return _open_file(item, request)
    for recognise, read in OBJECT_READERS:
        if recognise(item):
            return read(item, request)
    raise InputError(
        "expected a path, a pandas or Polars frame, a timed block or call, a profile, or a list of them, "
        f"not a {type(item).__name__}"
    )


def _open_file(path: str | os.PathLike[str], request: Request) -> Source:
    if not os.path.lexists(path) and os.path.exists(first := f"{os.fspath(path)}.0.et"):  # noqa: PTH110
        raise InputError(f"{Path(path)} is the prefix of a workload; name the ranks' files, such as {first}")
    if os.path.isfile(counters := os.path.join(path, rocprof.COUNTERS_FILE)):  # noqa: PTH113, PTH118
        path = counters
    file = InputFile(path)
    read = next(read for recognise, read in FILE_READERS if recognise(file))
    try:
        return replace(read(file, request), file=file, is_small=len(file.head) < _SMALL_FILE_BYTES)
    except POLARS_ERRORS as error:
        raise InputError(f"cannot read {file.name}: {error_cause(error):.300}") from error
    finally:
        file.forget_head()


@contextmanager
def table_errors(sources: Sequence[Source]) -> Iterator[None]:
    """Reports what Polars finds wrong under the name of the table, and with the line where possible."""
    try:
        yield
    except (*POLARS_ERRORS, OSError) as error:
        # Polars raises plain OSError for a damaged file. Any subclass is the system's or ours.
        if isinstance(error, OSError) and type(error) is not OSError:
            raise
        for source in sources:
            if source.text and source.file and (fault := source.text.find_fault(source.file)):
                raise InputError(f"{source.name}: {fault}") from error
        names = " or ".join(source.name for source in sources)
        raise InputError(f"cannot read {names}: {error_cause(error):.300}") from error
