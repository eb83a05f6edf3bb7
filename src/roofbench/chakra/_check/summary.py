"""Summarises each rank for the checks across ranks, so that only one trace is in memory at a time."""

from enum import IntEnum
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from roofbench.chakra._check.groups import Members
from roofbench.chakra._graph import Graph, Indices
from roofbench.chakra._kinds import CollectiveType

# These repeat the enumerations of csrc/chakra/stalls.h.
Slot = IntEnum("Slot", "CPU GPU COMM NONE", start=0)
Action = IntEnum("Action", "TIMED SKIPPED SEND RECEIVE COLLECTIVE", start=0)
State = IntEnum("State", "WAITING READY STARTED DONE", start=0)


class Messages(NamedTuple):
    """A rank's sends and receives. `nodes` are positions in its trace."""

    nodes: Indices
    sending: NDArray[np.bool_]
    peers: Indices
    tags: Indices
    sizes: Indices


class Group(NamedTuple):
    """The ranks that take part in a collective.

    A group is `loose` if no rank is known to wait for another. That holds for a broadcast, which the
    simulator only replays, and for a collective over some `dimensions`, whose members the topology decides.
    """

    number: int
    members: Members
    dimensions: tuple[bool, ...] = ()
    loose: bool = False

    def __str__(self) -> str:
        return f"group {self.number}" if self.number else "the group of all ranks"


class Collectives(NamedTuple):
    nodes: Indices
    types: Indices
    sizes: Indices

    def describe(self, index: int) -> str:
        return f"{COLLECTIVE_NAMES[self.types[index]]} of {self.sizes[index]:,} bytes"


class RankSummary(NamedTuple):
    """Communication that cannot be paired is left out, and then `can_simulate` is false."""

    rank: int
    file: Path
    ids: NDArray[np.uint64]
    graph: Graph
    slots: NDArray[np.uint8]
    actions: NDArray[np.uint8]
    nanoseconds: NDArray[np.float64]
    messages: Messages
    collectives: dict[Group, Collectives]
    declarations: dict[int, Indices]
    """The metadata nodes that declare each group which only they declare."""
    channels: NDArray[np.int32]
    signatures: NDArray[np.int32]
    notes: list[str]
    communicates: bool
    can_simulate: bool


COLLECTIVE_NAMES = np.array([kind.name.lower().replace("_", "-") for kind in CollectiveType], dtype=object)


def label_rows(*columns: NDArray[Any]) -> tuple[Indices, int]:
    """Numbers the distinct rows from 0, and counts them."""
    count = len(columns[0])
    varying = [column for column in columns if count and (column != column[0]).any()]
    labels = np.zeros(count, np.int64)
    if not varying:
        return labels, min(count, 1)
    order = np.lexsort(varying)
    changes = np.logical_or.reduce([np.diff(column[order]) != 0 for column in varying])
    labels[order[1:]] = np.cumsum(changes)
    return labels, int(labels[order[-1]]) + 1
