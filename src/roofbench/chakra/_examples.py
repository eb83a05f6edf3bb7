"""Example workloads: the fourteen of Chakra's own generator, and two that run in every ASTRA-sim release."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from roofbench.chakra import _schema
from roofbench.chakra._builder import TraceBuilder, make_attribute
from roofbench.chakra._kinds import SCALAR_KINDS, CollectiveType, NodeType
from roofbench.chakra._trace import Trace

# Durations are roofline times on the NPU of ASTRA-sim's example system, so that replay mode roughly agrees.
NOMINAL_OPS_PER_SECOND = 900e12
NOMINAL_BYTES_PER_SECOND = 1600e9


class Settings(NamedTuple):
    """The options of `generate`. `num_dims` is None in the current dialect."""

    num_npus: int
    num_dims: int | None
    runtime: int
    tensor_size: int
    comm_size: int
    num_layers: int
    hidden_size: int
    batch_size: int
    element_size: int

    @property
    def version(self) -> str:
        return "1.0.0" if self.num_dims is None else "0.0.4"


class Example(NamedTuple):
    """One of Chakra's own examples. Each NPU has `node_count` nodes of one type."""

    name: str
    node_type: NodeType
    node_count: int = 1
    is_chained: bool = False
    collective: CollectiveType | None = None

    def prefix(self, settings: Settings) -> str:
        return (
            self.collective.name if self.collective is not None and settings.num_dims is None else self.name
        )

    def trace(self, settings: Settings, rank: int) -> Trace:
        # Chakra's generator counts ids through all examples and NPUs, whichever of them are written.
        earlier = sum(other.node_count for other in UPSTREAM[: UPSTREAM.index(self)])
        first_id = earlier * settings.num_npus + rank * self.node_count
        nodes = [self._node(settings, first_id + index) for index in range(self.node_count)]
        if self.is_chained:
            nodes[1].data_deps.append(first_id)
        return Trace.from_nodes(nodes, _schema.GlobalMetadata(version=settings.version))

    def _node(self, settings: Settings, node_id: int) -> Any:
        node = _schema.Node(id=node_id, type=self.node_type, name=self.node_type.name)
        if self.node_type == NodeType.METADATA_NODE:
            _add_every_kind(node)
            return node
        node.attr.add(name="is_cpu_op", bool_val=False)
        if self.node_type == NodeType.COMP_NODE:
            node.duration_micros = settings.runtime
        elif self.collective is None:
            node.attr.add(name="tensor_size", uint64_val=settings.tensor_size)
        else:
            node.name = self.collective.name
            size = 0 if self.collective == CollectiveType.BARRIER else settings.comm_size
            node.attr.add(name="comm_type", int64_val=self.collective)
            node.attr.append(make_attribute("comm_size", "uint64" if settings.num_dims else "int64", size))
            if settings.num_dims:
                node.attr.add(name="involved_dim", bool_list={"values": [True] * settings.num_dims})
        return node


def _sample_values(kind: str) -> tuple[Any, list[Any]]:
    texts = [str(number) for number in range(12345, 12355)]
    if kind in ("string", "bytes"):
        values = texts if kind == "string" else [text.encode() for text in texts]
        return values[0], values
    if kind == "bool":
        return True, [True, False] * 5
    if kind in ("double", "float"):
        return 1.2345, [1.2345, 2.3456]
    first, second = (12345, 23456) if kind.endswith("32") else (9876543210, 1234567890)
    sign = -1 if kind.startswith("s") else 1
    return sign * first, [first, sign * second]


def _add_every_kind(node: Any) -> None:
    for kind in SCALAR_KINDS:
        scalar, values = _sample_values(kind)
        attribute = make_attribute(kind, kind, scalar)
        if "fixed" not in kind and kind != "bytes":
            attribute.doc_string = kind
        node.attr.extend([attribute, make_attribute(f"{kind}_list", f"{kind}_list", values)])


_COLLECTIVES = ("ALL_REDUCE", "ALL_TO_ALL", "ALL_GATHER", "REDUCE_SCATTER", "BROADCAST", "BARRIER")
UPSTREAM = (
    Example("one_metadata_node_all_types", NodeType.METADATA_NODE),
    Example("one_remote_mem_load_node", NodeType.MEM_LOAD_NODE),
    Example("one_remote_mem_store_node", NodeType.MEM_STORE_NODE),
    Example("one_comp_node", NodeType.COMP_NODE),
    Example("two_comp_nodes_independent", NodeType.COMP_NODE, 2),
    Example("two_comp_nodes_dependent", NodeType.COMP_NODE, 2, is_chained=True),
    *(
        Example(
            f"one_comm_coll_node_{name.lower().replace('_', '')}",
            NodeType.COMM_COLL_NODE,
            collective=CollectiveType[name],
        )
        for name in _COLLECTIVES
    ),
    Example("one_comm_send_node", NodeType.COMM_SEND_NODE),
    Example("one_comm_recv_node", NodeType.COMM_RECV_NODE),
)


def send_receive(settings: Settings, rank: int) -> TraceBuilder:
    """Each NPU sends to the next of a ring, and receives from the one before."""
    builder = TraceBuilder(rank=rank, version=settings.version)
    builder.send((rank + 1) % settings.num_npus, settings.comm_size)
    builder.receive((rank - 1) % settings.num_npus, settings.comm_size)
    return builder


def data_parallel_step(settings: Settings) -> TraceBuilder:
    """Trains square dense layers for one SGD step. Each all-reduce overlaps the rest of the backward pass."""
    builder = TraceBuilder(version=settings.version)
    weights, activations = settings.hidden_size**2, settings.batch_size * settings.hidden_size
    dimensions = None if settings.num_dims is None else [True] * settings.num_dims

    def compute(name: str, operations: int, elements: int, after: Sequence[int]) -> int:
        size = elements * settings.element_size
        seconds = max(operations / NOMINAL_OPS_PER_SECOND, size / NOMINAL_BYTES_PER_SECOND)
        duration = math.ceil(seconds * 1e6)
        return builder.compute(
            name, num_ops=operations, tensor_size=size, duration_micros=duration, after=after
        )

    def product(name: str, after: Sequence[int]) -> int:
        return compute(name, 2 * settings.batch_size * weights, weights + 2 * activations, after)

    latest: list[int] = []
    for layer in range(settings.num_layers):
        linear = product(f"layer{layer}.linear", latest)
        latest = [compute(f"layer{layer}.relu", activations, 2 * activations, [linear])]
    reduced: dict[int, int] = {}
    for layer in reversed(range(settings.num_layers)):
        gradient = compute(f"layer{layer}.relu_backward", activations, 3 * activations, latest)
        latest = [product(f"layer{layer}.weight_gradient", [gradient])]
        reduced[layer] = builder.collective(
            CollectiveType.ALL_REDUCE,
            weights * settings.element_size,
            name=f"layer{layer}.all_reduce",
            involved_dim=dimensions,
            after=[*latest, *([reduced[layer + 1]] if reduced else [])],
        )
        if layer > 0:
            latest = [product(f"layer{layer}.input_gradient", latest)]
    for layer, all_reduce in reduced.items():
        latest = [compute(f"layer{layer}.sgd", 2 * weights, 3 * weights, [*latest, all_reduce])]
    return builder
