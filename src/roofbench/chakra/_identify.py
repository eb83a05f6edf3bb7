"""Tells from a file's first bytes what kind of trace it is. The format has no magic number."""

import re
from enum import Enum, auto
from itertools import islice
from typing import Any

from roofbench._native import core
from roofbench.chakra import _wire
from roofbench.chakra._wire import DELIMITED, VARINT

_Fields = list[tuple[int, int, Any]]

_RECORDS_EXAMINED = 16
_EARLY_ATTRIBUTE, _LAST_EARLY_FIELD = 11, 20
# Every binary trace has a control byte, if only as a tag or a short length, and no text does.
_CONTROL_BYTE = re.compile(rb"[\x00-\x08\x0e-\x1f]")
_VERSION_TAG = b"\x0a"
_FIRST_TAGS = (b"", b"\x08", _VERSION_TAG, b"\x12", b"\x18")


class Content(Enum):
    TRACE = auto()
    NO_HEADER = auto()
    EARLY_SCHEMA = auto()
    # Schema 0.0.1 had no header either, and its simplest nodes are also valid today.
    NO_HEADER_OR_EARLY = auto()
    OTHER = auto()


def identify(start: bytes) -> Content:
    """Tells what a binary file holds, given its first kilobytes."""
    records = list(islice(_wire.leading_records(start), _RECORDS_EXAMINED))
    if not records or not _CONTROL_BYTE.search(start):
        return Content.OTHER
    first, is_whole = records[0]
    fields, left = core.message_fields(first)
    if first[:1] not in _FIRST_TAGS or (left and is_whole):
        return Content.OTHER
    nodes = [core.message_fields(message)[0] for message, _ in records]
    if _is_header(first, fields):
        if not first and any(message[:1] not in _FIRST_TAGS for message, _ in records[1:2]):
            return Content.OTHER
        return Content.EARLY_SCHEMA if any(map(_has_early_attribute, nodes[1:])) else Content.TRACE
    for node in nodes:
        if _is_early(node):
            return Content.EARLY_SCHEMA
        if _is_current(node):
            return Content.NO_HEADER
    return Content.NO_HEADER_OR_EARLY


def _is_header(message: bytes, fields: _Fields) -> bool:
    if message.startswith(_VERSION_TAG):
        return True
    # Field 2 is an attribute in a header, and the name in a node, which has no field 1 if its id is 0.
    return message[:1] in (b"", b"\x12") and all(
        _is_attribute(value) if (number, wire_type) == (2, DELIMITED) else number > _wire.ATTRIBUTE
        for number, wire_type, value in fields
    )


def _is_attribute(message: bytes) -> bool:
    """A node's name may parse as an attribute by chance, but a name is printable."""
    is_printable = message.isascii() and message.decode().isprintable()
    return not message or not (is_printable or core.message_fields(message)[1])


def _has_early_attribute(node: _Fields) -> bool:
    """In the early schemas an attribute was field 11, and held a name followed by a type."""
    return any(
        [field[:2] for field in core.message_fields(value)[0][:2]] == [(1, DELIMITED), (2, VARINT)]
        for number, wire_type, value in node
        if (number, wire_type) == (_EARLY_ATTRIBUTE, DELIMITED)
    )


def _is_early(node: _Fields) -> bool:
    def is_early(number: int, wire_type: int, value: Any) -> bool:
        if wire_type == DELIMITED:
            return number in (_wire.START, _wire.DURATION, _EARLY_ATTRIBUTE)
        # Today a zero is left out, and dependencies are packed.
        is_number_today = number in (_wire.ID, _wire.TYPE, _wire.START, _wire.DURATION) and value != 0
        return number <= _LAST_EARLY_FIELD and not is_number_today

    return any(is_early(*field) for field in node)


def _is_current(node: _Fields) -> bool:
    has_id = bool(node) and node[0][0] == _wire.ID
    return not has_id or any(number != _wire.NAME and wire == DELIMITED for number, wire, _ in node)
