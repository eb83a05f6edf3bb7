"""Attributes that a node has twice. The simulator reads the first value, and roofbench the last."""

from typing import Any

import numpy as np

from roofbench._native import core
from roofbench.chakra import _wire
from roofbench.chakra._encode import join_records
from roofbench.chakra._graph import Indices
from roofbench.chakra._kinds import PORTABLE_KINDS
from roofbench.chakra._trace import Trace, records_of


def repeating_nodes(trace: Trace) -> Indices:
    """The positions of the nodes that repeat an attribute which the simulator reads."""
    return np.flatnonzero(core.trace_repeats(*records_of(trace), [name.encode() for name in PORTABLE_KINDS]))


def without_repeats(trace: Trace, positions: Indices, *, keeps_first: bool) -> Trace:
    data, offsets = records_of(trace)
    parts: list[Any] = []
    copied = offsets[0]
    for position in positions.tolist():
        node, seen = trace[position], set()
        indices = range(len(node.attr))
        spare = []
        for index in indices if keeps_first else reversed(indices):
            name = node.attr[index].name
            spare += [index] * (name in seen and name in PORTABLE_KINDS)
            seen.add(name)
        for index in sorted(spare, reverse=True):
            del node.attr[index]
        parts += [data[copied : offsets[position]], _wire.framed(node.SerializeToString())]
        copied = offsets[position + 1]
    return join_records([*parts, data[copied:]], trace.header)
