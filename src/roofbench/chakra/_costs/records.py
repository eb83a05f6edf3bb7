"""Reads the fields of a node that are needed to attribute costs to operators."""

import re
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from roofbench._operators.operands import IOText
from roofbench.chakra._trace import Trace

# The older converter cuts an operator into `name(0)`, `name(1)`... around its launches.
_PIECE = re.compile(r"\(\d+\)$")


class Record(NamedTuple):
    position: int
    id: int
    name: str
    inputs: IOText
    outputs: IOText
    parent: int | None = None
    """The id of the control parent."""
    thread: int | None = None
    micros: int = 0

    @property
    def operator(self) -> str:
        return _PIECE.sub("", self.name)

    @property
    def is_later_piece(self) -> bool:
        return self.name != self.operator and not self.name.endswith("(0)")


def read_records(trace: Trace, positions: NDArray[np.int64]) -> list[Record]:
    """Returns the records in order of id, which is the order in which the operators started."""
    sides = [[f"{side}.{part}" for part in ("values", "shapes", "types")] for side in ("inputs", "outputs")]
    names = ["id", "name", "tid", "duration_micros", *sides[0], *sides[1]]
    cells = {name: column.tolist() for name, column in trace.columns(names, nodes=positions).items()}
    inputs, outputs = (zip(*(cells[name] for name in side), strict=True) for side in sides)
    offsets, ids = trace.dependencies("ctrl")
    parents = (int(ids[offsets[at]]) if offsets[at] < offsets[at + 1] else None for at in positions)
    fields = cells["id"], cells["name"], inputs, outputs, parents, cells["tid"], cells["duration_micros"]
    return sorted(map(Record, positions.tolist(), *fields), key=lambda record: record.id)
