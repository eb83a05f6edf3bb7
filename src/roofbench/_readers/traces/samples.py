"""A Chakra trace as samples: a row for each node with counts, and for each operator that a rule covers."""

import numpy as np
import polars as pl

from roofbench._base.errors import InputError
from roofbench._base.files import StrPath
from roofbench._readers.source import Source
from roofbench._roofline.ceilings import nearest_precision
from roofbench._roofline.model import RooflineModel
from roofbench.chakra._costs.declared import NO_PRECISION, PRECISIONS, default_ceiling
from roofbench.chakra._costs.nodes import NodeCosts, node_costs
from roofbench.chakra._trace import Trace, read

_BRIEF_MICROS = 10
_NOTABLE_UNCOVERED_SHARE = 0.05
_NAMES_SHOWN, _LONGEST_NAME = 3, 60


def trace_source(path: StrPath, name: str, model: RooflineModel | None, precision: str | None) -> Source:
    """`precision` is for the nodes that have no element type."""
    if model is None:
        raise InputError(f"{name} is a Chakra trace, which holds no ceilings: give a model")
    trace = read(path)
    try:
        costs = node_costs(trace, model, precision)
        if not costs.is_covered.any():
            raise InputError(_why_empty(costs))
        labels, assumed = _ceilings(costs, model, precision)
    except InputError as error:
        raise type(error)(f"{name}: {error}") from None
    frame = _rows(trace, costs, labels)
    coverage, is_notable = _coverage(trace, costs)
    notes = [*costs.counts.notes, coverage, *_other_notes(costs, frame)]
    warnings = [*costs.counts.warnings, *assumed]
    if is_notable:
        warnings.append("much of the trace is covered by no rule, and is missing from the totals")
    return Source(
        name, frame.lazy(), notes=tuple(notes), warnings=tuple(f"{name}: {text}" for text in warnings)
    )


def _why_empty(costs: NodeCosts) -> str:
    if not costs.is_compute.any():
        return "the trace has no compute nodes to classify"
    return "no compute node has both num_ops and tensor_size, or PyTorch shapes that a rule covers"


def _ceilings(
    costs: NodeCosts, model: RooflineModel, precision: str | None
) -> tuple[dict[int, str], list[str]]:
    labels, warnings = {}, []
    for code in np.unique(costs.counts.precisions[costs.is_covered]).tolist():
        if code == NO_PRECISION:
            labels[code] = str(default_ceiling(model, precision))
            continue
        label, warning = nearest_precision(model, PRECISIONS[code])
        labels[code] = str(label)
        warnings += [warning] if warning else []
    return labels, list(dict.fromkeys(warnings))


def _rows(trace: Trace, costs: NodeCosts, labels: dict[int, str]) -> pl.DataFrame:
    """The samples, in the order of the trace."""
    counts, operators = costs.counts, costs.operators
    own = np.flatnonzero(costs.is_declared)
    positions = np.concatenate([own, np.array([operator.nodes[0] for operator in operators], np.int64)])
    works = [operator.cost.work for operator in operators]
    micros = np.append(costs.micros[own], [costs.micros[operator.nodes].sum() for operator in operators])

    def texts(for_own: str | None, for_operators: list[str | None]) -> pl.Series:
        return pl.repeat(for_own, len(own), dtype=pl.String, eager=True).append(
            pl.Series(for_operators, dtype=pl.String)
        )

    names = trace.column("name", nodes=own).data.tolist() + [operator.name for operator in operators]
    columns = {
        "node_id": costs.ids[positions],
        "name": pl.Series(names, dtype=pl.String),
        "rule": texts("num_ops", [operator.cost.family for operator in operators]),
        "longest_kernel": texts(None, [operator.kernel for operator in operators]),
        "node_count": np.append(np.ones(len(own)), [len(each.nodes) for each in operators]).astype(np.int64),
        "precision": pl.Series(counts.precisions[positions]).replace_strict(labels, return_dtype=pl.String),
        "flops": np.append(counts.flops[own], [float(work.flops) for work in works]),
        "bytes": np.append(counts.bytes[own], [float(work.bytes) for work in works]),
        "seconds": pl.Series(np.where((micros > 0) & costs.is_timed, micros / 1e6, np.nan), nan_to_null=True),
    }
    frame = pl.DataFrame(columns)
    return frame[np.argsort(positions)] if operators else frame


def _coverage(trace: Trace, costs: NodeCosts) -> tuple[str, bool]:
    """Says how much no rule covers, and whether that is enough for a warning."""
    is_work = costs.is_covered | costs.is_uncovered
    nodes, missed = int(is_work.sum()), int(costs.is_uncovered.sum())
    micros = costs.micros * costs.is_timed
    time = float(micros.sum(where=is_work))
    share = float(micros.sum(where=costs.is_uncovered)) / time if time else missed / nodes
    text = f"Covered by no rule: {missed:,} of {nodes:,} compute nodes ({missed / nodes:.1%})"
    text += f", with {share:.1%} of their time" if time else "; there are no durations"
    if missed:
        weights: dict[str, float] = {}
        names = trace.column("name", nodes=costs.is_uncovered).data
        for name, weight in zip(names, micros[costs.is_uncovered] if time else np.ones(missed), strict=True):
            weights[name] = weights.get(name, 0) + weight
        heaviest = sorted(weights, key=weights.__getitem__, reverse=True)[:_NAMES_SHOWN]
        text += ". Chiefly: " + "; ".join(name[:_LONGEST_NAME] or "(no name)" for name in heaviest)
    if costs.mark and not share:
        share = missed / nodes  # Only the nodes that were covered have been given durations.
    return text + ".", share > _NOTABLE_UNCOVERED_SHARE


def _other_notes(costs: NodeCosts, frame: pl.DataFrame) -> list[str]:
    notes = []
    if overhead := int(costs.is_overhead.sum()):
        notes.append(
            f"Left out as launches, views, labels or enclosing calls: {overhead:,} of the CPU nodes."
        )
    seconds = frame["seconds"]
    if costs.mark:
        notes.append(f"The durations were not measured: the trace was retimed for {costs.mark.target}.")
    elif seconds.count() and (brief := int((seconds.fill_null(0) < _BRIEF_MICROS / 1e6).sum())):
        notes.append(
            f"Durations are whole microseconds, so efficiency is rough or missing below {_BRIEF_MICROS} us: "
            f"{brief:,} of the samples."
        )
    return notes
