"""A profile's operators, launches and device work as arrays. Of its metadata, only devices and
rank are kept."""

import codecs
import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from enum import IntEnum
from typing import IO, Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from roofbench._base.errors import InputError
from roofbench._base.inputs import LARGEST_COPY
from roofbench._native.core import EventScanner

_CHUNK_BYTES, _LARGEST_VALUE, _MOST_KEPT_BYTES = 1 << 20, 64 << 20, 2 << 30

Indices = NDArray[np.int64]
Mask = NDArray[np.bool_]


class Kind(IntEnum):
    OPERATOR = 0
    LAUNCH = 1
    KERNEL = 2
    COPY = 3


class Gpu(msgspec.Struct, frozen=True):
    id: int = 0
    name: str = ""
    memory_bytes: int = msgspec.field(default=0, name="totalGlobalMem")


class _Job(msgspec.Struct):
    rank: int | None = None


def decoded(text: bytes) -> Any:
    """Kineto does not escape what it writes, so what is no JSON stands for itself."""
    try:
        return json.loads(text.decode(errors="replace"), strict=False)
    except (ValueError, RecursionError):
        return text.decode(errors="replace").strip('"')


@dataclass(frozen=True)
class Events:
    """The arrays have the fields of csrc/kineto/events.h."""

    host: NDArray[Any]
    """Operators and launches."""
    device: NDArray[Any]
    """Kernels and copies."""
    gpus: list[Gpu]
    rank: int | None
    parts: Callable[[int], list[bytes]]
    """The JSON of a numbered text."""

    def text(self, number: int) -> str:
        return str(decoded(self.parts(number)[0])).encode(errors="replace").decode()

    def where(self, numbers: NDArray[Any], test: Callable[[str], object]) -> Mask:
        """Marks the numbers whose text passes a test."""
        passes = np.bincount(numbers).astype(bool)
        for number in np.flatnonzero(passes).tolist():
            passes[number] = bool(test(self.text(number)))
        return np.asarray(passes[numbers])


def _scan(stream: IO[bytes], name: str) -> EventScanner:
    scanner, rest, position = EventScanner(), b"", 0
    # An unfinished value is scanned again, so reading as much again keeps the work linear.
    while chunk := stream.read(max(_CHUNK_BYTES, len(rest))):
        text = rest + chunk if position else (rest + chunk).removeprefix(codecs.BOM_UTF8)
        try:
            used = scanner.feed(text)
        except ValueError as error:
            fault, place = error.args
            raise InputError(
                f"{name} is a damaged profile: near byte {position + place:,}, {fault}"
            ) from None
        rest, position = text[used:], position + used
        if len(rest) > _LARGEST_VALUE:
            raise InputError(f"{name} has an event or a key of over {_LARGEST_VALUE >> 20} MiB, the limit")
        if position > LARGEST_COPY or scanner.kept_bytes > _MOST_KEPT_BYTES:
            raise InputError(
                f"{name} is over the limit of {LARGEST_COPY >> 30} GiB of JSON, or of "
                f"{_MOST_KEPT_BYTES >> 30} GiB for its operators and kernels; profile fewer steps"
            )
    if not scanner.is_done or rest:
        raise InputError(f"{name} is a profile that was cut off or damaged after byte {position:,}")
    return scanner


def read_events(stream: IO[bytes], name: str) -> Events:
    scanner = _scan(stream, name)
    gpus, job = list[Gpu](), _Job()
    for key, value, *_ in scanner.members():
        with suppress(msgspec.DecodeError, UnicodeError, RecursionError):  # A profile is whole without them.
            if key == b'"deviceProperties"':
                gpus = msgspec.json.decode(value, type=list[Gpu], strict=False)
            else:
                job = msgspec.json.decode(value, type=_Job, strict=False)
    events = scanner.take_events()
    # An event that had not ended when the profile did has a negative duration.
    events["duration"].clip(0, out=events["duration"])
    is_on_host = events["kind"] <= Kind.LAUNCH
    rank = job.rank if job.rank is not None and 0 <= job.rank < 2**31 else None
    return Events(events.compress(is_on_host), events.compress(~is_on_host), gpus, rank, scanner.text)
