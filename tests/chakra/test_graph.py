"""The graph routines against their definitions, on small random graphs and on very long chains."""

import random

import numpy as np
import pytest

from roofbench.chakra._encode import encode_nodes, join_records
from roofbench.chakra._graph import (
    NO_NODE,
    Graph,
    bypass,
    find_ids,
    longest_path,
    strong_components,
    topological_order,
)


def graph_of(lists):
    return Graph(
        np.cumsum([0, *map(len, lists)]), np.array([p for parents in lists for p in parents], np.int64)
    )


def lists_of(graph):
    return [graph.parents[a:b].tolist() for a, b in zip(graph.offsets, graph.offsets[1:], strict=False)]


def random_lists(*, acyclic):
    rng = random.Random(acyclic)
    for _ in range(300):
        count = rng.randint(0, 14)
        rank = rng.sample(range(count), count)
        yield (
            rng,
            [
                rng.choices(
                    [NO_NODE, *(p for p in range(count) if not acyclic or rank[p] < rank[node])],
                    k=rng.randint(0, 4 if acyclic else 2),
                )
                for node in range(count)
            ],
        )


def ancestors(lists):
    found = [set(parents) - {NO_NODE} for parents in lists]
    for middle in range(len(lists)):
        for each in found:
            if middle in each:
                each |= found[middle]
    return found


@pytest.mark.parametrize(
    ("ids", "expected"),
    [
        ([], [-1, -1, -1, -1]),
        ([5, 6, 7], [-1, 0, 2, -1]),
        ([2**64 - 1, 0], [1, -1, -1, 0]),
        ([7, 0, 7, 2**64 - 1], [1, -1, 0, 3]),
    ],
)
def test_ids_become_their_first_position(ids, expected):
    assert find_ids(ids, [0, 5, 7, 2**64 - 1]).tolist() == expected


def test_many_ids_with_equal_low_bits():
    order = np.random.default_rng(0).permutation(200_000)
    ids = order.astype(np.uint64) << np.uint64(40)
    assert np.array_equal(find_ids(ids, ids[order]), order)
    assert (find_ids(ids, ids + np.uint64(1)) == NO_NODE).all()


def test_a_trace_gives_its_graph():
    ids = [30, 10, 20]
    trace = join_records(
        [encode_nodes(ids, data_deps=([0, 2, 2, 3], [20, 99, 10]), ctrl_deps=([0, 1, 2, 2], [10, 10]))]
    )
    data, control = (Graph.of(trace.dependencies(kind), ids) for kind in ("data", "ctrl"))
    assert lists_of(data) == [[2, NO_NODE], [], [1]]
    both = data.merged(control)
    assert lists_of(both) == [[2, NO_NODE, 1], [1], [1]]
    assert lists_of(Graph(*both.dependencies(ids))) == [[20, 10], [10], [10]]


@pytest.mark.parametrize("acyclic", [False, True])
@pytest.mark.parametrize("absent_blocks", [False, True])
def test_order(acyclic, absent_blocks):
    for _, lists in random_lists(acyclic=acyclic):
        above = ancestors(lists)
        stuck = {
            n for n, parents in enumerate(lists) if n in above[n] or (absent_blocks and NO_NODE in parents)
        }
        # A node that waits for itself never starts, which is how an absent parent can be made to block.
        edges = [[n if absent_blocks and p == NO_NODE else p for p in ps] for n, ps in enumerate(lists)]
        reached, unreached = map(list, topological_order(graph_of(edges)))
        assert unreached == [node for node in range(len(lists)) if (above[node] | {node}) & stuck]
        assert sorted(reached + unreached) == list(range(len(lists)))
        assert all(above[node] <= set(reached[:position]) for position, node in enumerate(reached))


def test_components():
    for _, lists in random_lists(acyclic=False):
        above, labels = ancestors(lists), strong_components(graph_of(lists)).tolist()
        assert set(labels) == set(range(len(set(labels))))
        for node, label in enumerate(labels):
            together = {node} | {other for other in above[node] if node in above[other]}
            assert {other for other, theirs in enumerate(labels) if theirs == label} == together
            assert all(labels[other] <= label for other in above[node])


