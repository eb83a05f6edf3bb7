"""The parts of protobuf's wire format that Python needs: length prefixes, and a node's field numbers."""

from collections.abc import Iterator

VARINT, DELIMITED = 0, 2
_LONGEST_LENGTH = 5
ID, NAME, TYPE, CTRL_DEPS, DATA_DEPS, START, DURATION, INPUTS, OUTPUTS, ATTRIBUTE = range(1, 11)


def framed(message: bytes) -> bytes:
    """Prefixes a message with its length, which makes it a record."""
    length, prefix = len(message), bytearray()
    while length >= 0x80:
        prefix.append(length & 0x7F | 0x80)
        length >>= 7
    prefix.append(length)
    return bytes(prefix) + message


def read_length(data: bytes | memoryview, offset: int) -> tuple[int, int] | None:
    """Returns the length at `offset` and where its message starts, or None if it is cut off or too long."""
    length = 0
    for position, byte in enumerate(data[offset : offset + _LONGEST_LENGTH]):
        length |= (byte & 0x7F) << 7 * position
        if byte < 0x80:
            return length, offset + position + 1
    return None


def leading_records(start: bytes) -> Iterator[tuple[bytes, bool]]:
    """Yields the messages in the first bytes of a trace, and whether each is complete."""
    offset = 0
    while found := read_length(start, offset):
        length, first = found
        offset = first + length
        yield start[first:offset], offset <= len(start)
