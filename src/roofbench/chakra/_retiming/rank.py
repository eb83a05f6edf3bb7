"""Retimes one rank's trace."""

from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from roofbench._base.errors import InputError
from roofbench.chakra._check.checker import RankChecker
from roofbench.chakra._check.communication import check_messages, check_placement
from roofbench.chakra._check.computation import check_types
from roofbench.chakra._check.groups import Members
from roofbench.chakra._check.rank import process_groups, settle_repeats
from roofbench.chakra._check.repeats import repeating_nodes
from roofbench.chakra._check.structure import check_structure
from roofbench.chakra._costs.nodes import NodeCosts, node_costs
from roofbench.chakra._costs.retimed import RetimeMarker
from roofbench.chakra._encode import plan_rewrite
from roofbench.chakra._kinds import NodeType
from roofbench.chakra._ranks import write_staged
from roofbench.chakra._retiming.edges import Edges
from roofbench.chakra._retiming.edits import timing_edits
from roofbench.chakra._retiming.results import RetimedRank
from roofbench.chakra._retiming.times import Machine, Reals, busiest_ceiling, node_times, simulator_sizes
from roofbench.chakra._trace import Trace, open_trace

_BRIEFEST_FIRST_SECONDS = 1.5e-9


@dataclass
class Retimer:
    """Retimes a workload's ranks in turn, and collects what is to be reported of them."""

    target: Machine
    source: Machine | None
    drops_cpu: bool
    can_be_simulated: bool
    """Whether the workload has the two ranks that the simulator needs."""
    ceiling: str | None
    """The simulator's single peak. Unless the user chose it, the first rank with FLOPs decides it."""
    communicates: bool = False
    has_statistics: bool = True
    groups: dict[int, Members] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    @property
    def final_ceiling(self) -> str:
        """If no rank has FLOPs, any ceiling will do."""
        peaks = self.target.model.peak_compute
        return self.ceiling or max(peaks, key=peaks.__getitem__)

    def retime(self, file: Path, staged: Path, rank: int, path: Path) -> RetimedRank:
        """Writes `staged`, which is to become `path`."""
        trace = open_trace(file, may_map=True)
        with ThreadPoolExecutor(1) as helper:
            try:
                return self._retime(trace, helper, staged, rank, path)
            except InputError as error:
                raise type(error)(f"{file}: {error}") from None

    def _retime(
        self, trace: Trace, helper: Executor, staged: Path, rank: int, path: Path, may_repair: bool = True
    ) -> RetimedRank:
        costs = node_costs(trace, self.target.model, self.target.precision)
        checking = helper.submit(Edges.if_valid, trace, costs.ids)
        repeating = helper.submit(repeating_nodes, trace)
        after, edits, totals = self._retime_nodes(trace, costs)
        edges = checking.result()
        if may_repair and (edges is None or len(repeating.result()) or _has_faulty_nodes(trace, costs)):
            return self._retime(self._repaired(trace, costs), helper, staged, rank, path, may_repair=False)
        if edges is None:
            raise InputError(
                "its data dependencies form a cycle, or name an id that two nodes share; "
                "`roofbench trace check` shows where"
            )

        self.notes += costs.counts.notes
        self.warnings += costs.counts.warnings
        if self.source and costs.mark and costs.mark.target != (named := self.source.model.target):
            self.warnings.append(
                f"the durations were retimed for {costs.mark.target}, but are taken as {named}'s"
            )
        left, dropping = self._drop(edges, costs) if self.drops_cpu else (edges, {})
        if self.can_be_simulated and (first := _instant_first_node(costs, left, after)) is not None:
            after, edits, totals = self._retime_nodes(trace, costs, lengthened=first)
        before, is_timed = costs.micros, totals["compute_seconds_before"] is not None
        is_compute, kept = costs.is_compute, dropping.get("keep", True)
        self.communicates |= bool(costs.is_communication.any())
        self.has_statistics &= not ((costs.is_overhead & kept) | ~(is_compute | costs.is_communication)).any()
        del costs  # The writer and the critical paths can reuse its memory.
        retimed = plan_rewrite(trace, **edits, **dropping)
        writing = helper.submit(write_staged, retimed.pieces(), staged)
        path_after = left.critical_path(after)
        # The simulator works out its own times for all but compute nodes, so only zero is sure to be no
        # longer.
        chain = left.critical_path(after * is_compute) if after.any(where=~is_compute) else path_after
        result = RetimedRank(
            rank=rank,
            file=path,
            dropped_nodes=len(trace) - retimed.node_count,
            critical_path_seconds_before=edges.critical_path(before) / 1e6 if is_timed else None,
            critical_path_seconds_after=path_after,
            finish_lower_bound_seconds=max(chain, totals["compute_seconds_after"], totals["cpu_seconds"]),
            **totals,
        )
        writing.result()
        return result

    def _retime_nodes(
        self, trace: Trace, costs: NodeCosts, lengthened: int | None = None
    ) -> tuple[Reals, dict[str, Any], dict[str, Any]]:
        """Returns each node's new time in seconds, the edits that write it, and totals for `RetimedRank`."""
        model = self.target.model
        self.ceiling = self.ceiling or busiest_ceiling(costs, self.target)
        after, is_compute_bound = node_times(costs, self.target, self.source)
        np.divide(costs.micros, 1e6, out=after, where=~costs.is_covered)
        if self.drops_cpu:
            after[costs.is_overhead] = 0
        if lengthened is not None:
            after[lengthened] = _BRIEFEST_FIRST_SECONDS
        peak = model.peak_compute[self.final_ceiling]
        sizes = simulator_sizes(costs, after, is_compute_bound, peak, self.target.bandwidth)
        micros = np.rint(after * 1e6)
        is_work = costs.is_covered | costs.is_uncovered
        recorded = float(costs.micros.sum(where=is_work)) if costs.is_timed else 0
        totals = {
            "retimed_nodes": int(np.count_nonzero(costs.is_covered)),
            "uncovered_nodes": int(np.count_nonzero(costs.is_uncovered)),
            "compute_seconds_before": recorded / 1e6 if recorded else None,
            "compute_seconds_after": float(after.sum(where=is_work)),
            "uncovered_seconds": float(costs.micros.sum(where=costs.is_uncovered)) / 1e6,
            "cpu_seconds": float(after.sum(where=costs.is_overhead)),
            "compute_seconds_rounded": float(micros.sum(where=is_work)) / 1e6,
            "nodes_rounded_to_zero": int(np.count_nonzero((micros == 0) & (after > 0))),
        }
        mark = RetimeMarker(model.target, peak, self.target.bandwidth)
        return after, timing_edits(trace, costs, mark, micros, *sizes), totals

    def _repaired(self, trace: Trace, costs: NodeCosts) -> Trace:
        """Makes the repairs of `fix` that a converted trace needs to run, or to have a critical path."""
        checker = RankChecker(trace, trace.path or Path(), rank=0, roofline=False)
        settle_repeats(checker, for_repair=True)
        check_structure(checker)
        check_types(checker, np.zeros(len(trace), bool))
        check_messages(checker, *check_placement(checker, costs.is_cpu))
        self.notes += [f"Mended: {change.description}." for change in checker.changes]
        self.groups |= process_groups(checker)  # The repair erases the metadata nodes that declare them.
        return checker.repaired()

    def _drop(self, edges: Edges, costs: NodeCosts) -> tuple[Edges, dict[str, Any]]:
        ids, dropped = costs.ids, costs.is_overhead
        left, keep = edges.without(dropped)
        if (costs.is_communication & edges.has_parents() & ~left.has_parents()).any():
            self.warnings.append(
                "some communication waited for CPU nodes alone, and without them it starts at once"
            )
        if (keep & dropped).any():
            self.notes.append("CPU nodes that join many dependencies stay, and take no time.")
        dependencies = {"data_deps": left.data.dependencies(ids), "ctrl_deps": left.control.dependencies(ids)}
        return left, {"keep": keep, **dependencies}


def _instant_first_node(costs: NodeCosts, edges: Edges, seconds: Reals) -> int | None:
    """A simulator built with assertions aborts if a node ends at the time 0."""
    roots = np.flatnonzero((costs.is_covered | costs.is_uncovered) & ~edges.has_parents())
    first = int(roots[costs.ids[roots].argmin()]) if len(roots) else None
    return first if first is not None and seconds[first] < _BRIEFEST_FIRST_SECONDS else None


def _has_faulty_nodes(trace: Trace, costs: NodeCosts) -> bool:
    """This test is far quicker than the repair, which most traces do not need."""
    if costs.is_compute.all():
        return False
    messages = (costs.types == NodeType.COMM_SEND_NODE) | (costs.types == NodeType.COMM_RECV_NODE)
    return bool(
        (costs.types <= NodeType.METADATA_NODE).any()
        or (costs.is_cpu & costs.is_communication).any()
        or trace.column("comm_tag", nodes=messages).mask.any()
    )
