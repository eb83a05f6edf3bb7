"""Finds the instructions that make up a block's dependency chains, through registers and through memory.

Round latencies only choose among the paths. What a chain costs is then measured.
"""

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

from roofbench._code.isa.chains import LOAD_LATENCY, Machine, Step

_ITERATIONS = 24
# By these iterations a chain has settled, and a path traced back from the last one has joined it.
_STEADY = range(8, 16)


class _Event(NamedTuple):
    end: int
    iteration: int
    number: int
    cause: int | None  # the index of the event that it waited for longest


def _run(instructions: Sequence[Sequence[Step]], iterations: int) -> list[_Event]:
    machine, events = Machine(), list[_Event]()
    producers: dict[Hashable, int] = {}
    for iteration in range(iterations):
        for number, steps in enumerate(instructions):
            for step in steps:
                inputs: list[tuple[Hashable, int]] = [(machine.place(each), 0) for each in step.reads]
                for load in step.loads:
                    places = load.base, load.index_register, machine.address(load)
                    inputs += [(place, LOAD_LATENCY) for place in places]
                waits = [
                    (events[cause].end + delay, cause)
                    for place, delay in inputs
                    if (cause := producers.get(place)) is not None
                ]
                start, cause = max(waits, default=(LOAD_LATENCY * bool(step.loads), None))
                outputs = [*map(machine.address, step.stores), *map(machine.place, step.writes)]
                producers |= dict.fromkeys(outputs, len(events))
                events.append(_Event(start + step.latency, iteration, number, cause))
                machine.run(step, is_free=True)
    return events


def _ancestry(events: Sequence[_Event], index: int | None) -> Iterator[int]:
    while index is not None:
        yield index
        index = events[index].cause


def carried_chains(instructions: Sequence[Sequence[Step]]) -> list[tuple[int, ...]]:
    """The instructions of each chain that runs from one iteration into the next, longest chain first."""
    events = _run(instructions, _ITERATIONS)
    last = [index for index, event in enumerate(events) if event.iteration == _ITERATIONS - 1]
    seen: set[int] = set()
    chains: dict[tuple[int, ...], None] = {}
    for end in sorted(last, key=lambda index: -events[index].end):
        members = set()
        for index in _ancestry(events, end):
            if index in seen:
                break
            seen.add(index)
            if events[index].iteration in _STEADY:
                members.add(events[index].number)
            elif events[index].iteration < _STEADY.start and events[end].end >= _ITERATIONS // 2:
                chains[tuple(sorted(members))] = None
                break
    # An accumulator that is fed through a counter's loads keeps pace with that counter, which hides it above.
    writers = Counter(place for steps in instructions for step in steps for place in step.writes)
    for number, steps in enumerate(instructions):
        is_own_input = any(writers[place] == 1 for step in steps[-1:] for place in step.reads & step.writes)
        if is_own_input and not steps[-1].constant_step and not any(number in chain for chain in chains):
            chains[number,] = None
    return [chain for chain in chains if chain]


def longest_path(instructions: Sequence[Sequence[Step]]) -> tuple[int, ...]:
    """The instructions of the longest chain inside one iteration."""
    events = _run(instructions, 1)
    end = max(range(len(events)), key=lambda index: (events[index].end, index))
    return tuple(sorted({events[index].number for index in _ancestry(events, end)}))
