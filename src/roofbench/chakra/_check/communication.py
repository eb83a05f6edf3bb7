"""Checks that each of a rank's sends, receives and collectives is complete enough to be paired."""

import numpy as np

from roofbench.chakra._check.attributes import Numbers, read_distinct, read_numbers, require
from roofbench.chakra._check.checker import Mask, RankChecker
from roofbench.chakra._check.groups import GroupFile, Groups, Members, group_number
from roofbench.chakra._check.summary import COLLECTIVE_NAMES, Collectives, Group, Messages, label_rows
from roofbench.chakra._graph import Graph, Indices
from roofbench.chakra._kinds import CollectiveType, NodeType
from roofbench.chakra._simulator import DATASET_SPLITS

ENDS_ON_MESSAGE = "ends-on-message"

_SUPPORTED = (
    CollectiveType.ALL_REDUCE,
    CollectiveType.ALL_GATHER,
    CollectiveType.ALL_TO_ALL,
    CollectiveType.REDUCE_SCATTER,
    CollectiveType.BROADCAST,
)
_ALL_DIMENSIONS = (True,) * 4
"""What the simulator assumes of a collective without `involved_dim`."""


def check_placement(checker: RankChecker, on_cpu: Mask) -> tuple[Mask, Numbers]:
    """Returns the nodes that really communicate, and every node's `comm_size`."""
    # PyTorch's traces give the type of a collective both to its kernel and to the host's calls that launch
    # it. Moving those calls to the GPU too would count the traffic several times.
    typed = checker.of_type(NodeType.COMM_SEND_NODE, NodeType.COMM_RECV_NODE, NodeType.COMM_COLL_NODE)
    sizes = read_numbers(checker, "comm_size", typed)
    misplaced = typed & on_cpu
    launches = np.zeros(len(typed), bool)
    if misplaced.any() and (typed & ~on_cpu).any():
        launches = misplaced & (~sizes.present | ~checker.trace.column("rf_id").mask)
    checker.report(
        "cpu-communication",
        launches,
        "a communication node has is_cpu_op set; this one is the host's call that launches a kernel",
        "make it a compute node of the CPU, so that the traffic counts once",
        repair="made the host's communication calls CPU compute nodes",
    )
    checker.report(
        "cpu-communication",
        misplaced & ~launches,
        "a communication node has is_cpu_op set",
        "set is_cpu_op to false",
        repair="cleared is_cpu_op on communication nodes",
    )
    checker.edit(launches, types=NodeType.COMP_NODE.value)
    checker.edit(misplaced & ~launches, is_cpu_op=0)
    return typed & ~launches, sizes


def check_messages(checker: RankChecker, communicating: Mask, sizes: Numbers) -> Messages:
    sends = communicating & checker.of_type(NodeType.COMM_SEND_NODE)
    receives = communicating & checker.of_type(NodeType.COMM_RECV_NODE)
    both = sends | receives
    sources, destinations, tags = (
        read_numbers(checker, name, both) for name in ("comm_src", "comm_dst", "comm_tag")
    )
    complete = np.zeros(len(both), bool)
    for noun, nodes, (own_name, own), (peer_name, peer) in (
        ("send", sends, ("comm_src", sources), ("comm_dst", destinations)),
        ("receive", receives, ("comm_dst", destinations), ("comm_src", sources)),
    ):
        require(checker, noun, nodes, {peer_name: peer, "comm_size": sizes})
        foreign = nodes & own.usable & (own.values != checker.rank)
        checker.report(
            "wrong-rank",
            foreign,
            f"this {noun} has {own_name} {{named}}, but the file is that of rank {checker.rank}",
            "make a send's comm_src and a receive's comm_dst the file's rank, or rename the file",
            named=own.values[foreign],
        )
        complete |= nodes & peer.usable & sizes.usable & (tags.usable | ~tags.present)
    checker.report(
        "missing-attribute",
        both & ~tags.present,
        "this send or receive lacks comm_tag",
        "add comm_tag, as int32; with 0 at both ends, messages pair in their order",
        repair="gave comm_tag 0 to messages without one",
    )
    checker.edit(both & ~tags.present, comm_tag=0)
    hollow = both & sizes.usable & (sizes.values == 0)
    cause = "a message has no bytes, on which a simulator built with assertions aborts"
    checker.report("zero-size", hollow, cause, "give it a byte or more", repair="gave empty messages a byte")
    checker.edit(hollow, comm_size=1)
    rows = np.flatnonzero(complete)
    peers = np.where(sends[rows], destinations.values[rows], sources.values[rows])
    return Messages(rows, sends[rows], peers, tags.values[rows], sizes.values[rows])


def check_ending(checker: RankChecker, graph: Graph, messages: Messages) -> None:
    """For a rank without statistics. Their failure is caught, except where a message is the last to end."""
    is_last = np.ones(len(checker.ids), bool)
    is_last[graph.parents] = False
    if len(ending := messages.nodes[is_last[messages.nodes]]):
        checker.report(
            ENDS_ON_MESSAGE,
            ending[:1],
            "if a message such as this ends last, the simulator aborts in a rank with CPU or "
            "remote-memory nodes",
            "end the rank with a compute node that waits for all the others",
            warning=len(ending) < int(is_last.sum()),
            repair="added a last node after messages",
        )
        checker.last_nodes = is_last


