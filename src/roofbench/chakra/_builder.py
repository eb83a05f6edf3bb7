"""Writes a trace node by node, or from arrays, with the attribute kinds that every simulator reads."""

import operator
from collections.abc import Iterable, Mapping
from enum import IntEnum
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from roofbench._base.errors import InputError
from roofbench._base.files import StrPath
from roofbench.chakra import _schema, _wire
from roofbench.chakra._encode import encode_nodes, join_records
from roofbench.chakra._kinds import PORTABLE_KINDS, CollectiveType, NodeType, value_field
from roofbench.chakra._trace import Trace

Ids = int | Iterable[int]
_Enum = TypeVar("_Enum", bound=IntEnum)

_KINDS_OF_DTYPES = {"b": "bool", "i": "int64", "u": "uint64", "f": "double", "U": "string", "S": "bytes"}
# Any unknown keyword becomes an attribute, so these likely mistakes would otherwise go unnoticed.
_LIKELY_MISTAKES = {
    **dict.fromkeys(("duration", "durations", "runtime"), "write duration_micros"),
    **dict.fromkeys(("data_deps", "deps", "parents"), "write after"),
    **dict.fromkeys(("id", "ids"), "the builder gives the ids, from first_id on"),
    "flops": "write num_ops",
    "bytes": "write tensor_size, or comm_size",
    "names": "write name",
    "cpu": "write is_cpu_op",
}


