"""The enumerations of the trace format. Nothing here needs protobuf."""

from enum import IntEnum

from roofbench._base.frozen import FrozenDict


class NodeType(IntEnum):
    """The values of a node's `type`: metadata, remote memory access, compute or communication."""

    INVALID_NODE = 0
    METADATA_NODE = 1
    MEM_LOAD_NODE = 2
    MEM_STORE_NODE = 3
    COMP_NODE = 4
    COMM_SEND_NODE = 5
    COMM_RECV_NODE = 6
    COMM_COLL_NODE = 7


class CollectiveType(IntEnum):
    """The values of a collective's attribute `comm_type`."""

    ALL_REDUCE = 0
    REDUCE = 1
    ALL_GATHER = 2
    GATHER = 3
    SCATTER = 4
    BROADCAST = 5
    ALL_TO_ALL = 6
    REDUCE_SCATTER = 7
    REDUCE_SCATTER_BLOCK = 8
    BARRIER = 9


REAL_KINDS = ("double", "float")
INTEGER_KINDS = tuple(
    f"{base}{bits}" for base in ("int", "uint", "sint", "fixed", "sfixed") for bits in (32, 64)
)
# The order is that of the attribute's fields.
SCALAR_KINDS = (*REAL_KINDS, *INTEGER_KINDS, "bool", "string", "bytes")

# A kind's number is that of the attribute's field that holds it: "int64" is 9, and "int64_list" is 10.
# The field of an attribute that holds each kind of value: "int64" is 9, and "int64_list" is 10.
KIND_NUMBERS: dict[str, int] = FrozenDict(
    (kind + suffix, 3 + 2 * position + bool(suffix))
    for position, kind in enumerate(SCALAR_KINDS)
    for suffix in ("", "_list")
)
KIND_NAMES: dict[int, str] = FrozenDict((number, kind) for kind, number in KIND_NUMBERS.items())
# These stand in for a kind's number when the node lacks the attribute, or has it without a value.
ABSENT, NO_VALUE = 0, 1

# Older releases of ASTRA-sim read each of these attributes in this one kind, and take any other for zero.
PORTABLE_KINDS: dict[str, str] = FrozenDict(
    is_cpu_op="bool",
    num_ops="int64",
    tensor_size="uint64",
    comm_type="int64",
    comm_size="int64",
    comm_priority="int32",
    involved_dim="bool_list",
    pg_name="string",
    comm_src="int32",
    comm_dst="int32",
    comm_tag="int32",
    inputs="string_list",
    outputs="string_list",
)


def value_field(kind: str) -> str:
    """Returns the name of the attribute's field for a kind, such as `int64_val` or `int64_list`."""
    return kind if kind.endswith("_list") else f"{kind}_val"