def check_collectives(
    checker: RankChecker, communicating: Mask, sizes: Numbers, declared: Groups, group_file: GroupFile
) -> dict[Group, Collectives]:
    collectives = communicating & checker.of_type(NodeType.COMM_COLL_NODE)
    if not collectives.any():
        return {}
    types = read_numbers(checker, "comm_type", collectives)
    read_numbers(checker, "comm_priority", collectives)
    require(checker, "collective", collectives, {"comm_type": types, "comm_size": sizes})
    supported = _check_support(checker, types, sizes)

    nodes = np.flatnonzero(collectives)
    names, name_indices = read_distinct(checker, "pg_name", collectives)
    dimensions, dimension_indices = read_distinct(checker, "involved_dim", collectives)
    replayed = types.values[nodes] == CollectiveType.BROADCAST
    labels, _ = label_rows(name_indices, dimension_indices, replayed)
    found: dict[Group, Indices] = {}
    for rows in np.split(np.argsort(labels, kind="stable"), np.cumsum(np.bincount(labels))[:-1]):
        name, involved = names[name_indices[rows[0]]], dimensions[dimension_indices[rows[0]]]
        resolved = None if name is None else _resolve(checker, nodes[rows], name, declared, group_file)
        if resolved is not None and involved is not None:
            # A named group takes the place of the dimensions.
            partial = () if resolved[0] or all(involved) else involved
            is_odd = not replayed[rows[0]] and _check_partners(checker, nodes[rows], *resolved, involved)
            group = Group(*resolved, partial, loose=bool(partial or replayed[rows[0]] or is_odd))
            own = nodes[rows][supported[nodes[rows]]]
            found[group] = np.sort(np.append(found[group], own)) if group in found else own
    return {
        group: Collectives(own, types.values[own], sizes.values[own])
        for group, own in found.items()
        if len(own)
    }


def _check_partners(
    checker: RankChecker, nodes: Indices, number: int, members: Members, involved: tuple[bool, ...] | str
) -> bool:
    """Reports collectives that have nobody to communicate with, and says whether these are such."""
    has_no_dimension = not number and involved != "" and not any(involved)
    if len(members) != 1 and not has_no_dimension:
        return False
    chosen = np.zeros(len(checker.ids), bool)
    chosen[nodes] = True
    if has_no_dimension and not involved:
        cure = "list the dimensions, or leave involved_dim out for all of them"
        message = "its involved_dim is empty, which crashes the simulator"
        checker.report("no-dimension", nodes, message, cure, repair="filled empty lists of dimensions")
        checker.edit(chosen, involved_dim=np.fromiter([_ALL_DIMENSIONS], object, 1))
        return True
    code, cause = (
        ("group-of-one", f"group {number} has only this rank")
        if number
        else ("no-dimension", "its involved_dim is all false")
    )
    checker.report(
        code,
        nodes,
        f"{cause}, and the simulator never ends a collective that has nothing to send",
        "make it a compute node that takes no time",
        repair="made collectives without partners compute nodes that take no time",
    )
    checker.make_instant(chosen)
    return True


def _check_support(checker: RankChecker, types: Numbers, sizes: Numbers) -> Mask:
    supported = types.usable & np.isin(types.values, _SUPPORTED)
    unsupported = types.usable & ~supported
    codes = types.values[unsupported]
    checker.report(
        "unsupported-collective",
        unsupported,
        "its comm_type is {number} ({kind}), which the simulator does not implement",
        "use all-reduce, all-gather, reduce-scatter or all-to-all; a small all-reduce serves as a barrier",
        number=codes,
        kind=np.append(COLLECTIVE_NAMES, "unknown").take(codes, mode="clip"),
    )
    empty = supported & sizes.usable & (sizes.values == 0) & (types.values != CollectiveType.BROADCAST)
    gathering = types.values == CollectiveType.ALL_GATHER
    cure = "give it the bytes that it moves"
    checker.report("zero-size", empty & gathering, "an all-gather with a comm_size of 0 never finishes", cure)
    checker.report("zero-size", empty & ~gathering, "this collective's comm_size is 0", cure, warning=True)
    tiny = supported & gathering & (sizes.values > 0) & (sizes.values < DATASET_SPLITS)
    checker.report(
        "tiny-all-gather",
        tiny,
        f"the simulator hangs in cutting an all-gather of under {DATASET_SPLITS} bytes into as many chunks",
        f"give it {DATASET_SPLITS} bytes or more",
        repair=f"raised all-gathers to {DATASET_SPLITS} bytes",
    )
    checker.edit(tiny, comm_size=DATASET_SPLITS)
    return supported & sizes.usable


def _resolve(
    checker: RankChecker, nodes: Indices, name: str, declared: Groups, group_file: GroupFile
) -> tuple[int, Members] | None:
    number = group_number(name)
    members: Members | None = () if number == 0 else None
    if number:
        members = declared[number] if number in declared else group_file.all().get(number)
    if number is None or members is None:
        checker.report(
            "unknown-group",
            nodes,
            "its pg_name is {name!r}, which is not " + ("a number" if number is None else "among the groups"),
            'number the groups in a JSON file such as {"1": [0, 1]}, and give it to --comm-groups',
            name=name[:80],
        )
        return None
    if members and checker.rank not in members:
        checker.report(
            "not-in-group",
            nodes,
            f"this collective is in group {number}, of which rank {checker.rank} is not a member",
            "correct its pg_name, or the group",
        )
        return None
    return number, members
