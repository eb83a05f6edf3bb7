"""What the checks across ranks keep of each rank, so that only one trace is in memory at a time."""

from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from roofbench.chakra._check.groups import Members
from roofbench.chakra._graph import Graph, Indices
from roofbench.chakra._kinds import CollectiveType


# These three repeat the enumerations of csrc/chakra/stalls.h.
class Slot(IntEnum):
    CPU = 0
    GPU = 1
    COMM = 2
    NONE = 3


class Action(IntEnum):
    TIMED = 0
    SKIPPED = 1
    SEND = 2
    RECEIVE = 3
    COLLECTIVE = 4


class State(IntEnum):
    WAITING = 0
    READY = 1
    STARTED = 2
    DONE = 3


@dataclass(frozen=True)
class Messages:
    """A rank's sends and receives. `nodes` are positions in its trace."""

    nodes: Indices
    sending: NDArray[np.bool_]
    peers: Indices
    tags: Indices
    sizes: Indices


@dataclass(frozen=True)
class Group:
    """Who takes part in a collective.

    The simulator replays a broadcast, and the topology decides who shares a collective over some
    `dimensions`. Either is `loose`: no rank is known to wait for another.
    """

    number: int
    members: Members
    dimensions: tuple[bool, ...] = ()
    loose: bool = False

    def __str__(self) -> str:
        return f"group {self.number}" if self.number else "the group of all ranks"


@dataclass(frozen=True)
class Collectives:
    nodes: Indices
    types: Indices
    sizes: Indices

    def describe(self, index: int) -> str:
        return f"{COLLECTIVE_NAMES[self.types[index]]} of {self.sizes[index]:,} bytes"


@dataclass(frozen=True)
class Script:
    """One rank. Communication that cannot be paired is left out, and then it is not `playable`."""

    rank: int
    file: Path
    ids: NDArray[np.uint64]
    graph: Graph
    slots: NDArray[np.uint8]
    actions: NDArray[np.uint8]
    nanoseconds: NDArray[np.float64]
    messages: Messages
    collectives: dict[Group, Collectives]
    communicates: bool
    playable: bool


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


def occurrences(labels: Indices) -> Indices:
    """For each label, how many equal ones come before it."""
    order = np.argsort(labels, kind="stable")
    counts = np.bincount(labels)
    earlier = np.empty(len(labels), np.int64)
    earlier[order] = np.arange(len(labels)) - np.repeat(np.cumsum(counts) - counts, counts)
    return earlier
