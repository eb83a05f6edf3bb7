"""The instructions of hot rows, with their samples and source lines."""

from typing import NamedTuple

from roofbench._code.isa.running import running_code
from roofbench._programs.parts import Part

_MOST_INSTRUCTIONS = 300


class ListedInstruction(NamedTuple):
    address: int
    text: str
    seconds: float
    runs: float | None
    source: str | None = None


def list_part(part: Part) -> list[ListedInstruction]:
    """Of a long part, it keeps the blocks with the most time."""
    graph, listed = part.function.graph, list[ListedInstruction]()
    seconds = dict.fromkeys(part.blocks, 0.0)
    for address, spot in part.spots.items():
        seconds[graph.block_at(address)] += spot.seconds
    for block in sorted(seconds, key=seconds.__getitem__, reverse=True):
        runs = max(float(part.counts.runs[block]), 0) if part.counts else None
        if len(listed) >= _MOST_INSTRUCTIONS or not (seconds[block] or part.loop or runs):
            continue
        start = graph.starts[block]
        for address, text in running_code().list_code(part.function.code(start, graph.ends[block]), start):
            spent = part.spots[address].seconds if address in part.spots else 0
            listed.append(ListedInstruction(address, text, spent, runs))
    return sorted(listed)