class TraceBuilder:
    """Builds one rank's trace. Each method adds nodes and returns their ids, which count up from `first_id`.

    With `rank`, sends and receives name their own end too. `version` goes into the header. The `options` of
    every method are those of `add_node`. `len(builder)` is the number of nodes so far.
    """

    def __init__(self, *, rank: int | None = None, first_id: int = 0, version: str = "1.0.0") -> None:
        self._rank, self._version = rank, version
        self._first_id = self._next_id = operator.index(first_id)
        self._records: list[Any] = []

    def __len__(self) -> int:
        return self._next_id - self._first_id

    def compute(
        self,
        name: str | None = None,
        *,
        num_ops: int | None = None,
        tensor_size: int | None = None,
        cpu: bool = False,
        **options: Any,
    ) -> int:
        """Adds a compute node, which runs on the accelerator unless `cpu` is true.

        Roofline mode needs `num_ops` (FLOPs) and `tensor_size` (bytes). Otherwise give `duration_micros`.
        """
        options.setdefault("is_cpu_op", cpu)
        return self.add_node(
            NodeType.COMP_NODE, name=name, num_ops=num_ops, tensor_size=tensor_size, **options
        )

    def collective(
        self,
        kind: CollectiveType | str,
        size: int,
        *,
        group: int | str | None = None,
        involved_dim: Iterable[bool] | None = None,
        priority: int | None = None,
        **options: Any,
    ) -> int:
        """Adds a collective of `size` bytes, of a `kind` such as "all_reduce".

        `group` is a communicator group's number, by default all ranks. `involved_dim` has a flag for each
        dimension of the network, and `priority` becomes `comm_priority`.
        """
        collective = _member(CollectiveType, kind)
        return self.add_node(
            NodeType.COMM_COLL_NODE,
            name=options.pop("name", collective.name),
            comm_type=collective,
            comm_size=size,
            comm_priority=priority,
            pg_name=None if group is None else str(group),
            involved_dim=None if involved_dim is None else list(involved_dim),
            **options,
        )

    def send(self, destination: int, size: int, *, tag: int = 0, **options: Any) -> int:
        """Adds a send of `size` bytes to the rank `destination`. Its receive needs the same size and tag."""
        ends: dict[str, Any] = {"comm_src": self._rank, "comm_dst": destination}
        return self.add_node(NodeType.COMM_SEND_NODE, comm_size=size, **ends, comm_tag=tag, **options)

    def receive(self, source: int, size: int, *, tag: int = 0, **options: Any) -> int:
        """Adds a receive of `size` bytes from the rank `source`. Its send needs the same size and tag."""
        ends: dict[str, Any] = {"comm_src": source, "comm_dst": self._rank}
        return self.add_node(NodeType.COMM_RECV_NODE, comm_size=size, **ends, comm_tag=tag, **options)

    def load(self, size: int, **options: Any) -> int:
        """Adds a read of `size` bytes from remote memory."""
        return self.add_node(NodeType.MEM_LOAD_NODE, tensor_size=size, **options)

    def store(self, size: int, **options: Any) -> int:
        """Adds a write of `size` bytes to remote memory."""
        return self.add_node(NodeType.MEM_STORE_NODE, tensor_size=size, **options)

    def add_node(
        self,
        node_type: NodeType | str,
        *,
        name: str | None = None,
        after: Ids = (),
        ctrl_deps: Ids = (),
        start_time_micros: int = 0,
        duration_micros: int = 0,
        **attributes: Any,
    ) -> int:
        """Adds a node of any type. `after` is the id or ids of its data dependencies.

        Any other keyword becomes an attribute, unless it is None. An attribute that the simulator reads gets
        the kind that it expects, and any other takes its kind from its value.
        """
        node_type = _member(NodeType, node_type)
        node = _schema.Node(type=node_type)
        attributes = _checked_attributes(attributes)
        label = "name"
        try:
            node.name = node_type.name if name is None else name
            for label, value in (
                ("id", self._next_id),
                ("start_time_micros", start_time_micros),
                ("duration_micros", duration_micros),
            ):
                setattr(node, label, _whole(value))
            for label, ids in (("data_deps", after), ("ctrl_deps", ctrl_deps)):
                getattr(node, label).extend(ids if isinstance(ids, Iterable) else [ids])
            for label, value in attributes.items():
                kind = PORTABLE_KINDS.get(label) or _kind_of(value) + "_list" * np.ndim(value)
                node.attr.append(make_attribute(label, kind, value))
        except (TypeError, ValueError, OverflowError) as error:
            raise InputError(f"node {self._next_id}, {label}: {error}") from None
        self._records.append(_wire.framed(node.SerializeToString()))
        self._next_id += 1
        return self._next_id - 1

    def add_nodes(
        self,
        node_type: NodeType | str | ArrayLike,
        *,
        count: int | None = None,
        name: Any = None,
        after: ArrayLike | None = None,
        ctrl_deps: ArrayLike | None = None,
        chain: bool = False,
        start_time_micros: ArrayLike | None = None,
        duration_micros: ArrayLike | None = None,
        **attributes: Any,
    ) -> NDArray[np.int64]:
        """Adds many nodes at once. Each argument of `add_node` is one value for all, or an array of values.

        A masked entry is left out. `count` is needed only if there is no array. `after` and `ctrl_deps` may
        also have a row of ids for each node, in which -1 is none. With `chain`, each of these nodes but the
        first depends on the one before.
        """
        attributes = _checked_attributes(attributes)
        if np.ndim(node_type) == 0:
            node_type = _member(NodeType, node_type)
            name = node_type.name if name is None else name
        per_node = [value for key, value in attributes.items() if "list" not in PORTABLE_KINDS.get(key, "")]
        count = _count(
            count, [node_type, name, after, ctrl_deps, start_time_micros, duration_micros, *per_node]
        )
        if not 0 <= self._next_id <= self._next_id + count < 2**63:
            raise InputError("count cannot be negative, and add_nodes gives only ids below 2**63")
        ids = np.arange(self._next_id, self._next_id + count)
        data_deps = _id_rows("after", after, count)
        if chain:
            data_deps = np.column_stack([data_deps, np.append(-1, ids)[:count]])
        self._records.append(
            encode_nodes(
                ids,
                names=name,
                types=node_type,
                start_time_micros=start_time_micros,
                duration_micros=duration_micros,
                data_deps=_as_csr(data_deps),
                ctrl_deps=_as_csr(_id_rows("ctrl_deps", ctrl_deps, count)),
                attributes={key: (_column_kind(key, value), value) for key, value in attributes.items()},
            )
        )
        self._next_id += count
        return ids

    def build(self) -> Trace:
        """Returns the trace so far. More nodes may be added afterwards."""
        return join_records(self._records, _schema.GlobalMetadata(version=self._version))

    def write(self, path: StrPath) -> None:
        """Writes the trace so far to a file, as `Trace.write` does."""
        self.build().write(path)


