"""Checks and indexes the bytes of a binary trace."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from roofbench._base.errors import InputError
from roofbench._native import core
from roofbench.chakra import _wire
from roofbench.chakra._identify import Content, identify
from roofbench.chakra._kinds import KIND_NUMBERS

SAMPLE_BYTES = 8192
DEFAULT_HEADER = _wire.framed(b"\x0a" + _wire.framed(b"1.0.0"))
RECORD_LIMIT = f"{core.LARGEST_TRACE_RECORD >> 20} MiB"
EARLY_SCHEMA = (
    "an early schema (0.0.1 to 0.0.3), which today's simulator cannot read either. Generate or convert the "
    "trace again with current tools"
)

_NODES_AT_ONCE = 1024
_BYTES_SHOWN = 12
_BYTES = KIND_NUMBERS["bytes"]
# These repeat rb_trace_fault in csrc/chakra/records.h.
_CUT_OFF, _TOO_LARGE, _ZEROS, _MALFORMED, _NOT_UTF8, _SECOND_HEADER = range(1, 7)
_REFUSALS = {
    Content.NO_HEADER: "the header is missing: the record at byte 0 is a node, which the simulator would "
    "lose. Write a GlobalMetadata record first",
    Content.EARLY_SCHEMA: f"the records from byte 0 on follow {EARLY_SCHEMA}",
    Content.NO_HEADER_OR_EARLY: "the record at byte 0 is a node: either the header is missing, or the trace "
    "follows the early schema 0.0.1, which had none",
}


class TraceFormatError(InputError):
    """A trace is damaged, or is in a form that cannot be read.

    `offset` is the byte at which the bad record starts in a binary trace (after decompression), or else None.
    """

    def __init__(self, message: str, offset: int | None = None) -> None:
        super().__init__(message)
        self.offset = offset


class Records(NamedTuple):
    """`data` is the file's content, which protobuf can parse. Node i's record, length included, is
    `data[offsets[i]:offsets[i + 1]]`, and the header's is what comes before. Both arrays are read-only."""

    data: NDArray[np.uint8]
    offsets: NDArray[np.int64]

    def message(self, node: int) -> bytes:
        """Returns the bytes of a node, or with -1 of the header, without the length prefix."""
        record = self.data[self.offsets[node] if node >= 0 else 0 : self.offsets[node + 1]].tobytes()
        return record[(_wire.read_length(record, 0) or (0, 0))[1] :]


def messages(records: Records) -> Iterator[bytes]:
    """Yields the bytes of each node, without the length prefix."""
    for first in range(0, len(records.offsets) - 1, _NODES_AT_ONCE):
        offsets = records.offsets[first : first + _NODES_AT_ONCE + 1][:-1].view(np.uint64)
        yield from core.unpack_texts(records.data, np.full(len(offsets), _BYTES, np.uint8), offsets)


def read_only(data: NDArray[np.uint8], offsets: NDArray[np.int64]) -> Records:
    data.flags.writeable = offsets.flags.writeable = False
    return Records(data, offsets)


def check_start(start: bytes) -> None:
    """Refuses a file whose first SAMPLE_BYTES are not those of a trace of today's schema."""
    if not start:
        raise TraceFormatError("the file is empty: not even a header stands at byte 0", 0)
    content = identify(start)
    if content is Content.OTHER:
        shown = repr(start[:_BYTES_SHOWN]).removeprefix("b")
        raise TraceFormatError(
            f"not a Chakra trace: it starts with {shown}, and neither with a record nor with JSON's {{ or [",
            0,
        )
    if content in _REFUSALS:
        raise TraceFormatError(_REFUSALS[content], 0)


def index_records(content: Any, *, is_trusted: bool = False) -> Records:
    """Checks a buffer of records, header first. It is not copied, so it must not change afterwards.

    `is_trusted` checks only the lengths. Use it for records that roofbench or protobuf has just encoded.
    """
    data = np.frombuffer(content, np.uint8)
    offsets, fault, record, offset = core.frame_trace(data, not is_trusted)
    if offsets is None:
        raise TraceFormatError(_describe(data.data, fault, record, offset), offset)
    return read_only(data, offsets)


def _describe(data: memoryview, fault: int, record: int, offset: int) -> str:
    where = f"record {record + 1}, at byte {offset}," if record else "the header, at byte 0,"
    length, start = _wire.read_length(data, offset) or (None, 0)
    if fault == _CUT_OFF:
        present = (
            "stops within its length" if length is None else f"has {len(data) - start} of its {length} bytes"
        )
        return f"the trace is cut off: {where} {present}"
    return {
        _TOO_LARGE: f"{where} claims {length} bytes, and the limit is {RECORD_LIMIT}",
        _ZEROS: f"{where} starts a run of zero bytes: the file is padded, or was never written in full",
        _MALFORMED: f"the trace is damaged: {where} is not a valid protobuf message",
        _NOT_UTF8: f"the trace is damaged: {where} holds a string that is not UTF-8",
        _SECOND_HEADER: f"{where} is a second header: were two traces joined? Each rank needs its own file",
    }[fault]
