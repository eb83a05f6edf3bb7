"""Simulates all ranks by ASTRA-sim's rules, and reports who waits for whom if they do not finish."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from roofbench._native import core
from roofbench.chakra._check.findings import Fault, Severity
from roofbench.chakra._check.order import depends_on_order, order_faults
from roofbench.chakra._check.summary import Action, Group, RankSummary, Slot, State
from roofbench.chakra._graph import Graph, Indices, strong_components

# Which ready node takes a slot depends on what ended first, and so on a network that the traces do not
# describe. So communication is simulated at its nominal duration, as nearly free, and as the slowest part.
_NETWORK_SLOWDOWNS = (1.0, 1e-4, 1e4)

States = NDArray[np.uint8]


def find_stalls(summaries: Sequence[RankSummary], member_counts: list[int]) -> list[Fault]:
    """Takes all ranks in order. A stall at every network speed is an error, and at only some a warning."""
    needs_order = depends_on_order(summaries)
    if not needs_order and all((summary.actions == Action.TIMED).all() for summary in summaries):
        return []
    simulation = _Simulation(summaries, member_counts)
    slowdowns = _NETWORK_SLOWDOWNS if simulation.on_network.any() else _NETWORK_SLOWDOWNS[:1]
    found = [simulation.faults(slowdown, needs_order) for slowdown in slowdowns]
    faults = next(filter(None, found), [])
    if all(found):
        return faults
    return [
        replace(fault, severity=Severity.WARNING, message=f"at some network speeds, {fault.message}")
        for fault in faults
    ]


class _Simulation:
    """Holds the nodes of all ranks, numbered consecutively."""

    def __init__(self, summaries: Sequence[RankSummary], member_counts: list[int]) -> None:
        self.summaries = summaries
        self.starts = np.cumsum([0, *(len(summary.ids) for summary in summaries)])
        self.ids = np.concatenate([summary.ids for summary in summaries])
        self.slots = np.concatenate([summary.slots for summary in summaries])
        self.actions = np.concatenate([summary.actions for summary in summaries])
        self.nanoseconds = np.concatenate([summary.nanoseconds for summary in summaries])
        self.graph = Graph(
            np.cumsum(np.concatenate([[0], *(np.diff(summary.graph.offsets) for summary in summaries)])),
            np.concatenate([summary.graph.parents + self.starts[summary.rank] for summary in summaries]),
        )
        self.channels = np.concatenate([summary.channels for summary in summaries])
        self.signatures = np.concatenate([summary.signatures for summary in summaries])
        self.member_counts = np.array(member_counts, np.int64)
        self.on_network = (self.actions == Action.SEND) | (self.actions == Action.COLLECTIVE)

    def faults(self, slowdown: float, needs_order: bool) -> list[Fault]:
        turns = np.full(len(self.ids), -1) if needs_order else None
        states = self._run(slowdown, turns)
        faults = (
            [] if turns is None else list(order_faults(self.summaries, np.split(turns, self.starts[1:-1])))
        )
        if (states != State.DONE).any():
            faults += list(self.silent_stops(states)) or self.deadlocks(states)
        return faults

    def _run(self, slowdown: float, turns: Indices | None) -> States:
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
            turns,
        )
        return states

    def silent_stops(self, states: States) -> Iterator[Fault]:
        """Finds ready nodes that never start although their slot is free. Only a skipped parent does that."""
        holders = self._slot_holders(states)
        unstarted = (states == State.READY) & (holders < 0)
        culprits = np.zeros(len(states), bool)
        culprits[self.graph.parents[unstarted[self.graph.children()]]] = True
        for summary, nodes in self._by_rank(culprits & (self.actions == Action.SKIPPED)):
            yield Fault(
                "silent-stop",
                summary.file,
                "the simulator skips this node, and nothing else on the rank ends to start its dependents",
                "make it a compute node that runs: in roofline mode, with a tensor_size above 0",
                self.ids[nodes],
                fixable=True,
            )

    def deadlocks(self, states: States) -> Iterator[Fault]:
        started = states == State.STARTED
        entered = started & (self.actions == Action.COLLECTIVE)
        held = {summary.rank: int(nodes[0]) for summary, nodes in self._by_rank(entered)}
        # Most waiting receives are only stuck behind a cycle, so report the nodes that lie on one.
        on_cycle = started & self._on_cycles(states)
        if not on_cycle.any():
            on_cycle = started
        awaited: dict[tuple[int, int], int] = {}
        for rank, node in held.items():
            if on_cycle[node]:
                if self._key(node) not in awaited:
                    awaited[self._key(node)] = self._absent_member(rank, held)
                yield self._collective_fault(rank, awaited[self._key(node)], held)
        for summary, nodes in self._by_rank(on_cycle & ~entered):
            positions = np.searchsorted(summary.messages.nodes, nodes - self.starts[summary.rank])
            yield Fault(
                "deadlock",
                summary.file,
                "this receive with tag {tag} waits for a send on rank {peer}, which waits for it in turn",
                "on one of the ranks, let the send go first: it must not depend on the receive",
                self.ids[nodes],
                {"tag": summary.messages.tags[positions], "peer": summary.messages.peers[positions]},
            )

    def _key(self, collective: int) -> tuple[int, int]:
        return int(self.channels[collective]), int(self.signatures[collective])

    def _absent_member(self, rank: int, held: dict[int, int]) -> int:
        """Returns a member that has not joined the collective in which `rank` waits."""
        members = self._group(rank, held[rank]).members or range(len(self.summaries))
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
        return Fault(code, self.summaries[rank].file, message, cure, self.ids[[held[rank]]])

    def _describe(self, rank: int, collective: int) -> str:
        group = self._group(rank, collective)
        listed = self.summaries[rank].collectives[group]
        index = int(np.searchsorted(listed.nodes, collective - self.starts[rank]))
        return f"{listed.describe(index)} in {group}"

    def _group(self, rank: int, collective: int) -> Group:
        groups = self.summaries[rank].collectives.items()
        return next(group for group, listed in groups if collective - self.starts[rank] in listed.nodes)

    def _on_cycles(self, states: States) -> NDArray[np.bool_]:
        """Marks the nodes on a cycle of the wait-for graph, in which channels are numbered after nodes."""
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
        on_cycle: NDArray[np.bool_] = np.bincount(components)[components[:count]] > 1
        return on_cycle

    def _slot_holders(self, states: States) -> Indices:
        """Returns, for each node, the node that occupies its slot, or -1."""
        places = np.repeat(np.arange(len(self.summaries)) * len(Slot), np.diff(self.starts)) + self.slots
        running = np.flatnonzero((states == State.STARTED) & (self.slots != Slot.NONE))
        holders = np.full(len(self.summaries) * len(Slot), -1)
        holders[places[running]] = running
        return holders[places]

    def _by_rank(self, chosen: NDArray[np.bool_]) -> Iterator[tuple[RankSummary, Indices]]:
        nodes = np.flatnonzero(chosen)
        pieces = np.split(nodes, np.searchsorted(nodes, self.starts[1:-1]))
        return ((summary, piece) for summary, piece in zip(self.summaries, pieces, strict=True) if len(piece))