def make_attribute(name: str, kind: str, value: Any) -> Any:
    attribute = _schema.AttributeProto(name=name)
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if not kind.endswith("_list"):
        setattr(attribute, value_field(kind), _whole(value) if "int" in kind else value)
    elif isinstance(value, str | bytes):
        raise TypeError(f"{value!r:.60} is not a list")
    else:
        getattr(attribute, kind).values.extend(value)
    return attribute


def _whole(value: Any) -> Any:
    """Lets 1e9 stand for an integer, as it does in an array."""
    return int(value) if isinstance(value, float | np.floating) and value.is_integer() else value


def _checked_attributes(attributes: Mapping[str, Any]) -> dict[str, Any]:
    """Always adds `is_cpu_op`, since older releases of the simulator take its absence for true."""
    given = {"is_cpu_op": False} | {name: value for name, value in attributes.items() if value is not None}
    for name, value in given.items():
        if name in _LIKELY_MISTAKES:
            raise InputError(f"{name} would become an attribute that nothing reads: {_LIKELY_MISTAKES[name]}")
        if PORTABLE_KINDS.get(name, "").startswith("int") and _has_negative(value):
            raise InputError(f"{name} cannot be negative")
    if isinstance(given.get("comm_type"), str):
        return given | {"comm_type": _member(CollectiveType, given["comm_type"])}
    return given


def _has_negative(value: Any) -> bool:
    if isinstance(value, int):
        return value < 0
    amounts = np.asanyarray(value)
    return amounts.dtype.kind in "if" and bool(np.ma.filled(amounts < 0, False).any())


def _member(enumeration: type[_Enum], value: Any) -> _Enum:
    try:
        return enumeration[value.upper().replace("-", "_")] if isinstance(value, str) else enumeration(value)
    except (KeyError, ValueError):
        names = ", ".join(member.name for member in enumeration)
        raise InputError(f"{value!r} is not a {enumeration.__name__}; there are {names}") from None


def _kind_of(value: Any) -> str:
    items = np.asarray(value)
    if items.dtype == object and items.size:
        items = np.asarray(items.flat[0])
    if items.dtype.kind not in _KINDS_OF_DTYPES or items.ndim > 2:
        raise InputError(f"an attribute holds numbers, strings or bytes, not {value!r:.60}")
    return _KINDS_OF_DTYPES[items.dtype.kind]


def _column_kind(name: str, value: Any) -> str:
    return PORTABLE_KINDS.get(name) or _kind_of(value) + "_list" * (np.ndim(value) == 2)


def _count(count: int | None, values: list[Any]) -> int:
    lengths = {
        len(value) for value in values if not np.isscalar(value) and getattr(value, "ndim", value is not None)
    }
    if count is not None:
        lengths.add(operator.index(count))
    if len(lengths) != 1:
        raise InputError(
            f"the arrays and count disagree on the number of nodes: {sorted(lengths)}"
            if lengths
            else "give an array, or count"
        )
    return lengths.pop()


def _id_rows(label: str, ids: ArrayLike | None, count: int) -> NDArray[np.int64]:
    if ids is None:
        return np.empty((count, 0), np.int64)
    try:
        rows: Any = np.ma.asarray(ids)
        if rows.ndim > 2 or (rows.size and rows.dtype.kind not in "iu"):
            raise ValueError(f"this is an array of {rows.dtype} with the shape {rows.shape}")
    except ValueError as error:
        raise InputError(
            f"{label} takes an id, or for each node an id or a row padded with -1: {error}"
        ) from None
    filled: NDArray[np.int64] = rows.astype(np.int64).filled(-1)
    return filled if filled.ndim == 2 else np.broadcast_to(filled, count).reshape(count, 1)


def _as_csr(rows: NDArray[np.int64]) -> tuple[NDArray[np.int64], NDArray[np.int64]] | None:
    if not rows.size:
        return None
    present = rows != -1
    offsets = np.zeros(len(rows) + 1, np.int64)
    np.cumsum(present.sum(axis=1), out=offsets[1:])
    return offsets, rows[present]
