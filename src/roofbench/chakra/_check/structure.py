"""Checks the ids and dependencies within one rank."""

from typing import Literal

import numpy as np

from roofbench.chakra._check.checker import Mask, RankChecker, unused_ids
from roofbench.chakra._check.findings import Fault
from roofbench.chakra._graph import NO_NODE, Graph, Indices, find_ids, strong_components, topological_order

_Kind = Literal["data", "ctrl"]


def check_structure(checker: RankChecker) -> tuple[Graph, bool]:
    """Returns the dependencies on other nodes of the file, and whether they let every node start."""
    data, data_loops = _valid_edges(checker, "data")
    control, control_loops = _valid_edges(checker, "ctrl")
    graph = data.merged(control)
    is_cyclic = _is_cyclic(graph)
    if is_cyclic:
        _check_cycles(checker, data, control)
    if is_cyclic or len(data_loops) or len(control_loops):
        _check_reach(checker, graph, np.concatenate([data_loops, control_loops]), not _is_cyclic(data))
    return graph, _check_ids(checker, graph) and not is_cyclic


def _is_cyclic(graph: Graph) -> bool:
    return len(topological_order(graph).unreached) > 0


def _valid_edges(checker: RankChecker, kind: _Kind) -> tuple[Graph, Indices]:
    """Returns the edges to other nodes that exist, and the nodes that depend on themselves."""
    wanted = checker.trace.dependencies(kind)
    graph = Graph.of(wanted, checker.ids)
    children = graph.children()
    absent, looping = graph.parents == NO_NODE, graph.parents == children
    checker.report(
        "absent-dependency",
        children[absent],
        f"its {kind}_deps name node {{parent}}, which is not in the file",
        "drop the dependency, or restore the node that it names",
        parent=wanted.ids[absent],
        repair=f"dropped {kind}_deps on absent nodes",
    )
    checker.report(
        "self-dependency",
        children[looping],
        f"its {kind}_deps name the node itself, so it never starts",
        "drop the dependency",
        repair=f"dropped {kind}_deps of nodes on themselves",
    )
    return _without(checker, kind, graph, absent | looping), children[looping]


def _without(checker: RankChecker, kind: _Kind, graph: Graph, dropped: Mask) -> Graph:
    if dropped.any():
        graph = graph.with_edges(~dropped)
        checker.new_dependencies[f"{kind}_deps"] = graph.dependencies(checker.ids)
    return graph


def _check_reach(checker: RankChecker, graph: Graph, looping: Indices, is_fixable: bool) -> None:
    """The simulator calls a rank finished when no node is ready, so a cycle silently shortens the run."""
    count = len(checker.ids)
    loops = np.unique(looping)
    order = topological_order(graph.merged(Graph(np.searchsorted(loops, np.arange(count + 1)), loops)))
    fault = Fault(
        "unreachable",
        checker.file,
        f"only {len(order.reached):,} of {count:,} nodes can start, and this is the first that cannot; "
        "the simulator would report success without the rest",
        "remove the cycles and self-dependencies",
        checker.ids[order.unreached[:1]],
        fixable=is_fixable,
    )
    checker.faults.append(fault)


def _check_cycles(checker: RankChecker, data: Graph, control: Graph) -> None:
    components = strong_components(data.merged(control))
    children = control.children()
    circular = components[children] == components[control.parents]
    checker.report(
        "cycle",
        children[circular],
        "its ctrl_deps name node {parent}, which waits for it in turn",
        "drop the control dependencies that lie on a cycle",
        parent=checker.ids[control.parents[circular]],
        repair="dropped ctrl_deps that lie on a cycle",
    )
    _without(checker, "ctrl", control, circular)

    components = strong_components(data)
    children = data.children()
    edges = np.flatnonzero(components[children] == components[data.parents])
    # In a trace that is in order, the edge that points furthest ahead is the likeliest mistake.
    edges = edges[np.argsort(children[edges] - data.parents[edges], kind="stable")]
    cycles, firsts = np.unique(components[children[edges]], return_index=True)
    checker.report(
        "cycle",
        children[edges[firsts]],
        "its data_deps name node {parent}, which waits for it in turn, in a knot of {size:,} nodes",
        "remove one of the cycle's data dependencies; only you can tell which is wrong",
        parent=checker.ids[data.parents[edges[firsts]]],
        size=np.bincount(components)[cycles],
    )


def _check_ids(checker: RankChecker, graph: Graph) -> bool:
    ids = checker.ids
    if (ids[1:] > ids[:-1]).all():
        return True
    firsts = find_ids(ids, ids)
    repeated = firsts != np.arange(len(ids))
    has_dependents = np.bincount(graph.parents, minlength=len(ids))[firsts] > 0
    ambiguous, free = repeated & has_dependents, repeated & ~has_dependents
    checker.report(
        "duplicate-id",
        ambiguous,
        "the nodes at positions {first} and {position} share this id, and other nodes depend on it",
        "give each node an id of its own, and point each dependency at the one that it means",
        first=firsts[ambiguous],
        position=np.flatnonzero(ambiguous),
    )
    checker.report(
        "duplicate-id",
        free,
        "the nodes at positions {first} and {position} share this id",
        "give each node an id of its own",
        first=firsts[free],
        position=np.flatnonzero(free),
        repair="gave new ids to nodes that repeated an earlier one's",
    )
    if free.any():
        checker.edit(free, ids=unused_ids(ids, int(free.sum())))
    return not repeated.any()
