"""Plays all ranks together by the simulator's rules, and says who waits for whom if they do not finish."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from roofbench._native import core
from roofbench.chakra._check.findings import Fault, Severity
from roofbench.chakra._check.matching import Pairing
from roofbench.chakra._check.script import Action, Collectives, Group, Script, Slot, State
from roofbench.chakra._graph import Graph, Indices, strong_components

# Which ready node takes a slot depends on what ended first, and so on a network that the traces do not
# describe. Communication is played at its nominal duration, then as good as free, then as the slowest part.
_NETWORK_SLOWDOWNS = (1.0, 1e-4, 1e4)

States = NDArray[np.uint8]


def find_stalls(scripts: Sequence[Script], pairing: Pairing) -> list[Fault]:
    """Errors if every network stalls, and warnings if some do. `scripts` holds all ranks, in order."""
    if all((script.actions == Action.TIMED).all() for script in scripts):
        return []
    cast = _Cast(scripts, pairing)
    slowdowns = _NETWORK_SLOWDOWNS if cast.on_network.any() else _NETWORK_SLOWDOWNS[:1]
    stalled = [states for states in map(cast.play, slowdowns) if (states != State.DONE).any()]
    if not stalled:
        return []
    faults = list(cast.silent_stops(stalled[0])) or list(cast.deadlocks(stalled[0]))
    if len(stalled) == len(slowdowns):
        return faults
    return [
        replace(fault, severity=Severity.WARNING, message=f"at some network speeds, {fault.message}")
        for fault in faults
    ]


class _Cast:
    """The nodes of all ranks, numbered through."""

    def __init__(self, scripts: Sequence[Script], pairing: Pairing) -> None:
        self.scripts = scripts
        self.starts = np.cumsum([0, *(len(script.ids) for script in scripts)])
        self.ids = np.concatenate([script.ids for script in scripts])
        self.slots = np.concatenate([script.slots for script in scripts])
        self.actions = np.concatenate([script.actions for script in scripts])
        self.nanoseconds = np.concatenate([script.nanoseconds for script in scripts])
        self.graph = Graph(
            np.cumsum(np.concatenate([[0], *(np.diff(script.graph.offsets) for script in scripts)])),
            np.concatenate([script.graph.parents + self.starts[script.rank] for script in scripts]),
        )
        self.channels = np.concatenate([pairing.channels[script.rank] for script in scripts])
        self.signatures = np.concatenate([pairing.signatures[script.rank] for script in scripts])
        self.member_counts = np.array(pairing.member_counts, np.int64)
        self.on_network = (self.actions == Action.SEND) | (self.actions == Action.COLLECTIVE)

    def play(self, slowdown: float) -> States:
        states = np.empty(len(self.ids), np.uint8)
        core.find_stalls(
            self.starts,
            *self.graph,
            self.ids,
            self.slots,
            self.actions,
            self.channels,
            self.signatures,
            self.member_counts,
            np.where(self.on_network, self.nanoseconds * slowdown, self.nanoseconds),
            states,
        )
        return states

    def silent_stops(self, states: States) -> Iterator[Fault]:
        """Nodes that are ready and have a free slot, which only a skipped parent can leave behind."""
        holders = self._slot_holders(states)
        forgotten = (states == State.READY) & (holders < 0)
        culprits = np.zeros(len(states), bool)
        culprits[self.graph.parents[forgotten[self.graph.children()]]] = True
        for script, nodes in self._by_rank(culprits & (self.actions == Action.SKIPPED)):
            yield Fault(
                "silent-stop",
                script.file,
                "the simulator skips this node, and nothing else on the rank ends to start its dependents",
                "make it a compute node that runs: in roofline mode, with a tensor_size above 0",
                self.ids[nodes],
                fixable=True,
            )

    def deadlocks(self, states: States) -> Iterator[Fault]:
        started = states == State.STARTED
        entered = started & (self.actions == Action.COLLECTIVE)
        held = {script.rank: int(nodes[0]) for script, nodes in self._by_rank(entered)}
        # Most receives that wait are only victims, of a circle that they are no part of.
        circling = started & self._in_circles(states)
        if not circling.any():
            circling = started
        awaited: dict[tuple[int, int], int] = {}
        for rank, node in held.items():
            if circling[node]:
                if self._key(node) not in awaited:
                    awaited[self._key(node)] = self._absent_member(rank, held)
                yield self._collective_fault(rank, awaited[self._key(node)], held)
        for script, nodes in self._by_rank(circling & ~entered):
            positions = np.searchsorted(script.messages.nodes, nodes - self.starts[script.rank])
            yield Fault(
                "deadlock",
                script.file,
                "this receive with tag {tag} waits for a send on rank {peer}, which waits for it in turn",
                "on one of the ranks, let the send go first: it must not depend on the receive",
                self.ids[nodes],
                {"tag": script.messages.tags[positions], "peer": script.messages.peers[positions]},
            )

    def _key(self, collective: int) -> tuple[int, int]:
        return int(self.channels[collective]), int(self.signatures[collective])

    def _absent_member(self, rank: int, held: dict[int, int]) -> int:
        """A rank that has not joined the collective in which this one is."""
        members = self._find(rank, held[rank])[0].members or range(len(self.scripts))
        key = self._key(held[rank])
        return next(member for member in members if member not in held or self._key(held[member]) != key)

    def _collective_fault(self, rank: int, other: int, held: dict[int, int]) -> Fault:
        if other in held:
            cause = f"is in node {self.ids[held[other]]}, the {self._describe(other, held[other])}"
            code = "collective-order"
            cure = "start collectives in one order on all ranks, by making each depend on the one before"
        else:
            cause, code = "cannot reach its own", "deadlock"
            cure = "put messages and collectives in the same order on all ranks"
        message = f"this {self._describe(rank, held[rank])} waits for rank {other}, which {cause}"
        return Fault(code, self.scripts[rank].file, message, cure, self.ids[[held[rank]]])

    def _find(self, rank: int, collective: int) -> tuple[Group, Collectives, int]:
        position = collective - self.starts[rank]
        groups = self.scripts[rank].collectives
        group = next(group for group, listed in groups.items() if position in listed.nodes)
        return group, groups[group], int(np.searchsorted(groups[group].nodes, position))

    def _describe(self, rank: int, collective: int) -> str:
        group, listed, index = self._find(rank, collective)
        return f"{listed.describe(index)} in {group}"

    def _in_circles(self, states: States) -> NDArray[np.bool_]:
        """Which nodes wait, through others, for themselves. A channel is a vertex too, after the nodes."""
        count = len(states)
        children, holders = self.graph.children(), self._slot_holders(states)
        blocking = states[self.graph.parents] != State.DONE
        queued = np.flatnonzero((states == State.READY) & (holders >= 0))
        started = np.flatnonzero(states == State.STARTED)
        awaited = np.flatnonzero(self.on_network & (states < State.STARTED))
        channels = self.channels.astype(np.int64) + count
        waiters = np.concatenate([children[blocking], queued, started, channels[awaited]])
        causes = np.concatenate([self.graph.parents[blocking], holders[queued], channels[started], awaited])
        order = np.argsort(waiters, kind="stable")
        offsets = np.searchsorted(waiters[order], np.arange(count + len(self.member_counts) + 1))
        components = strong_components(Graph(offsets, causes[order]))
        circling: NDArray[np.bool_] = np.bincount(components)[components[:count]] > 1
        return circling

    def _slot_holders(self, states: States) -> Indices:
        """For each node, the one that occupies its slot, or -1."""
        places = np.repeat(np.arange(len(self.scripts)) * len(Slot), np.diff(self.starts)) + self.slots
        running = np.flatnonzero((states == State.STARTED) & (self.slots != Slot.NONE))
        holders = np.full(len(self.scripts) * len(Slot), -1)
        holders[places[running]] = running
        return holders[places]

    def _by_rank(self, chosen: NDArray[np.bool_]) -> Iterator[tuple[Script, Indices]]:
        nodes = np.flatnonzero(chosen)
        pieces = np.split(nodes, np.searchsorted(nodes, self.starts[1:-1]))
        return ((script, piece) for script, piece in zip(self.scripts, pieces, strict=True) if len(piece))
