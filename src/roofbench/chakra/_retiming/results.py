"""The results of `retime`."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from roofbench._roofline.model import RooflineModel


@dataclass(frozen=True, kw_only=True)
class RetimedRank:
    """The outcome for one rank. Compute time is the sum over the retimed and the uncovered nodes."""

    rank: int
    """The rank's number."""
    file: Path
    """The retimed trace."""
    retimed_nodes: int
    """How many nodes got a new duration."""
    uncovered_nodes: int
    """How many compute nodes kept their duration, because they have no counts and no rule covers them."""
    dropped_nodes: int
    """How many of the host's nodes `cpu="drop"` removed."""
    compute_seconds_before: float | None
    """The recorded compute time, or None if the trace has no durations."""
    compute_seconds_after: float
    """The new compute time, before any rounding."""
    uncovered_seconds: float
    """The part of both compute times that no rule covers."""
    cpu_seconds: float
    """The recorded time of the host's own nodes that are kept, which is no part of the compute times."""
    critical_path_seconds_before: float | None
    """The longest chain of dependencies within the rank, or None if the trace has no durations."""
    critical_path_seconds_after: float
    """The same with the new times, and communication as recorded. It is no forecast of the finish."""
    finish_lower_bound_seconds: float = 0.0
    """The rank cannot finish sooner, even if communication is free. A simulation may take many
    times as long."""
    compute_seconds_rounded: float
    """The sum of the durations as written, in whole microseconds, which is what a replay gives."""
    nodes_rounded_to_zero: int
    """How many nodes have a new time so short that their duration is written as 0."""


@dataclass(frozen=True, kw_only=True)
class RetimeResult:
    """What `retime` wrote."""

    model: RooflineModel = field(repr=False)
    """The model that the workload was retimed for."""
    from_model: RooflineModel | None = field(repr=False)
    """The model that it was recorded on, if one was given."""
    prefix: Path
    """The retimed files are `<prefix>.<rank>.et`."""
    ranks: tuple[RetimedRank, ...]
    """The outcome for each rank, in ascending order."""
    precision: str
    """The label of the model's compute ceiling that serves as the simulator's peak."""
    system: Mapping[str, float]
    """ASTRA-sim's keys `roofline-enabled`, `peak-perf` (TFLOP/s) and `local-mem-bw` (GB/s)."""
    system_file: Path
    """The simulator's system file, which holds those keys."""
    run_script: Path | None = None
    """A shell script that runs the simulator on these files."""
    finish_lower_bound_seconds: float = 0.0
    """The largest of the ranks' bounds."""
    notes: tuple[str, ...]
    """Notes on how the trace was read and repaired."""
    warnings: tuple[str, ...]
    """What may make the figures wrong. Each was also issued as an `InputWarning`."""