def test_longest_path():
    for rng, lists in random_lists(acyclic=True):
        weights = [rng.randint(0, 9) for _ in lists]
        finish = weights
        for _ in lists:
            finish = [
                w + max((finish[p] for p in ps if p >= 0), default=0)
                for w, ps in zip(weights, lists, strict=True)
            ]
        path = longest_path(graph_of(lists), weights)
        assert path.finish.tolist() == finish
        assert path.length == max(finish, default=0) == sum(weights[node] for node in path.nodes)
        assert all(parent in lists[node] for parent, node in zip(path.nodes, path.nodes[1:], strict=False))


def test_longest_path_leaves_out_what_is_never_reached():
    path = longest_path(graph_of([[], [0, 2], [1], [0]]), [1, 10, 10, 2])
    assert (path.length, path.nodes.tolist()) == (3, [0, 3])
    assert np.isnan(path.finish).tolist() == [False, True, True, False]


@pytest.mark.parametrize("limit", [1, 2, 16])
def test_bypassing_keeps_who_waits_for_whom(limit):
    for rng, lists in random_lists(acyclic=True):
        wanted = np.array([rng.random() < 0.5 for _ in lists], bool)
        graph, keep = bypass(graph_of(lists), wanted, limit=limit)
        kept = set(np.flatnonzero(keep).tolist())
        assert (keep >= wanted).all() and (limit < 16 or (keep == wanted).all())  # noqa: PT018
        before = ancestors(lists)
        assert ancestors(lists_of(graph)) == [
            before[n] & kept if n in kept else set() for n in range(len(lists))
        ]
        assert all(len(parents) == len(set(parents)) for parents in lists_of(graph))


def test_bypassing_keeps_a_node_that_would_multiply_edges():
    side = 1000
    hub = graph_of([[]] * side + [list(range(side))] + [[side]] * side)
    graph, keep = bypass(hub, np.arange(2 * side + 1) != side)
    assert keep.all()
    assert lists_of(graph) == lists_of(hub)


def test_bypassing_a_chain_that_gathers_parents_stays_linear():
    # Each step is a kept source, a dropped link that also waits for the link before, and a kept child.
    steps = 20_000
    lists = [ps for s in range(0, 3 * steps, 3) for ps in ([], [s, s - 2 if s else NO_NODE], [s + 1])]
    graph, keep = bypass(graph_of(lists), np.arange(3 * steps) % 3 != 1)
    assert len(graph.parents) < 16 * 3 * steps
    assert keep.sum() < 2.1 * steps


def test_bypassing_refuses_only_a_cycle_of_dropped_nodes():
    ring = graph_of([[2], [0], [1]])
    assert lists_of(bypass(ring, [True, False, False])[0]) == [[0], [], []]
    with pytest.raises(ValueError, match="cycle"):
        bypass(ring, [False, False, False])


def test_a_million_nodes_that_each_wait_for_the_next():
    count = 1_000_000
    chain = Graph(np.arange(count + 1), np.append(np.arange(1, count), NO_NODE))
    backwards = np.arange(count)[::-1]
    assert np.array_equal(topological_order(chain).reached, backwards)
    assert np.array_equal(strong_components(chain), backwards)
    assert np.array_equal(longest_path(chain, 1).nodes, backwards)
    assert bypass(chain, backwards % (count - 1) == 0)[0].parents.tolist() == [count - 1]
    chain.parents[-1] = 0
    assert not strong_components(chain).any()


@pytest.mark.parametrize(
    ("offsets", "parents"), [([0, 1], [1]), ([0, 1], [-2]), ([0, 2], [0]), ([0, 2, 1], [0]), ([], [])]
)
def test_a_broken_graph_never_reaches_c(offsets, parents):
    with pytest.raises(ValueError, match=r"outside|offsets"):
        strong_components(Graph(np.array(offsets), np.array(parents)))
