"""Converts JSON to a binary trace."""

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

from roofbench._native import core
from roofbench.chakra import _schema, _wire
from roofbench.chakra._identify import Content, identify
from roofbench.chakra._json_forms import flat
from roofbench.chakra._json_forms.objects import decode_text, line_at, objects
from roofbench.chakra._records import DEFAULT_HEADER, EARLY_SCHEMA, RECORD_LIMIT, TraceFormatError

# Keys are compared in lower case and without underscores, as protobuf takes two spellings.
_HEADER_KEYS = {"version", "attr"}
_NODE_KEYS = {"id", "name", "type", "ctrldeps", "datadeps", "starttimemicros", "durationmicros"}
_NODE_KEYS |= {"inputs", "outputs", "attr"}
_EARLY_KEYS = {"nodetype", "parent", "attribute", "simulatedruntime", "inputshapes"}
# This recognises a trace whose first object is longer than the sample.
_TRACE_PATTERN = re.compile(
    r'"attr"\s*:\s*\[\s*\{\s*"name"|"(workload_graph|traceEvents|nodes)"\s*:\s*\[|"type"\s*:\s*"[A-Z_]+_NODE"'
)
_LONGEST_REASON = 300


def is_json(start: bytes) -> bool:
    """A brace alone proves nothing: a binary header of 123 bytes starts with one too."""
    return decode_text(start, "replace").lstrip().startswith(("{", "[")) and identify(start) is Content.OTHER


def looks_like_trace(start: bytes) -> bool:
    """Whether JSON that starts like this is meant as a trace, and not as a table or a model."""
    text = decode_text(start, "replace")
    with suppress(TraceFormatError):
        for item, _ in islice(objects(text), 2):
            if keys := _keys(item):
                is_node = keys <= _NODE_KEYS or ("id" in keys and bool(keys & _EARLY_KEYS - {"parent"}))
                return is_node or keys <= _HEADER_KEYS or bool(flat.node_list(item) or _profile_kind(item))
    return _TRACE_PATTERN.search(text) is not None


def to_binary(content: memoryview) -> bytearray:
    from google.protobuf.json_format import ParseDict, ParseError

    text = decode_text(content)
    records = bytearray()
    follows_empty_node = False
    for item, is_header, position, label in _messages(text):
        try:
            if is_header and records:
                raise ValueError("a second header: were two traces joined? Each rank needs its own file")
            message = ParseDict(item, _schema.GlobalMetadata() if is_header else _schema.Node())
            encoded = message.SerializeToString()
            if len(_keys(item)) < len(item):
                raise ValueError("a field is given twice, in its two spellings")
            if len(encoded) > core.LARGEST_TRACE_RECORD:
                raise ValueError(f"the record is larger than the limit of {RECORD_LIMIT}")
            if follows_empty_node and not encoded:
                raise ValueError("a second empty node in a row")
        except (ParseError, ValueError, TypeError, OverflowError) as error:
            reason = _reason(item, error, is_first=not (records or label))
            raise TraceFormatError(f"{label or f'line {line_at(text, position)}'}: {reason}") from None
        if not records and not is_header:
            records += DEFAULT_HEADER
        records += _wire.framed(encoded)
        follows_empty_node = not (encoded or is_header)
    if not records:
        raise TraceFormatError("the JSON array is empty: it has neither a header nor a node")
    return records


def _messages(text: str) -> Iterator[tuple[dict[str, Any], bool, int, str]]:
    """Yields each message as protobuf's JSON, whether it is a header, its position, and a label or ""."""
    for index, (item, position) in enumerate(objects(text)):
        key = flat.node_list(item)
        if key is None:
            is_header = item.keys() <= _HEADER_KEYS and (index == 0 or "version" in item)
            yield item, is_header, position, ""
            continue
        label = "the document"
        try:
            yield flat.header(item, key), True, position, label
            for number, node in enumerate(item[key]):
                label = f"{key}[{number}]"
                yield flat.node(node), False, position, label
        except ValueError as error:
            raise TraceFormatError(f"{label}: {error}") from None


def _keys(item: dict[str, Any]) -> set[str]:
    return {key.lower().replace("_", "") for key in item}


def _profile_kind(item: dict[str, Any]) -> str | None:
    if "traceEvents" in item:
        return "a profiler's device trace (Kineto)"
    return "a PyTorch host trace" if {"schema", "nodes"} <= item.keys() else None


def _reason(item: dict[str, Any], error: Exception, *, is_first: bool) -> str:
    if kind := _profile_kind(item):
        direct = ", or give it to `roofbench classify` as it is" * ("traceEvents" in item)
        cure = f"run chakra_trace_link and chakra_converter on it{direct}"
        return f"this is {kind}, not yet a Chakra trace: {cure}"
    if "id" in item and _keys(item) & _EARLY_KEYS:
        return f"the node follows {EARLY_SCHEMA}"
    if is_first and not _keys(item) & (_NODE_KEYS | _HEADER_KEYS):
        return "not a Chakra trace: the first JSON object has no key of a header or a node"
    # Protobuf repeats the path at each level, and quotes the file's text as it is.
    reason = re.sub(r"Failed to parse \w+ field: (?=Failed|Message)", "", str(error).partition("\n")[0])
    reason = reason.replace("ChakraProtoMsg.", "").rstrip(".")[:_LONGEST_REASON]
    return reason if reason.isprintable() else ascii(reason)
