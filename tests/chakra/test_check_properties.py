"""The check on workloads drawn at random: against a plain model of the simulator, and against its own fix."""

import itertools
from pathlib import Path
from tempfile import TemporaryDirectory

from hypothesis import given, settings
from hypothesis import strategies as st

import roofbench as rb
from roofbench.chakra import Trace, TraceBuilder, _schema
from roofbench.chakra._builder import make_attribute
from roofbench.chakra._kinds import PORTABLE_KINDS

RANKS = range(3)
GROUPS = {3: (0, 1, 2), 1: (0, 1), 2: (1, 2)}
EVENTS = st.one_of(
    st.tuples(st.just("collective"), st.sampled_from(list(GROUPS)), st.sampled_from([8, 16])),
    st.tuples(st.just("message"), st.sampled_from(list(itertools.permutations(RANKS, 2))), st.just(8)),
)


@st.composite
def programs(draw):
    """Each rank's part of some events, in the common order or in one of its own."""
    events = draw(st.lists(EVENTS, min_size=1, max_size=7))
    parts = [
        [event for event in events if rank in (GROUPS[event[1]] if event[0] == "collective" else event[1])]
        for rank in RANKS
    ]
    return [draw(st.one_of(st.just(part), st.permutations(part))) for part in parts]


def finishes(parts):
    """Ranks that each do one thing at a time, so that no timing matters."""
    parts, in_flight = [list(part) for part in parts], []

    def step(rank):
        kind, who, _ = event = parts[rank][0]
        movers = GROUPS[who] if kind == "collective" else [rank]
        if any(parts[mover][:1] != [event] for mover in movers):
            return False
        if kind == "message" and rank == who[0]:
            in_flight.append(event)
        elif kind == "message":
            if event not in in_flight:
                return False
            in_flight.remove(event)
        for mover in movers:
            del parts[mover][0]
        return True

    while any(parts[rank] and step(rank) for rank in RANKS):
        pass
    return not any(parts)


@given(programs())
def test_a_stall_is_reported_exactly_when_sequential_ranks_stall(parts):
    with TemporaryDirectory() as folder:
        Path(folder, "w.json").write_text('{"1": [0, 1], "2": [1, 2], "3": [0, 1, 2]}')
        for rank, part in enumerate(parts):
            builder = TraceBuilder(rank=rank)
            latest = builder.compute(duration_micros=rank)
            for kind, who, size in part:
                if kind == "collective":
                    latest = builder.collective("all_gather", size, group=who, after=latest)
                elif rank == who[0]:
                    latest = builder.send(who[1], size, after=latest)
                else:
                    latest = builder.receive(who[0], size, after=latest)
            Path(folder, f"w.{rank}.et").write_bytes(builder.build().to_bytes())
        result = rb.chakra.check(Path(folder, "w"))
    assert result.ok == finishes(parts)
    assert not result.warnings
    assert set(result.counts) <= {"deadlock", "collective-order"}


SMALL = st.integers(0, 4)
VALUES = st.one_of(
    st.tuples(st.sampled_from(["int32", "int64", "uint64", "double"]), st.integers(0, 2)),
    st.sampled_from(
        [
            *[
                ("bool", True),
                ("int64", -1),
                ("uint64", 2**64 - 1),
                ("double", float("inf")),
                ("string", "1"),
            ],
            *[("bytes", b"1"), ("bool_list", [False]), ("int32_list", [1]), ("string_list", [])],
        ]
    ),
)
NODES = st.builds(
    lambda attributes, **fields: _schema.Node(
        attr=[make_attribute(name, *value) for name, value in attributes.items()], **fields
    ),
    st.dictionaries(st.sampled_from(list(PORTABLE_KINDS)), VALUES, min_size=3),
    id=SMALL,
    type=st.integers(0, 8),
    data_deps=st.lists(SMALL, max_size=1),
    ctrl_deps=st.lists(SMALL, max_size=2),
)


@settings(max_examples=60)
@given(st.lists(st.lists(NODES, max_size=4), min_size=1, max_size=2), st.booleans())
def test_the_fix_removes_what_is_marked_fixable_and_loses_no_node(ranks, roofline):
    with TemporaryDirectory() as folder:
        for rank, nodes in enumerate(ranks):
            Path(folder, f"w.{rank}.et").write_bytes(Trace.from_nodes(nodes).to_bytes())
        before = rb.chakra.check(Path(folder, "w"), roofline=roofline)
        fixed = rb.chakra.fix(Path(folder, "w"), Path(folder, "out"), roofline=roofline)

    def fixable(result):
        return {(found.code, found.file.name, found.node) for found in result.findings if found.fixable}

    assert not fixable(before) & fixable(fixed.remaining)
    assert bool(fixed.changes) == bool(fixable(before))
    assert fixed.remaining.node_count == sum(len(nodes) or 1 for nodes in ranks)
    assert all(found.message for found in fixed.remaining.findings)
