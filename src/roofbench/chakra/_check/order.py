"""Faults that depend on the order in which each rank starts its nodes."""

from collections.abc import Iterator, Sequence

import numpy as np

from roofbench.chakra._check.findings import Fault
from roofbench.chakra._check.summary import Collectives, RankSummary
from roofbench.chakra._graph import Indices
from roofbench.chakra._kinds import CollectiveType
from roofbench.chakra._simulator import DATASET_SPLITS

STREAM_COUNTER = "stream-counter"


def depends_on_order(summaries: Sequence[RankSummary]) -> bool:
    return any(group.number for summary in summaries for group in summary.collectives)


def order_faults(summaries: Sequence[RankSummary], turns: Sequence[Indices]) -> Iterator[Fault]:
    """`turns` has an array for each rank that orders its nodes by their start; -1 marks one
    that never did."""
    for summary, own in zip(summaries, turns, strict=True):
        yield from _late_groups(summary, own)
    yield from _stream_counters(summaries, turns)


def _late_groups(summary: RankSummary, turns: Indices) -> Iterator[Fault]:
    for group, listed in summary.collectives.items():
        if (declaring := summary.declarations.get(group.number)) is None:
            continue
        known = turns[declaring].min(initial=np.iinfo(np.int64).max, where=turns[declaring] >= 0)
        early = listed.nodes[(turns[listed.nodes] >= 0) & (turns[listed.nodes] < known)]
        if len(early):
            yield Fault(
                "late-group",
                summary.file,
                f"this collective starts before the metadata node that declares {group}, so the "
                f"simulator exits",
                "put the groups in a JSON file, and give it to --comm-group-configuration",
                summary.ids[early],
                fixable=True,
            )


def _streams(listed: Collectives, rank_count: int) -> Indices:
    """The simulator cuts a collective into chunks of a whole size, and gives each a stream."""
    chunks = listed.sizes // DATASET_SPLITS
    is_padded = (listed.types != CollectiveType.ALL_GATHER) & (chunks < rank_count)
    streams = np.where(is_padded, DATASET_SPLITS, -(-listed.sizes // np.maximum(chunks, 1)))
    return np.where(listed.types == CollectiveType.BROADCAST, 0, streams)


def _first_streams(summary: RankSummary, turns: Indices, rank_count: int) -> tuple[Indices, Indices]:
    """The started collectives of the unnamed group, in order, and the number of each one's first stream."""
    groups = summary.collectives
    if not groups:
        return np.zeros(0, np.int64), np.zeros(0, np.int64)
    nodes = np.concatenate([listed.nodes for listed in groups.values()])
    streams = np.concatenate([_streams(listed, rank_count) for listed in groups.values()])
    is_unnamed = np.concatenate(
        [np.full(len(listed.nodes), not (group.number or group.loose)) for group, listed in groups.items()]
    )
    order = np.argsort(turns[nodes])
    order = order[turns[nodes[order]] >= 0]
    before = np.cumsum(streams[order]) - streams[order]
    return nodes[order][is_unnamed[order]], before[is_unnamed[order]]


def _stream_counters(summaries: Sequence[RankSummary], turns: Sequence[Indices]) -> Iterator[Fault]:
    """The unnamed group matches streams by a counter that every other group's collectives advance too."""
    found = [_first_streams(*each, len(summaries)) for each in zip(summaries, turns, strict=True)]
    shared = min(len(nodes) for nodes, _ in found)
    counters = np.array([firsts[:shared] for _, firsts in found])
    for column in np.flatnonzero((counters != counters[0]).any(axis=0))[:1]:
        ahead, behind = int(counters[:, column].argmax()), int(counters[:, column].argmin())
        yield Fault(
            STREAM_COUNTER,
            summaries[ahead].file,
            f"this collective names no group, and never meets that of rank {summaries[behind].rank}: after "
            f"their collectives in groups, the two have used {counters[ahead, column]:,} and "
            f"{counters[behind, column]:,} streams",
            "list all ranks as a numbered group, and give its number as the pg_name of such collectives",
            summaries[ahead].ids[found[ahead][0][[column]]],
            fixable=True,
        )
