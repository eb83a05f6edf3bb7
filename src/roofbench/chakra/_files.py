"""Reads trace files by their content, and writes them by their suffix."""

import gzip
import io
import mmap
import os
import zlib
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from roofbench._base.errors import InputError
from roofbench._base.files import StrPath, atomic_output, file_errors
from roofbench._base.inputs import GZIP_MAGIC
from roofbench.chakra._identify import Content, identify
from roofbench.chakra._json_forms import reading, writing
from roofbench.chakra._json_forms.writing import JsonForm
from roofbench.chakra._records import (
    SAMPLE_BYTES,
    Records,
    TraceFormatError,
    check_start,
    index_records,
)

# Collected traces shrink about 20 times, and deflate can reach 1,032.
_MOST_EXPANSION, _ALWAYS_EXPANDED_MIB = 200, 256
_CHUNK_BYTES = 1 << 20
_FORMS: dict[str, JsonForm | None] = {".et": None, ".chakra": None, ".json": "array", ".jsonl": "lines"}


def looks_like_trace(head: bytes) -> bool:
    """Whether content that starts like this is meant as a trace. `read` may still refuse it, and say why."""
    start = head[:SAMPLE_BYTES]
    return reading.looks_like_trace(start) if reading.is_json(start) else identify(start) is not Content.OTHER


def read_records(path: StrPath, *, may_map: bool = False) -> Records:
    with file_errors("read", path), Path(path).open("rb") as file:
        start = file.read(SAMPLE_BYTES)
        is_compressed = start.startswith(GZIP_MAGIC)
        if not is_compressed:
            _check_start(start)
        content = _map_or_read(file, start) if may_map else _read_rest(file, start)
    if is_compressed:
        content = _expand(content)
    if reading.is_json(content[:SAMPLE_BYTES].tobytes()):
        return index_records(reading.to_binary(content.data))
    return index_records(content)


def _check_start(start: bytes) -> None:
    if not reading.is_json(start):
        check_start(start)


def _map_or_read(file: io.BufferedReader, start: bytes) -> NDArray[np.uint8]:
    with suppress(OSError, ValueError):  # A pipe cannot be mapped.
        return np.frombuffer(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ), np.uint8)
    return _read_rest(file, start)


def _read_rest(file: io.BufferedReader, start: bytes) -> NDArray[np.uint8]:
    # NumPy asks for huge pages, which avoids most of the page faults that reading into bytes would take.
    content = np.empty(max(os.fstat(file.fileno()).st_size, len(start)), np.uint8)
    content.data[: len(start)] = start
    size = len(start) + file.readinto(content.data[len(start) :])
    rest = file.read()  # A pipe has no size.
    return np.concatenate([content[:size], np.frombuffer(rest, np.uint8)]) if rest else content[:size]


def _expand(compressed: NDArray[np.uint8]) -> NDArray[np.uint8]:
    limit = max(_MOST_EXPANSION * len(compressed), _ALWAYS_EXPANDED_MIB << 20)
    content = bytearray()
    try:
        with gzip.GzipFile(fileobj=io.BytesIO(compressed.data)) as stream:
            content += stream.read(SAMPLE_BYTES)
            _check_start(bytes(content))
            while len(content) <= limit and (chunk := stream.read1(_CHUNK_BYTES)):
                content += chunk
    except EOFError:
        size = len(compressed)
        raise TraceFormatError(f"the trace is cut off: its gzip stream stops at byte {size}") from None
    except (gzip.BadGzipFile, zlib.error) as error:
        raise TraceFormatError(f"the gzip stream is damaged: {error}") from None
    if len(content) > limit:
        raise TraceFormatError(
            f"it expands more than {_MOST_EXPANSION} times and past {_ALWAYS_EXPANDED_MIB} MiB, which is the "
            "limit for gzip. If you trust it, unpack it with gunzip first"
        )
    return np.frombuffer(content, np.uint8)


def output_form(path: StrPath, form: JsonForm | None) -> JsonForm | None:
    """Returns the form of JSON to write under this name, or None for binary."""
    suffix = Path(Path(path).name.lower().removesuffix(".gz")).suffix
    if suffix not in _FORMS:
        raise InputError(
            f"cannot tell the format of {os.fspath(path)}: end its name with .et, .json or .jsonl, "
            "and then .gz to compress it"
        )
    if form is not None and suffix != ".json" and form != _FORMS[suffix]:
        raise InputError(f"the form {form!r} needs a name that ends with .json, not {os.fspath(path)}")
    return form or _FORMS[suffix]


def write_records(records: Records, path: StrPath, form: JsonForm | None) -> None:
    form = output_form(path, form)
    chunks: Iterable[bytes | memoryview] = writing.chunks(records, form) if form else [records.data.data]
    with atomic_output(path) as scratch, scratch.open("wb") as file:
        if Path(path).suffix.lower() == ".gz":
            # The gzip header gets no name and no time, so that equal traces give equal files.
            with gzip.GzipFile("", "wb", compresslevel=6, fileobj=file, mtime=0) as stream:
                stream.writelines(chunks)
        else:
            file.writelines(chunks)
