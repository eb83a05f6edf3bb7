"""Writes and rewrites many nodes at once, in C.

The keys of _FIELDS are the keywords that set a node's fields. A value is one for all nodes, or an array or
list with one for each; masked nodes are left as they were. A value that its kind cannot hold raises
InputError: nothing wraps, and only a `float` is rounded. Dependencies are (offsets, ids), as
`Trace.dependencies` gives them. An attribute is (kind, value), with a kind from KIND_NUMBERS. A list kind
takes one flat list for all nodes, a list for each, or a two-dimensional array.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from roofbench._base.errors import InputError
from roofbench._native import core
from roofbench.chakra import _wire
from roofbench.chakra._columns import node_positions
from roofbench.chakra._edits import Edit, make_edit
from roofbench.chakra._records import RECORD_LIMIT, Records, index_records, read_only
from roofbench.chakra._trace import Trace, header_record, records_of

Attributes = dict[str, tuple[str, Any] | None]

# The C code wants edits in the order of the fields' numbers. Dependencies have no kind.
_FIELDS = {
    "ids": (_wire.ID, "uint64"),
    "names": (_wire.NAME, "string"),
    "types": (_wire.TYPE, "int32"),
    "ctrl_deps": (_wire.CTRL_DEPS, None),
    "data_deps": (_wire.DATA_DEPS, None),
    "start_time_micros": (_wire.START, "uint64"),
    "duration_micros": (_wire.DURATION, "uint64"),
}
_MOST_ATTRIBUTES = core.MOST_TRACE_EDITS - _wire.DURATION
_NODES_IN_A_PIECE = 1 << 16


def encode_nodes(ids: ArrayLike, *, attributes: Attributes | None = None, **fields: Any) -> NDArray[np.uint8]:
    """Encodes `len(ids)` new nodes for `join_records`, as protobuf would. Attributes keep their order."""
    if np.ndim(ids) != 1:
        raise InputError("ids must be a list or a one-dimensional array")
    count = np.size(ids)
    return _write(None, None, count, b"", _edits(count, fields | {"ids": ids}, attributes)).data


def join_records(parts: list[Any], header: Any = None) -> Trace:
    """Joins buffers from `encode_nodes` or `_wire.framed(node.SerializeToString())` into a trace.

    `header` is a `GlobalMetadata`; the default holds only the version 1.0.0.
    """
    arrays = [np.frombuffer(part, np.uint8) for part in (header_record(header), *parts)]
    return Trace(index_records(np.concatenate(arrays), is_trusted=True))


class Rewrite(NamedTuple):
    """Changes that have been checked but not yet made."""

    source: Records
    rows: NDArray[np.int64] | None
    node_count: int
    header: bytes
    edits: list[Edit]

    def pieces(self) -> Iterator[NDArray[np.uint8]]:
        """Yields the new file in pieces, so that writing can start early and memory is reused."""
        yield np.frombuffer(self.header, np.uint8)
        for start in range(0, self.node_count, _NODES_IN_A_PIECE):
            end = min(start + _NODES_IN_A_PIECE, self.node_count)
            rows = np.arange(start, end, dtype=np.int64) if self.rows is None else self.rows[start:end]
            yield _write(self.source, rows, len(rows), b"", self.edits).data


def rewrite(trace: Trace, **changes: Any) -> Trace:
    """Returns a copy of `trace` with the changes that `plan_rewrite` takes."""
    return Trace(_write(*plan_rewrite(trace, **changes)))


def plan_rewrite(
    trace: Trace,
    *,
    keep: ArrayLike | None = None,
    attributes: Attributes | None = None,
    header: Any = None,
    **fields: Any,
) -> Rewrite:
    """Plans to replace what is given and to keep every other byte, unknown fields included.

    Every array covers all nodes of `trace`, kept or not. `keep` is a Boolean mask, or positions in the order
    wanted. Neither it nor `ids` changes any dependency. An attribute that a node has keeps its place
    and doc_string, and a new one comes last. `attributes={name: None}` removes one from every node.
    """
    source = records_of(trace)
    rows = None if keep is None else node_positions(keep, len(trace))
    first = source.data[: source.offsets[0]].tobytes() if header is None else header_record(header)
    count = len(trace) if rows is None else len(rows)
    return Rewrite(source, rows, count, first, _edits(len(trace), fields, attributes))


def _edits(count: int, fields: dict[str, Any], attributes: Attributes | None) -> list[Edit]:
    given = sorted((*_FIELDS[label], label) for label, value in fields.items() if value is not None)
    edits = [make_edit(field, label, kind, fields[label], count) for field, kind, label in given]
    if len(attributes or {}) > _MOST_ATTRIBUTES:
        raise InputError(f"at most {_MOST_ATTRIBUTES} attributes can be written at once")
    for name, change in (attributes or {}).items():
        label = f"attribute {name!r}"
        edit = make_edit(_wire.ATTRIBUTE, label, *change, count) if change else Edit(_wire.ATTRIBUTE)
        edits.append(edit._replace(name=name.encode()))
    return edits


def _write(
    source: Records | None, rows: NDArray[np.int64] | None, count: int, first: bytes, edits: list[Edit]
) -> Records:
    try:
        return read_only(*core.rewrite_trace(source, rows, count, first, edits))
    except OverflowError as error:
        position = error.args[0] if rows is None else rows[error.args[0]]
        raise InputError(f"the node at position {position} would be larger than {RECORD_LIMIT}") from None
