"""Converts a binary trace to JSON, a record at a time."""

from collections.abc import Iterator
from itertools import chain
from typing import Literal, get_args

import msgspec

from roofbench._base.errors import InputError, warn_caller
from roofbench.chakra import _schema
from roofbench.chakra._records import Records, messages

JsonForm = Literal["array", "lines", "jsonizer", "node"]


def chunks(records: Records, form: JsonForm) -> Iterator[bytes]:
    from google.protobuf.json_format import MessageToDict, MessageToJson

    count = len(records.offsets) - 1
    if form not in get_args(JsonForm):
        raise InputError(f"the JSON forms are {', '.join(get_args(JsonForm))}, not {form!r}")
    if form == "node" and count != 1:
        raise InputError(f"the form 'node' holds exactly one node, and the trace has {count}")
    header = [] if form == "node" else [_schema.GlobalMetadata.FromString(records.message(-1))]
    losses = 0
    for index, message in enumerate(chain(header, map(_schema.Node.FromString, messages(records)))):
        size = message.ByteSize()
        message.DiscardUnknownFields()
        losses += message.ByteSize() < size
        if form == "jsonizer":
            yield MessageToJson(message).encode()
            continue
        line = msgspec.json.encode(MessageToDict(message))
        if form == "array":
            yield (b",\n  " if index else b"[\n  ") + msgspec.json.format(line).replace(b"\n", b"\n  ")
        else:
            yield (line if form == "lines" else msgspec.json.format(line)) + b"\n"
    if losses:
        text = f"JSON leaves out the unknown fields in {losses} of the trace's records; binary keeps them"
        warn_caller(text)
    if form == "array":
        yield b"\n]\n"
