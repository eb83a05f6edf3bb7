"""A trace in memory."""

from __future__ import annotations

import operator
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, Literal, SupportsIndex

import numpy as np
from numpy.typing import ArrayLike

from roofbench._base.errors import InputError
from roofbench._base.files import StrPath
from roofbench._native import core
from roofbench.chakra import _columns, _files, _schema, _wire
from roofbench.chakra._columns import Column, Dependencies
from roofbench.chakra._json_forms.writing import JsonForm
from roofbench.chakra._records import DEFAULT_HEADER, Records, TraceFormatError, index_records, messages


class Trace:
    """One rank's Chakra trace, which is a header and a sequence of nodes. It is immutable.

    It holds the file's bytes and decodes on demand. `trace[i]` and iteration give protobuf messages with the
    fields of MLCommons' `Node`; each is a fresh copy. For more than a few nodes, `column` is far faster.
    """

    __slots__ = ("_path", "_records")

    def __init__(self, records: Records, path: Path | None = None) -> None:
        """Internal. Use `read`, `from_nodes` or a `TraceBuilder`."""
        self._records, self._path = records, path

    @classmethod
    def from_nodes(cls, nodes: Iterable[Any], header: Any = None) -> Trace:
        """Makes a trace of `Node` messages, roofbench's or MLCommons'. `header` defaults to version 1.0.0."""
        records = b"".join([_wire.framed(_serialised(node, "Node")) for node in nodes])
        return cls(index_records(header_record(header) + records))

    @property
    def path(self) -> Path | None:
        """The file that the trace was read from, or None."""
        return self._path

    @property
    def header(self) -> Any:
        """A copy of the `GlobalMetadata` message, with `version` and `attr`."""
        return _schema.GlobalMetadata.FromString(self._records.message(-1))

    def column(self, name: str, *, nodes: ArrayLike | None = None) -> Column:
        """Returns a field or attribute of every node as a masked array, masked where a node lacks it.

        The fields are `id`, `name`, `type`, `start_time_micros`, `duration_micros`, and `inputs.values`,
        `inputs.shapes` and `inputs.types`, likewise for `outputs`. They are never masked: the format stores
        an absent one as zero or "". Any other name is an attribute's, as is one after `attr.`.

        Numbers come as bool, uint64, int64 or float64; strings, bytes and lists (as tuples) as objects.
        `nodes` selects some nodes, by their positions or by a Boolean mask.
        """
        return self.columns([name], nodes=nodes)[name]

    def columns(self, names: Iterable[str], *, nodes: ArrayLike | None = None) -> dict[str, Column]:
        """Returns several columns by name, from one pass over the trace. See `column`."""
        unique = [names] if isinstance(names, str) else list(dict.fromkeys(names))
        found = _columns.columns_and_kinds(self._records, unique, nodes)
        return {name: column for name, (column, _kinds) in found.items()}

    def attribute_names(self) -> list[str]:
        """Lists every attribute that some node has, in order of appearance."""
        return core.trace_attribute_names(*self._records)

    def dependencies(self, kind: Literal["data", "ctrl"]) -> Dependencies:
        """Returns every node's `data_deps` or `ctrl_deps`: node i has `ids[offsets[i]:offsets[i + 1]]`."""
        if kind not in ("data", "ctrl"):
            raise InputError(f"dependencies are 'data' or 'ctrl', not {kind!r}")
        field = _wire.DATA_DEPS if kind == "data" else _wire.CTRL_DEPS
        return Dependencies(*core.trace_dependencies(*self._records, field))

    def to_bytes(self) -> bytes:
        """Returns the content of a binary trace file."""
        return self._records.data.tobytes()

    def write(self, path: StrPath, *, form: JsonForm | None = None) -> None:
        """Writes the trace atomically, in the format that the suffix of `path` names.

        `.et` and `.chakra` are binary, `.json` is an array and `.jsonl` has a record a line. A further `.gz`
        compresses any of them. For `.json`, `form` may instead be "lines", "jsonizer" (objects run together,
        as chakra_jsonizer writes them) or "node" (the only node, without the header).
        """
        _files.write_records(self._records, path, form)

    def __len__(self) -> int:
        return len(self._records.offsets) - 1

    def __getitem__(self, position: SupportsIndex | slice) -> Any:
        if isinstance(position, slice):
            return [self[index] for index in range(len(self))[position]]
        index = operator.index(position)
        if not -len(self) <= index < len(self):
            raise IndexError(f"position {index} is outside the trace's {len(self)} nodes")
        return _schema.Node.FromString(self._records.message(index % len(self)))

    def __iter__(self) -> Iterator[Any]:
        return map(_schema.Node.FromString, messages(self._records))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Trace) and np.array_equal(self._records.data, other._records.data)

    def __hash__(self) -> int:
        return hash(self.to_bytes())

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore, (self.to_bytes(), self._path)

    def __repr__(self) -> str:
        origin = "" if self._path is None else f" from {self._path}"
        return f"<Trace of {len(self)} node{'s' * (len(self) != 1)}{origin}>"


def read(path: StrPath) -> Trace:
    """Reads a binary or JSON trace, gzipped or not, whatever its name, or raises `TraceFormatError`."""
    return open_trace(path, may_map=False)


def open_trace(path: StrPath, *, may_map: bool) -> Trace:
    """A mapped file must not change while its trace lives, so such a trace is never handed to a user."""
    try:
        return Trace(_files.read_records(path, may_map=may_map), Path(path))
    except TraceFormatError as error:
        raise TraceFormatError(f"{os.fspath(path)}: {error}", error.offset) from None


def records_of(trace: Trace) -> Records:
    return trace._records


def header_record(header: Any = None) -> bytes:
    """Encodes a `GlobalMetadata` message as a file's first record. None gives one with only a version."""
    return DEFAULT_HEADER if header is None else _wire.framed(_serialised(header, "GlobalMetadata"))


def _serialised(message: Any, type_name: str) -> bytes:
    if type(message).__name__ != type_name or not hasattr(message, "SerializeToString"):
        raise InputError(f"expected a {type_name} message, not a {type(message).__name__}")
    content: bytes = message.SerializeToString()
    return content


def _restore(content: bytes, path: Path | None) -> Trace:
    return Trace(index_records(content), path)
