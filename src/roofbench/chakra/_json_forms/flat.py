"""Converts the two JSON forms that hold attributes as plain keys into protobuf's JSON."""

from typing import Any

from roofbench.chakra._kinds import PORTABLE_KINDS, CollectiveType, NodeType, value_field

_FIELDS = {
    "Id": "id",
    "id": "id",
    "Name": "name",
    "name": "name",
    "NodeType": "type",
    "node_type": "type",
    "runtime": "duration_micros",
    "data_deps": "data_deps",
    "ctrl_deps": "ctrl_deps",
    "ctrlDeps": "ctrl_deps",
}
_NODE_TYPES = {name.lower(): name for name in NodeType.__members__} | {"coll_comm_node": "COMM_COLL_NODE"}
_KINDS = {bool: "bool", int: "int64", float: "double", str: "string"}


def node_list(document: dict[str, Any]) -> str | None:
    """Returns the key of the nodes, if the document is Symbolic Tensor Graph's or Chakra's C++ reader's."""
    if isinstance(document.get("workload_graph"), list):
        return "workload_graph"
    nodes = document.get("nodes")
    is_stg = isinstance(nodes, list) and all(
        isinstance(node, dict) and "node_type" in node for node in nodes[:1]
    )
    return "nodes" if is_stg and "schema" not in document else None


def header(document: dict[str, Any], key: str) -> dict[str, Any]:
    # Symbolic Tensor Graph marks its binary traces with this attribute, and its JSON has the same units.
    origin = {"schema": "symbolic_tensor_network"} if key == "nodes" else {}
    return {"attr": _attributes(origin | {name: value for name, value in document.items() if name != key})}


def node(item: Any) -> dict[str, Any]:
    if not isinstance(item, dict):
        raise ValueError("expected an object")
    fields = {_FIELDS[key]: value for key, value in item.items() if key in _FIELDS}
    if isinstance(fields.get("type"), str):
        fields["type"] = _NODE_TYPES.get(fields["type"], fields["type"])
    others = {key: value for key, value in item.items() if key not in _FIELDS}
    if isinstance(collective := others.get("comm_type"), str):
        others["comm_type"] = CollectiveType.__members__.get(collective.upper(), collective)
    if "comm_group" in others:
        others.setdefault("pg_name", str(others.pop("comm_group")))
    return fields | {"attr": _attributes(others)}


def _attributes(values: dict[str, Any]) -> list[dict[str, Any]]:
    return [_attribute(name, value) for name, value in values.items() if value is not None]


def _attribute(name: str, value: Any) -> dict[str, Any]:
    is_list = isinstance(value, list)
    types = set(map(type, value)) or {int} if is_list else {type(value)}
    kind = PORTABLE_KINDS.get(name, "").removesuffix("_list")
    if kind == "bool" and value in (0, 1):
        value = bool(value)
    kind = kind or _KINDS.get(float if types == {int, float} else next(iter(types)), "")
    if not kind:
        raise ValueError(f"{name!r} holds something other than a number, a string or a list of them")
    return {"name": name, value_field(kind + "_list" * is_list): {"values": value} if is_list else value}
